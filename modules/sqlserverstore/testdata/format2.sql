-- Creates or upgrades jobmill's tables. It is safe to run again, and from several sessions at once.
SET QUOTED_IDENTIFIER ON; SET ANSI_NULLS ON; SET XACT_ABORT ON; SET NOCOUNT ON;
DECLARE @locked int;
BEGIN TRANSACTION;
EXEC @locked = sp_getapplock @Resource = N'jobmill migration', @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = 120000;
IF @locked < 0 THROW 51222, 'Another migration is still running.', 1;
IF SCHEMA_ID(N'jobmill') IS NULL EXEC (N'CREATE SCHEMA [jobmill]');
IF OBJECT_ID(N'[jobmill].store_format') IS NULL
BEGIN
-- Times are microseconds since 1970, UTC. States: 1 waiting, 2 scheduled, 3 ready, 4 running, 5 succeeded,
-- 6 failed, 7 cancelled, 8 expired, and 9 for a job that was cancelled for a parent's sake and can be revived.
CREATE TABLE [jobmill].store_format (version int NOT NULL PRIMARY KEY, usable_from int NOT NULL);
INSERT INTO [jobmill].store_format (version, usable_from) VALUES (1, 1);

CREATE TABLE [jobmill].job (
  id           char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  prefix       varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL,
  queue        varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL,
  kind         varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL,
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
  key_hash     varchar(32) COLLATE Latin1_General_100_BIN2 NOT NULL,  -- Empty without a limit key.
  key_group    varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL,
  unique_hash  varchar(160) COLLATE Latin1_General_100_BIN2 NULL,
  fraction     float NULL,
  limit_key    nvarchar(max) NULL,
  unique_key   nvarchar(max) NULL,
  meta         nvarchar(max) NULL,
  message      nvarchar(max) NULL,
  saved        nvarchar(max) NULL,      -- Its checkpoint.
  payload      nvarchar(max) NOT NULL,
  PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF, OPTIMIZE_FOR_SEQUENTIAL_KEY = ON)
);
CREATE INDEX job_ready ON [jobmill].job (queue, kind, key_hash, suspect, priority DESC, since, id) INCLUDE (state) WHERE state = 3 WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX job_state ON [jobmill].job (queue, kind, state, since, id) WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX job_due ON [jobmill].job (prefix, since) INCLUDE (state) WHERE state = 2 WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX job_held ON [jobmill].job (worker, started) INCLUDE (state) WHERE state = 4 WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX job_deadline ON [jobmill].job (prefix, deadline) INCLUDE (state) WHERE deadline IS NOT NULL AND state < 4 WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX job_failure ON [jobmill].job (prefix, failure, since, id) INCLUDE (state) WHERE state = 6 WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE [jobmill].job_error (
  job char(36) COLLATE Latin1_General_100_BIN2 NOT NULL, n bigint IDENTITY NOT NULL, attempt int NOT NULL, happened bigint NOT NULL, message nvarchar(max) NOT NULL, stack nvarchar(max) NULL,
  PRIMARY KEY (job, n) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE TABLE [jobmill].job_log (
  job char(36) COLLATE Latin1_General_100_BIN2 NOT NULL, n bigint NOT NULL, attempt int NOT NULL, happened bigint NOT NULL, severity int NOT NULL, message nvarchar(max) NOT NULL,
  PRIMARY KEY (job, n) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE TABLE [jobmill].job_result (job char(36) COLLATE Latin1_General_100_BIN2 NOT NULL, prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, result nvarchar(max) NOT NULL, PRIMARY KEY (job) WITH (ALLOW_PAGE_LOCKS = OFF));
CREATE TABLE [jobmill].unique_key (unique_hash varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, job char(36) COLLATE Latin1_General_100_BIN2 NOT NULL, PRIMARY KEY (unique_hash) WITH (ALLOW_PAGE_LOCKS = OFF));

CREATE TABLE [jobmill].link (
  parent char(36) COLLATE Latin1_General_100_BIN2 NOT NULL, child char(36) COLLATE Latin1_General_100_BIN2 NOT NULL,
  cond   tinyint NOT NULL,           -- 1 success, 2 failure, 3 end, 4 the parent is in the child's batch.
  ended  tinyint NOT NULL DEFAULT 0, -- The parent's last state, once its row is gone.
  PRIMARY KEY (parent, child, cond) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE INDEX link_child ON [jobmill].link (child, cond) INCLUDE (ended) WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE [jobmill].gate (
  job char(36) COLLATE Latin1_General_100_BIN2 NOT NULL, due bigint NOT NULL, opened tinyint NOT NULL DEFAULT 0, sealed tinyint NOT NULL DEFAULT 0,
  pending int NOT NULL DEFAULT 0, broken int NOT NULL DEFAULT 0,
  follows tinyint NOT NULL, total int NOT NULL DEFAULT 0, succeeded int NOT NULL DEFAULT 0, failed int NOT NULL DEFAULT 0, cancelled int NOT NULL DEFAULT 0,
  PRIMARY KEY (job) WITH (ALLOW_PAGE_LOCKS = OFF)
);

-- Each transaction appends its changes to the counts, so that none waits for another. Upkeep folds them.
CREATE TABLE [jobmill].tally (
  prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, queue varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, kind varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, n bigint IDENTITY NOT NULL,
  waiting bigint NOT NULL, scheduled bigint NOT NULL, ready bigint NOT NULL, running bigint NOT NULL,
  succeeded bigint NOT NULL, failed bigint NOT NULL, cancelled bigint NOT NULL, expired bigint NOT NULL,
  handlers bigint NOT NULL, -- Those of cancelled jobs included.
  happened bigint NOT NULL, -- Zero once folded; until then, the rest is history.
  starts int NOT NULL, waits float NOT NULL, successes int NOT NULL, retries int NOT NULL, failures int NOT NULL,
  PRIMARY KEY (prefix, queue, kind, n) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE TABLE [jobmill].history (
  prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, happened bigint NOT NULL,
  starts int NOT NULL, waits float NOT NULL, successes int NOT NULL, retries int NOT NULL, failures int NOT NULL,
  PRIMARY KEY (prefix, happened)
);

-- Points claims at ready jobs that have a limit key. Anyone may append; claims merge the rows of a lane.
CREATE TABLE [jobmill].lane (
  key_hash varchar(32) COLLATE Latin1_General_100_BIN2 NOT NULL, queue varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, kind varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, suspect tinyint NOT NULL, priority smallint NOT NULL, n bigint IDENTITY NOT NULL,
  prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, key_group varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, head bigint NOT NULL,
  parked bigint NOT NULL, -- Until when its key's limit is known to be used up.
  PRIMARY KEY (key_hash, queue, kind, suspect, priority, n) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE INDEX lane_open ON [jobmill].lane (queue, kind, suspect, priority DESC, head) INCLUDE (key_group, parked) WHERE parked = 0 WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX lane_parked ON [jobmill].lane (prefix, parked) WHERE parked > 0 WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE [jobmill].setting (
  prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, type tinyint NOT NULL, name varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, label nvarchar(max) NOT NULL,
  concurrency int NOT NULL, rate int NOT NULL, per bigint NOT NULL,
  PRIMARY KEY (prefix, type, name)
);
CREATE TABLE [jobmill].key_use (key_hash varchar(32) COLLATE Latin1_General_100_BIN2 NOT NULL, handlers int NOT NULL, PRIMARY KEY (key_hash) WITH (ALLOW_PAGE_LOCKS = OFF));
CREATE TABLE [jobmill].rate_use (
  prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, type tinyint NOT NULL, name varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, happened bigint NOT NULL,
  total bigint NOT NULL, -- A running total, so that a window's count is two seeks.
  jobs int NOT NULL, expires bigint NOT NULL,
  PRIMARY KEY (prefix, type, name, happened, total) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE INDEX rate_use_expires ON [jobmill].rate_use (prefix, expires) WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE [jobmill].worker (
  id bigint NOT NULL, prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, exchange bigint NOT NULL, token bigint NOT NULL,
  lease bigint NOT NULL, expires bigint NOT NULL, pardoned tinyint NOT NULL, crowded tinyint NOT NULL,
  started bigint NOT NULL, profile nvarchar(max) NOT NULL,
  PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE TABLE [jobmill].revoked (
  worker bigint NOT NULL, job char(36) COLLATE Latin1_General_100_BIN2 NOT NULL, token bigint NOT NULL,
  queue varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, kind varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, key_hash varchar(32) COLLATE Latin1_General_100_BIN2 NOT NULL, told tinyint NOT NULL,
  PRIMARY KEY (worker, job, token) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE TABLE [jobmill].schedule (
  prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, name varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL, version bigint NOT NULL, next_at bigint NULL, data nvarchar(max) NOT NULL,
  PRIMARY KEY (prefix, name)
);
CREATE TABLE [jobmill].purge (prefix varchar(160) COLLATE Latin1_General_100_BIN2 NOT NULL PRIMARY KEY, next_at bigint NOT NULL);

ALTER TABLE [jobmill].job SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].job_error SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].job_log SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].job_result SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].unique_key SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].link SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].gate SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].tally SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].lane SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].key_use SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE [jobmill].rate_use SET (LOCK_ESCALATION = DISABLE);

END;
EXEC (N'IF (SELECT version FROM [jobmill].store_format) = 1
BEGIN
-- When a job last changed its state or was replaced.
ALTER TABLE [jobmill].job ADD moved bigint NULL;
UPDATE [jobmill].store_format SET version = 2;
END;');
COMMIT;
