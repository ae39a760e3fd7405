{{/* The reads that copy the rows of format 2. Its tables no longer change, so they need no care for locks. */}}

{{define "find copy"}}
IF OBJECT_ID(N'$schema.format2_copy') IS NULL SELECT '', $copied, '' ELSE SELECT prefix, stage, last_key FROM $schema.format2_copy;
{{end}}

{{/* It runs in the transaction of the rows that it stands for, so they are copied once whichever node does it. */}}
{{define "advance copy"}}
UPDATE $schema.format2_copy SET prefix = @next_prefix, stage = @next_stage, last_key = @next_key
WHERE prefix = @prefix AND stage = @stage AND last_key = @last_key;
{{template "expect" 1}}
{{end}}

{{define "find next old prefix"}}
SELECT MIN(prefix) FROM (
  SELECT prefix FROM $schema.format2_tally UNION SELECT prefix FROM $schema.format2_history
  UNION SELECT prefix FROM $schema.format2_setting UNION SELECT prefix FROM $schema.format2_schedule) known
WHERE prefix > @prefix;
{{end}}

{{define "declare old range"}}
DECLARE @low varchar(160) = @low_text, @high varchar(160) = @high_text;
{{end}}

{{/* These three give the keys of the next rows, with their sizes in bytes. */}}
{{define "size old jobs"}}
SELECT TOP (@most) j.id, DATALENGTH(j.payload) + COALESCE(DATALENGTH(j.saved), 0)
  + COALESCE((SELECT DATALENGTH(result) FROM $schema.format2_job_result WHERE job = j.id), 0)
  + COALESCE((SELECT SUM(DATALENGTH(message)) FROM $schema.format2_job_log WHERE job = j.id), 0)
  + COALESCE((SELECT SUM(DATALENGTH(message) + COALESCE(DATALENGTH(stack), 0)) FROM $schema.format2_job_error WHERE job = j.id), 0)
FROM $schema.format2_job j WHERE j.id > @low AND j.prefix = @prefix ORDER BY j.id;
{{end}}

{{define "size old results"}}
SELECT TOP (@most) r.job, DATALENGTH(r.result) FROM $schema.format2_job_result r
WHERE r.job > @low AND r.prefix = @prefix AND NOT EXISTS (SELECT 1 FROM $schema.format2_job WHERE id = r.job) ORDER BY r.job;
{{end}}

{{define "size old schedules"}}
SELECT TOP (@most) name, DATALENGTH(data) FROM $schema.format2_schedule WHERE prefix = @prefix AND name > @low ORDER BY name;
{{end}}

{{define "old jobs in range"}}j.id > @low AND j.id <= @high AND j.prefix = @prefix{{end}}

{{define "find old jobs"}}
SELECT j.id, j.queue, j.kind, j.state, j.since, COALESCE(j.moved, j.created), j.priority, j.attempt, j.max_attempts, j.crashes,
  j.worker, j.started, j.created, j.deadline, j.failure, j.limit_key, j.unique_key, j.meta, j.payload, j.saved, r.result,
  CASE WHEN EXISTS (SELECT 1 FROM $schema.format2_unique_key u WHERE u.unique_hash = j.unique_hash AND u.job = j.id) THEN 1 ELSE 0 END,
  CASE WHEN EXISTS (SELECT 1 FROM $schema.format2_link l WHERE l.parent = j.id AND l.cond < 4) THEN 1 ELSE 0 END,
  j.fraction, j.message
FROM $schema.format2_job j LEFT JOIN $schema.format2_job_result r ON r.job = j.id WHERE {{template "old jobs in range"}};
{{end}}

{{define "find old gates"}}
SELECT j.id, g.due, g.opened, g.sealed, g.follows, g.total, g.succeeded, g.failed, g.cancelled
FROM $schema.format2_job j JOIN $schema.format2_gate g ON g.job = j.id WHERE {{template "old jobs in range"}};
{{end}}

{{define "find old parents"}}
SELECT j.id, l.parent, l.cond, l.ended, p.state
FROM $schema.format2_job j JOIN $schema.format2_link l ON l.child = j.id AND l.cond < 4
LEFT JOIN $schema.format2_job p ON p.id = l.parent WHERE {{template "old jobs in range"}};
{{end}}

{{define "find old batches"}}
SELECT j.id, l.child FROM $schema.format2_job j JOIN $schema.format2_link l ON l.parent = j.id AND l.cond = 4
WHERE {{template "old jobs in range"}} ORDER BY l.child;
{{end}}

{{define "find old errors"}}
SELECT j.id, e.attempt, e.happened, e.message, e.stack
FROM $schema.format2_job j JOIN $schema.format2_job_error e ON e.job = j.id WHERE {{template "old jobs in range"}} ORDER BY e.job, e.n;
{{end}}

{{define "find old logs"}}
SELECT j.id, o.attempt, o.happened, o.severity, o.message
FROM $schema.format2_job j JOIN $schema.format2_job_log o ON o.job = j.id WHERE {{template "old jobs in range"}} ORDER BY o.job, o.n;
{{end}}

{{define "find old results"}}
SELECT r.job, r.result FROM $schema.format2_job_result r
WHERE r.job > @low AND r.job <= @high AND r.prefix = @prefix AND NOT EXISTS (SELECT 1 FROM $schema.format2_job WHERE id = r.job);
{{end}}

{{define "find old schedules"}}
SELECT name, next_at, data FROM $schema.format2_schedule WHERE prefix = @prefix AND name > @low AND name <= @high;
{{end}}

{{define "find old settings"}}
SELECT type, label, concurrency, rate, per FROM $schema.format2_setting WHERE prefix = @prefix;
{{end}}

{{/* The starts of a limit key were kept under its hash. The key itself is in its setting, or else in its jobs. */}}
{{define "find old starts"}}
SELECT u.type, COALESCE(s.label, k.limit_key), u.happened, u.expires, u.jobs
FROM $schema.format2_rate_use u
LEFT JOIN $schema.format2_setting s ON s.prefix = u.prefix AND s.type = u.type AND s.name = u.name
LEFT JOIN (
  SELECT key_hash, MIN(CAST(limit_key AS nvarchar(2000))) AS limit_key FROM $schema.format2_job
  WHERE prefix = @prefix AND key_hash <> '' GROUP BY key_hash) k ON u.type = 5 AND k.key_hash = u.name
WHERE u.prefix = @prefix AND u.expires > @now ORDER BY u.happened, u.total;
{{end}}

{{define "find old history"}}
SELECT happened, SUM(waits), SUM(starts), SUM(successes), SUM(retries), SUM(failures) FROM (
  SELECT happened, waits, starts, successes, retries, failures FROM $schema.format2_history WHERE prefix = @prefix
  UNION ALL
  SELECT happened - happened % 60000000, waits, starts, successes, retries, failures FROM $schema.format2_tally
  WHERE prefix = @prefix AND happened > 0) minutes
GROUP BY happened;
{{end}}

{{define "find old streams"}}
SELECT DISTINCT queue, kind FROM $schema.format2_tally WHERE prefix = @prefix;
{{end}}
