{{define "jobColumns"}}j.id, j.kind, j.queue, j.state, j.priority, j.attempt, j.max_attempts, j.crashes, j.unique_key, j.limit_key,
  j.created, j.started, j.worker, j.since, ISNULL(j.moved, j.created), CASE WHEN j.state < 4 THEN j.deadline END,
  CASE WHEN j.state = 6 THEN j.failure END, j.fraction, j.message{{end}}
{{define "errorColumns"}}e.job, e.attempt, e.happened, e.message, e.stack{{end}}
{{define "scheduleColumns"}}name, version, next_at, data{{end}}

{{/* Answers with the jobs in @page and then their errors. The argument says whether in detail. */}}
{{define "page"}}
SELECT {{template "jobColumns"}}, {{if .}}j.payload{{else}}NULL{{end}} FROM @page p JOIN $schema.job j $byID ON j.id = p.id;
SELECT {{template "errorColumns"}} FROM @page p
CROSS APPLY (SELECT {{if not .}}TOP (1){{end}} * FROM $schema.job_error $seek WHERE job = p.id {{if not .}}ORDER BY n DESC{{end}}) e ORDER BY e.n;
{{end}}

{{define "job"}}
{{template "own"}}
DECLARE @job char(36) = @job_text;
SELECT {{template "jobColumns"}}, j.payload FROM $schema.job j WHERE j.id = @job AND j.prefix = @prefix;
SELECT {{template "errorColumns"}} FROM $schema.job_error e WHERE e.job = @job ORDER BY e.n;
SELECT j.saved, r.result, g.follows, g.total, g.succeeded, g.failed, g.cancelled
FROM $schema.job j LEFT JOIN $schema.job_result r ON r.job = j.id LEFT JOIN $schema.gate g ON g.job = j.id WHERE j.id = @job;
SELECT attempt, happened, severity, message FROM $schema.job_log WHERE job = @job ORDER BY n;
SELECT l.parent, j.kind, COALESCE(j.state, l.ended), l.cond FROM $schema.link l LEFT JOIN $schema.job j ON j.id = l.parent AND l.ended = 0
WHERE l.child = @job AND l.cond < 4 ORDER BY l.parent;
SELECT TOP ({{maxChildLinks}}) l.child, j.kind, j.state, l.cond FROM $schema.link l JOIN $schema.job j ON j.id = l.child WHERE l.parent = @job AND l.ended = 0 ORDER BY l.child;
{{end}}

{{define "result"}}
{{template "own"}}
DECLARE @job char(36) = @job_text;
SELECT result FROM $schema.job_result WHERE job = @job AND prefix = @prefix;
{{end}}

{{/* Wraps a read of the tally, which skips uncommitted rows and so must not meet a fold halfway.
     The argument says whether the store is read-only: a replica shows a snapshot, and needs no lock. */}}
{{define "beginTally"}}{{if not .}}BEGIN TRANSACTION; {{lock "tally" "Shared"}}{{end}}{{end}}
{{define "endTally"}}{{if not .}}COMMIT;{{end}}{{end}}
{{define "tally"}}$schema.tally {{if not .}}$peek{{end}}{{end}}

{{/* The argument has Lead, Ascending, Details and ReadOnly. */}}
{{define "list"}}
{{template "own"}}
DECLARE @page TABLE (id $id PRIMARY KEY);
DECLARE @queue varchar(160) = @queue_text, @kind varchar(160) = @kind_text, @job char(36) = @job_text, @batch char(36) = @batch_text,
  @low_id varchar(36) = @low_text, @high_id varchar(36) = @high_text;
{{$order := "ORDER BY j.since DESC, j.id DESC"}}{{if .Ascending}}{{$order = "ORDER BY j.since, j.id"}}{{end}}
{{$bounded := "j.since >= @low AND j.since <= @high AND (j.since > @low OR j.id > @low_id) AND (j.since < @high OR j.id < @high_id)"}}
{{if or (eq .Lead "streams") (eq .Lead "key")}}
DECLARE @streams TABLE (queue $name, kind $name);
{{template "beginTally" .ReadOnly}}
INSERT INTO @streams (queue, kind) SELECT DISTINCT queue, kind FROM {{template "tally" .ReadOnly}}
WHERE prefix = @prefix AND (@queue = '' OR queue = @queue) AND (@kind = '' OR kind = @kind);
{{template "endTally" .ReadOnly}}
{{end}}
{{if eq .Lead "streams"}}
INSERT INTO @page (id) SELECT TOP (@limit) j.id
FROM @streams s CROSS JOIN OPENJSON(N'[[1],[2],[3],[4],[5],[6],[7],[8],[9]]') WITH ({{columns "state int"}}) wanted
CROSS APPLY (SELECT TOP (@limit) j.id, j.since FROM $schema.job j $seek
  WHERE j.queue = s.queue AND j.kind = s.kind AND j.state = CAST(wanted.state AS tinyint) AND {{$bounded}} {{$order}}) j
WHERE POWER(2, wanted.state) & @states <> 0 {{$order}};
{{else}}
INSERT INTO @page (id) SELECT TOP (@limit) j.id FROM $schema.job j WHERE j.prefix = @prefix AND {{$bounded}}
  AND POWER(2, j.state) & @states <> 0 AND (@queue = '' OR j.queue = @queue) AND (@kind = '' OR j.kind = @kind)
  {{if eq .Lead "id"}}AND j.id = @job{{end}}
  {{if eq .Lead "key"}}AND j.id IN (SELECT u.job FROM (SELECT DISTINCT kind FROM @streams) s
    JOIN $schema.unique_key u $seek ON u.unique_hash = CAST(@key_text AS varchar(32)) + s.kind){{end}}
  {{if .Batch}}AND j.id IN (SELECT parent FROM $schema.link WHERE child = @batch AND cond = 4){{end}}
  {{if .Node}}AND j.state = 4 AND j.worker = @worker{{end}}
  {{if .Failure}}AND j.state = 6 AND j.failure = @failure{{end}}
{{$order}};
{{end}}
{{template "page" .Details}}
SELECT @now;
{{end}}

{{define "streams"}}
{{template "own"}}
{{template "beginTally" .}}
SELECT s.*, @now - (SELECT TOP (1) j.since FROM $schema.job j {{if not .}}$peek{{end}} WHERE j.queue = s.queue AND j.kind = s.kind AND j.state = 3 ORDER BY j.since)
FROM (SELECT queue, kind{{range counts}}, SUM({{.}}) AS {{.}}{{end}} FROM {{template "tally" .}} WHERE prefix = @prefix GROUP BY queue, kind) s ORDER BY queue, kind;
{{template "endTally" .}}
{{end}}

{{define "history"}}
{{template "own"}}
{{template "beginTally" .}}
SELECT happened, {{template "historySums"}} FROM (
  SELECT happened, starts, waits, successes, retries, failures FROM $schema.history WHERE prefix = @prefix AND happened > @now - @span
  UNION ALL SELECT happened - happened % 60000000, starts, waits, successes, retries, failures FROM {{template "tally" .}} WHERE prefix = @prefix AND happened > 0) both_parts
GROUP BY happened ORDER BY happened;
{{template "endTally" .}}
SELECT @now;
{{end}}

{{define "prefixes"}}
{{template "own"}}
SELECT DISTINCT prefix FROM {{template "tally" .}} ORDER BY prefix;
{{end}}

{{define "failures"}}
{{template "own"}}
DECLARE @page TABLE (id $id PRIMARY KEY, failure bigint, jobs int);
INSERT INTO @page (id, failure, jobs) SELECT newest.id, g.failure, g.jobs
FROM (SELECT TOP (@limit) failure, COUNT(*) AS jobs FROM $schema.job WHERE state = 6 AND prefix = @prefix GROUP BY failure ORDER BY COUNT(*) DESC) g
CROSS APPLY (SELECT TOP (1) j.id FROM $schema.job j WHERE j.state = 6 AND j.prefix = @prefix AND j.failure = g.failure ORDER BY j.since DESC, j.id DESC) newest;
{{template "page" false}}
SELECT id, failure, jobs FROM @page ORDER BY jobs DESC, failure;
{{end}}

{{define "nodes"}}
{{template "own"}}
SELECT w.id, w.started, w.token, CASE WHEN w.expires > @now THEN 1 ELSE 0 END, (SELECT COUNT(*) FROM $schema.job j WHERE j.state = 4 AND j.worker = w.id), w.profile
FROM $schema.worker w WHERE w.prefix = @prefix ORDER BY w.started, w.id;
{{end}}

{{define "settings"}}
{{template "own"}}
SELECT type, label, concurrency, rate, per FROM $schema.setting WHERE prefix = @prefix;
{{end}}

{{define "schedules"}}
{{template "own"}}
DECLARE @name varchar(160) = @name_text;
SELECT {{template "scheduleColumns"}} FROM $schema.schedule WHERE prefix = @prefix AND (@name = '' OR name = @name) ORDER BY name;
SELECT @now;
{{end}}
