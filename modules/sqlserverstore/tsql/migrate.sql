{{define "migrate" -}}
-- Creates or upgrades jobmill's tables. It is safe to run again, and from several sessions at once.
SET QUOTED_IDENTIFIER ON; SET ANSI_NULLS ON; SET XACT_ABORT ON; SET NOCOUNT ON;
DECLARE @locked int;
BEGIN TRANSACTION;
EXEC @locked = sp_getapplock @Resource = N'jobmill migration', @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = 120000;
IF @locked < 0 THROW 51222, 'Another migration is still running.', 1;
IF SCHEMA_ID(N'$schemaName') IS NULL EXEC (N'CREATE SCHEMA $schema');
IF OBJECT_ID(N'$schema.store_format') IS NULL
BEGIN
{{template "version1"}}
END;
EXEC (N'IF (SELECT version FROM $schema.store_format) = 1
BEGIN
{{template "version2"}}
END;');
COMMIT;
{{end}}

{{define "version2" -}}
-- When a job last changed its state or was replaced.
ALTER TABLE $schema.job ADD moved bigint NULL;
UPDATE $schema.store_format SET version = 2;
{{- end}}

{{define "version1" -}}
-- Times are microseconds since 1970, UTC. States: 1 waiting, 2 scheduled, 3 ready, 4 running, 5 succeeded,
-- 6 failed, 7 cancelled, 8 expired, and 9 for a job that was cancelled for a parent's sake and can be revived.
CREATE TABLE $schema.store_format (version int NOT NULL PRIMARY KEY, usable_from int NOT NULL);
INSERT INTO $schema.store_format (version, usable_from) VALUES (1, 1);

CREATE TABLE $schema.job (
  id           $id NOT NULL,
  prefix       $name NOT NULL,
  queue        $name NOT NULL,
  kind         $name NOT NULL,
  state        tinyint NOT NULL,
  since        bigint NOT NULL, -- When it is due, if scheduled; or else when it entered its state.
  priority     smallint NOT NULL,
  suspect      tinyint NOT NULL DEFAULT 0,
  attempt      int NOT NULL DEFAULT 0,
  max_attempts int NOT NULL,
  crashes      int NOT NULL DEFAULT 0,
  worker       bigint NULL,     -- With started, the latest lease.
  started      bigint NULL,
  waited       bigint NULL,
  created      bigint NOT NULL,
  deadline     bigint NULL,
  failure      bigint NULL,
  children     tinyint NOT NULL DEFAULT 0,
  stamp        bigint NULL,     -- Lets a batch find the rows that its last statement changed.
  key_hash     $hash NOT NULL,  -- Empty without a limit key.
  key_group    $name NOT NULL,
  unique_hash  $name NULL,
  fraction     float NULL,
  limit_key    $text NULL,
  unique_key   $text NULL,
  meta         $text NULL,
  message      $text NULL,
  saved        $text NULL,      -- Its checkpoint.
  payload      $text NOT NULL,
  PRIMARY KEY (id) WITH ($rows, OPTIMIZE_FOR_SEQUENTIAL_KEY = ON)
);
CREATE INDEX job_ready ON $schema.job (queue, kind, key_hash, suspect, priority DESC, since, id) INCLUDE (state) WHERE state = 3 WITH ($rows);
CREATE INDEX job_state ON $schema.job (queue, kind, state, since, id) WITH ($rows);
CREATE INDEX job_due ON $schema.job (prefix, since) INCLUDE (state) WHERE state = 2 WITH ($rows);
CREATE INDEX job_held ON $schema.job (worker, started) INCLUDE (state) WHERE state = 4 WITH ($rows);
CREATE INDEX job_deadline ON $schema.job (prefix, deadline) INCLUDE (state) WHERE deadline IS NOT NULL AND state < 4 WITH ($rows);
CREATE INDEX job_failure ON $schema.job (prefix, failure, since, id) INCLUDE (state) WHERE state = 6 WITH ($rows);

CREATE TABLE $schema.job_error (
  job $id NOT NULL, n bigint IDENTITY NOT NULL, attempt int NOT NULL, happened bigint NOT NULL, message $text NOT NULL, stack $text NULL,
  PRIMARY KEY (job, n) WITH ($rows)
);
CREATE TABLE $schema.job_log (
  job $id NOT NULL, n bigint NOT NULL, attempt int NOT NULL, happened bigint NOT NULL, severity int NOT NULL, message $text NOT NULL,
  PRIMARY KEY (job, n) WITH ($rows)
);
CREATE TABLE $schema.job_result (job $id NOT NULL, prefix $name NOT NULL, result $text NOT NULL, PRIMARY KEY (job) WITH ($rows));
CREATE TABLE $schema.unique_key (unique_hash $name NOT NULL, job $id NOT NULL, PRIMARY KEY (unique_hash) WITH ($rows));

CREATE TABLE $schema.link (
  parent $id NOT NULL, child $id NOT NULL,
  cond   tinyint NOT NULL,           -- 1 success, 2 failure, 3 end, 4 the parent is in the child's batch.
  ended  tinyint NOT NULL DEFAULT 0, -- The parent's last state, once its row is gone.
  PRIMARY KEY (parent, child, cond) WITH ($rows)
);
CREATE INDEX link_child ON $schema.link (child, cond) INCLUDE (ended) WITH ($rows);

CREATE TABLE $schema.gate (
  job $id NOT NULL, due bigint NOT NULL, opened tinyint NOT NULL DEFAULT 0, sealed tinyint NOT NULL DEFAULT 0,
  pending int NOT NULL DEFAULT 0, broken int NOT NULL DEFAULT 0,
  follows tinyint NOT NULL, total int NOT NULL DEFAULT 0, succeeded int NOT NULL DEFAULT 0, failed int NOT NULL DEFAULT 0, cancelled int NOT NULL DEFAULT 0,
  PRIMARY KEY (job) WITH ($rows)
);

-- Each transaction appends its changes to the counts, so that none waits for another. Upkeep folds them.
CREATE TABLE $schema.tally (
  prefix $name NOT NULL, queue $name NOT NULL, kind $name NOT NULL, n bigint IDENTITY NOT NULL,
  waiting bigint NOT NULL, scheduled bigint NOT NULL, ready bigint NOT NULL, running bigint NOT NULL,
  succeeded bigint NOT NULL, failed bigint NOT NULL, cancelled bigint NOT NULL, expired bigint NOT NULL,
  handlers bigint NOT NULL, -- Those of cancelled jobs included.
  happened bigint NOT NULL, -- Zero once folded; until then, the rest is history.
  starts int NOT NULL, waits float NOT NULL, successes int NOT NULL, retries int NOT NULL, failures int NOT NULL,
  PRIMARY KEY (prefix, queue, kind, n) WITH ($rows)
);
CREATE TABLE $schema.history (
  prefix $name NOT NULL, happened bigint NOT NULL,
  starts int NOT NULL, waits float NOT NULL, successes int NOT NULL, retries int NOT NULL, failures int NOT NULL,
  PRIMARY KEY (prefix, happened)
);

-- Points claims at ready jobs that have a limit key. Anyone may append; claims merge the rows of a lane.
CREATE TABLE $schema.lane (
  key_hash $hash NOT NULL, queue $name NOT NULL, kind $name NOT NULL, suspect tinyint NOT NULL, priority smallint NOT NULL, n bigint IDENTITY NOT NULL,
  prefix $name NOT NULL, key_group $name NOT NULL, head bigint NOT NULL,
  parked bigint NOT NULL, -- Until when its key's limit is known to be used up.
  PRIMARY KEY (key_hash, queue, kind, suspect, priority, n) WITH ($rows)
);
CREATE INDEX lane_open ON $schema.lane (queue, kind, suspect, priority DESC, head) INCLUDE (key_group, parked) WHERE parked = 0 WITH ($rows);
CREATE INDEX lane_parked ON $schema.lane (prefix, parked) WHERE parked > 0 WITH ($rows);

CREATE TABLE $schema.setting (
  prefix $name NOT NULL, type tinyint NOT NULL, name $name NOT NULL, label $text NOT NULL,
  concurrency int NOT NULL, rate int NOT NULL, per bigint NOT NULL,
  PRIMARY KEY (prefix, type, name)
);
CREATE TABLE $schema.key_use (key_hash $hash NOT NULL, handlers int NOT NULL, PRIMARY KEY (key_hash) WITH ($rows));
CREATE TABLE $schema.rate_use (
  prefix $name NOT NULL, type tinyint NOT NULL, name $name NOT NULL, happened bigint NOT NULL,
  total bigint NOT NULL, -- A running total, so that a window's count is two seeks.
  jobs int NOT NULL, expires bigint NOT NULL,
  PRIMARY KEY (prefix, type, name, happened, total) WITH ($rows)
);
CREATE INDEX rate_use_expires ON $schema.rate_use (prefix, expires) WITH ($rows);

CREATE TABLE $schema.worker (
  id bigint NOT NULL, prefix $name NOT NULL, exchange bigint NOT NULL, token bigint NOT NULL,
  lease bigint NOT NULL, expires bigint NOT NULL, pardoned tinyint NOT NULL, crowded tinyint NOT NULL,
  started bigint NOT NULL, profile $text NOT NULL,
  PRIMARY KEY (id) WITH ($rows)
);
CREATE TABLE $schema.revoked (
  worker bigint NOT NULL, job $id NOT NULL, token bigint NOT NULL,
  queue $name NOT NULL, kind $name NOT NULL, key_hash $hash NOT NULL, told tinyint NOT NULL,
  PRIMARY KEY (worker, job, token) WITH ($rows)
);
CREATE TABLE $schema.schedule (
  prefix $name NOT NULL, name $name NOT NULL, version bigint NOT NULL, next_at bigint NULL, data $text NOT NULL,
  PRIMARY KEY (prefix, name)
);
CREATE TABLE $schema.purge (prefix $name NOT NULL PRIMARY KEY, next_at bigint NOT NULL);
{{range $table := list "job" "job_error" "job_log" "job_result" "unique_key" "link" "gate" "tally" "lane" "key_use" "rate_use"}}
ALTER TABLE $schema.{{$table}} SET (LOCK_ESCALATION = DISABLE);
{{- end}}
{{end}}

{{define "format"}}
BEGIN TRY EXEC(N'DECLARE @n int = (SELECT COUNT(*) FROM OPENJSON(N''[]''));'); END TRY
BEGIN CATCH THROW 51000, 'The queue needs OPENJSON. Run ALTER DATABASE CURRENT SET COMPATIBILITY_LEVEL = 130, or higher.', 1; END CATCH;
IF OBJECT_ID(N'$schema.store_format') IS NULL SELECT 0, 0 ELSE SELECT version, usable_from FROM $schema.store_format;
{{end}}
