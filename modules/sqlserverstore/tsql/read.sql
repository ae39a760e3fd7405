{{/* The statements of Store.Read. Each gives one result set, in no order. In a set of queries, n numbers them. */}}

{{define "job columns" -}}
j.id, j.version, j.queue, j.kind, j.priority, j.max_attempts, j.unique_key, j.limit_key, j.created_at, j.state, j.at,
  j.entered_at, j.ticket, j.attempt, j.crashes, j.errors, j.worker, j.started_at, j.deadline, j.failure, j.flags
{{- end}}
{{define "job texts" -}}
j.links, CAST(CASE WHEN @payloads = 1 THEN j.meta END AS nvarchar(max)),
  CAST(CASE WHEN @payloads = 1 THEN j.payload END AS nvarchar(max))
{{- end}}
{{define "record columns"}}r.type, r.name, r.version, r.at, r.due, r.job, r.data{{end}}
{{define "lane columns"}}class, queue, kind, [key], rank, id, jobs, head_at, head_job, wake{{end}}

{{define "read clock"}}
SELECT @now;
{{end}}

{{define "read records"}}
SELECT {{template "record columns"}},
  {{template "job columns"}},
  {{template "job texts"}}
FROM {{rows "@records" "type key, name key"}} q
JOIN $schema.record r {{hints "FORCESEEK"}} ON r.prefix = @prefix AND r.type = q.type AND r.name = q.name
OUTER APPLY (SELECT TOP (1) * FROM $schema.job {{hints}} WHERE id = r.job AND prefix = @prefix) j;
{{end}}

{{define "read ranges"}}
SELECT q.n, {{template "record columns"}}
FROM {{rows "@ranges" "n int, type key, low key, high key, most bigint"}} q
CROSS APPLY (
  SELECT TOP (q.most) * FROM $schema.record {{hints}}
  WHERE prefix = @prefix AND type = q.type AND name > q.low AND name < q.high ORDER BY name) r;
{{end}}

{{define "read due"}}
SELECT q.n, {{template "record columns"}}
FROM {{rows "@due" "n int, type key, low time, high time, most bigint"}} q
CROSS APPLY (
  SELECT TOP (q.most) * FROM $schema.record {{committed "INDEX(record_by_due)"}}
  WHERE due > 0 AND prefix = @prefix AND type = q.type AND due > q.low AND due <= q.high ORDER BY due) r;
{{end}}

{{define "read workers"}}
SELECT id, version, at, data, claims FROM $schema.worker {{hints}} WHERE prefix = @prefix;
{{end}}

{{define "read jobs"}}
SELECT {{template "job columns"}},
  {{template "job texts"}}
FROM {{rows "@jobs" "id id"}} q
JOIN $schema.job j {{hints "FORCESEEK"}} ON j.id = q.id WHERE j.prefix = @prefix;
{{end}}

{{/* Many places can share a time, so the time at which a page starts gets a seek of its own. */}}
{{define "read places"}}
SELECT q.n, p.at, p.job
FROM {{rows "@places" "n int, lane lane, low bigint, low_job id, high bigint, high_job id, most bigint"}} q
CROSS APPLY (
  SELECT * FROM (SELECT TOP (q.most) at, job FROM $schema.place {{committed}}
    WHERE lane = q.lane AND at = q.low AND job > q.low_job ORDER BY job) edge
  UNION ALL
  SELECT * FROM (SELECT TOP (q.most) at, job FROM $schema.place {{committed}}
    WHERE lane = q.lane AND at > q.low AND at <= q.high ORDER BY at, job) rest) p
WHERE p.at < q.high OR p.at = q.high AND p.job < q.high_job;
{{end}}

{{define "read places backward"}}
SELECT q.n, p.at, p.job
FROM {{rows "@places_backward" "n int, lane lane, low bigint, low_job id, high bigint, high_job id, most bigint"}} q
CROSS APPLY (
  SELECT * FROM (SELECT TOP (q.most) at, job FROM $schema.place {{committed}}
    WHERE lane = q.lane AND at = q.high AND job < q.high_job ORDER BY job DESC) edge
  UNION ALL
  SELECT * FROM (SELECT TOP (q.most) at, job FROM $schema.place {{committed}}
    WHERE lane = q.lane AND at < q.high AND at >= q.low ORDER BY at DESC, job DESC) rest) p
WHERE p.at > q.low OR p.at = q.low AND p.job > q.low_job;
{{end}}

{{define "read counts"}}
SELECT q.n, (SELECT COUNT_BIG(*) FROM (
  SELECT TOP (q.most) at FROM $schema.place {{committed}}
  WHERE lane = q.lane AND at >= q.low AND at <= q.high
    AND (at > q.low OR job > q.low_job) AND (at < q.high OR job < q.high_job)) p)
FROM {{rows "@counts" "n int, lane lane, low bigint, low_job id, high bigint, high_job id, most bigint"}} q;
{{end}}

{{/* Lanes and tallies are read in two halves. A row with appended = 1 may belong to a caller's open transaction,
     so it is passed over while it is locked. Any other is locked only by a batch that is about to commit, and to
     pass over that would hide a whole lane or count, so it is waited for. */}}

{{/* The lists are like '!a!b!'. No stored name or key has an exclamation mark. */}}
{{define "open lanes" -}}
WHERE wake = 0 AND appended = {{.}} AND prefix = @prefix AND queue = q.queue AND class <> @except_class
      AND CHARINDEX('!' + kind + '!', @kinds) > 0 AND CHARINDEX('!' + [key] + '!', @except_keys) = 0
    ORDER BY rank DESC, head_at
{{- end}}
{{define "read open"}}
SELECT TOP (@most_open) q.n, l.*
FROM {{rows "@queues" "n int, queue key"}} q
CROSS APPLY (SELECT TOP (@per_queue) * FROM (
  SELECT * FROM (SELECT TOP (@per_queue) {{template "lane columns"}} FROM $schema.lane WITH (INDEX(lane_by_rank))
    {{template "open lanes" 0}}) merged
  UNION ALL
  SELECT * FROM (SELECT TOP (@per_queue) {{template "lane columns"}} FROM $schema.lane {{committed "INDEX(lane_by_rank)"}}
    {{template "open lanes" 1}}) added) halves
  ORDER BY rank DESC, head_at) l
ORDER BY q.n, l.rank DESC, l.head_at;
{{end}}

{{define "waking lanes" -}}
WHERE wake > 0 AND appended = {{.}} AND prefix = @prefix AND wake > q.low AND wake <= q.high ORDER BY wake
{{- end}}
{{define "read waking"}}
SELECT q.n, l.*
FROM {{rows "@waking" "n int, low time, high time, most bigint"}} q
CROSS APPLY (
  SELECT * FROM (SELECT TOP (q.most) {{template "lane columns"}} FROM $schema.lane WITH (INDEX(lane_by_wake))
    {{template "waking lanes" 0}}) merged
  UNION ALL
  SELECT * FROM (SELECT TOP (q.most) {{template "lane columns"}} FROM $schema.lane {{committed "INDEX(lane_by_wake)"}}
    {{template "waking lanes" 1}}) added) l;
{{end}}

{{define "read classes"}}
SELECT q.n, l.*
FROM {{rows "@classes" "n int, class tinyint, only_key key, most bigint"}} q
CROSS APPLY (
  SELECT TOP (q.most) class, queue, kind, [key], rank, id,
    SUM(jobs) AS jobs, MIN(head_at) AS head_at, NULL AS head_job, MIN(wake) AS wake
  FROM (
    SELECT {{template "lane columns"}} FROM $schema.lane WHERE appended = 0 AND prefix = @prefix AND class = q.class
    UNION ALL
    SELECT {{template "lane columns"}} FROM $schema.lane {{committed}} WHERE appended = 1 AND prefix = @prefix AND class = q.class) halves
  WHERE DATALENGTH(q.only_key) = 0 OR [key] = q.only_key
  GROUP BY id, class, queue, kind, [key], rank HAVING SUM(jobs) > 0 ORDER BY SUM(jobs) DESC, id) l;
{{end}}

{{define "some tallies" -}}
WHERE appended = {{.}} AND prefix = @prefix AND measure = q.measure AND item >= q.low AND item <= q.high
{{- end}}
{{define "read tallies"}}
SELECT q.n, t.*
FROM {{rows "@tallies" "n int, measure key, low bigint, high bigint"}} q
CROSS APPLY (
  SELECT measure, queue, kind, item, SUM(amount) AS amount FROM (
    SELECT measure, queue, kind, item, amount FROM $schema.tally
    {{template "some tallies" 0}}
    UNION ALL
    SELECT measure, queue, kind, item, amount FROM $schema.tally {{committed}}
    {{template "some tallies" 1}}) halves
  GROUP BY measure, queue, kind, item) t;
{{end}}

{{define "read prefixes"}}
SELECT prefix FROM $schema.tally WHERE appended = 0
UNION
SELECT prefix FROM $schema.tally {{committed}} WHERE appended = 1;
{{end}}
