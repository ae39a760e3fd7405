{{/* The statements of Store.Write for workers, jobs, records and places. */}}

{{define "expect"}}IF @@ROWCOUNT <> {{.}} THROW $conflict, 'A row changed after it was read.', 1;{{end}}

{{define "insert worker"}}
INSERT INTO $schema.worker (prefix, id, version, at, data) VALUES (@prefix, @worker, @version, @now, @worker_data);
{{end}}

{{define "update worker"}}
UPDATE w SET version = @version, at = @now, data = @worker_data, claims = NULL
FROM $schema.worker w {{hints "FORCESEEK"}} WHERE w.prefix = @prefix AND w.id = @worker AND w.version = @worker_version;
{{template "expect" 1}}
{{end}}

{{define "delete worker"}}
DELETE w FROM $schema.worker w {{hints "FORCESEEK"}} WHERE w.prefix = @prefix AND w.id = @worker AND w.version = @worker_version;
{{template "expect" 1}}
{{end}}

{{define "check no worker"}}
IF EXISTS (SELECT 1 FROM $schema.worker {{hints}} WHERE prefix = @prefix AND id = @worker)
  THROW $conflict, 'The worker has a row.', 1;
{{end}}

{{define "pin jobs"}}
UPDATE j SET version = c.version
FROM {{rows "@pins" "id id, version bigint"}} c
JOIN $schema.job j {{hints "FORCESEEK"}} ON j.id = c.id WHERE j.prefix = @prefix AND j.version = c.version;
{{template "expect" "@pins_count"}}
{{end}}

{{define "delete jobs"}}
DELETE j FROM {{rows "@deletes" "id id, version bigint"}} c
JOIN $schema.job j {{hints "FORCESEEK"}} ON j.id = c.id WHERE j.prefix = @prefix AND j.version = c.version;
{{template "expect" "@deletes_count"}}
{{end}}

{{define "update jobs"}}
UPDATE j SET version = @version, state = c.state, at = c.at, entered_at = c.entered_at, ticket = c.ticket,
  attempt = c.attempt, crashes = c.crashes, errors = c.errors, worker = c.worker, started_at = c.started_at,
  deadline = c.deadline, failure = c.failure, flags = c.flags, links = c.links
FROM {{rows "@updates" `id id, state tinyint, at time, entered_at time, ticket bigint, attempt int, crashes int, errors int,
  worker bigint, started_at time, deadline time, failure bigint, flags int, links json, version bigint`}} c
JOIN $schema.job j {{hints "FORCESEEK"}} ON j.id = c.id WHERE j.prefix = @prefix AND j.version = c.version;
{{template "expect" "@updates_count"}}
{{end}}

{{define "insert jobs"}}
INSERT INTO $schema.job (prefix, version, id, state, at, entered_at, ticket, attempt, crashes, errors, worker, started_at,
  deadline, failure, flags, links, queue, kind, priority, max_attempts, unique_key, limit_key, created_at, meta, payload)
SELECT @prefix, @version, c.*
FROM {{rows "@inserts" `id id, state tinyint, at time, entered_at time, ticket bigint, attempt int, crashes int, errors int,
  worker bigint, started_at time, deadline time, failure bigint, flags int, links json, queue key, kind key, priority int,
  max_attempts int, unique_key key, limit_key key, created_at time, meta json, payload json`}} c;
{{end}}

{{define "clear records"}}
DELETE r FROM {{rows "@clears" "type key, low key, high key"}} c
CROSS APPLY (
  SELECT TOP (2147483647) name FROM $schema.record {{hints}}
  WHERE prefix = @prefix AND type = c.type AND name > c.low AND name < c.high ORDER BY name) found
JOIN $schema.record r {{hints "FORCESEEK"}} ON r.prefix = @prefix AND r.type = c.type AND r.name = found.name;
{{end}}

{{define "check records"}}
IF EXISTS (
  SELECT 1 FROM {{rows "@checks" "type key, name key, version bigint"}} c
  OUTER APPLY (SELECT TOP (1) version FROM $schema.record {{hints}} WHERE prefix = @prefix AND type = c.type AND name = c.name) r
  WHERE COALESCE(r.version, 0) <> c.version)
  THROW $conflict, 'A record changed after it was read.', 1;
{{end}}

{{/* A record is replaced by deleting it and inserting it again. */}}
{{define "delete guarded records"}}
DELETE r FROM {{rows "@guarded" "type key, name key, version bigint"}} c
JOIN $schema.record r {{hints "FORCESEEK"}} ON r.prefix = @prefix AND r.type = c.type AND r.name = c.name
WHERE r.version = c.version;
{{template "expect" "@guarded_count"}}
{{end}}

{{define "delete records"}}
DELETE r FROM {{rows "@unguarded" "type key, name key"}} c
JOIN $schema.record r {{hints "FORCESEEK"}} ON r.prefix = @prefix AND r.type = c.type AND r.name = c.name;
{{end}}

{{define "insert records"}}
INSERT INTO $schema.record (prefix, version, type, name, at, due, job, data)
SELECT @prefix, @version, c.* FROM {{rows "@puts" "type key, name key, at time, due time, job id, data json"}} c;
{{end}}

{{define "delete places"}}
DELETE p FROM {{rows "@leaving" "lane lane, at time, job id"}} c
JOIN $schema.place p {{hints "FORCESEEK"}} ON p.lane = c.lane AND p.at = c.at AND p.job = c.job;
{{template "expect" "@leaving_count"}}
{{end}}

{{define "insert places"}}
INSERT INTO $schema.place (lane, at, job) SELECT c.* FROM {{rows "@joining" "lane lane, at time, job id"}} c;
{{end}}
