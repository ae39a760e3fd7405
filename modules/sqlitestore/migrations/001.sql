-- Times are microseconds since 1970. States are the numbers of queue.State:
-- 1 waiting, 2 scheduled, 3 ready, 4 running, 5 succeeded, 6 failed, 7 cancelled, 8 expired.

CREATE TABLE jobmill_schema (
  version        INTEGER NOT NULL,
  usable_from    INTEGER NOT NULL, -- The oldest format version whose code can still use this file.
  database_id    INTEGER NOT NULL  -- Tells a caller's transaction on this file from one on another.
);
INSERT INTO jobmill_schema VALUES (0, 1, random());

-- One row for each queue and kind, with the number of its jobs in each state.
CREATE TABLE jobmill_stream (
  id        INTEGER PRIMARY KEY,
  queue     TEXT NOT NULL,
  kind      TEXT NOT NULL,
  waiting   INTEGER NOT NULL DEFAULT 0,
  scheduled INTEGER NOT NULL DEFAULT 0,
  ready     INTEGER NOT NULL DEFAULT 0,
  running   INTEGER NOT NULL DEFAULT 0,
  succeeded INTEGER NOT NULL DEFAULT 0,
  failed    INTEGER NOT NULL DEFAULT 0,
  cancelled INTEGER NOT NULL DEFAULT 0,
  expired   INTEGER NOT NULL DEFAULT 0,
  UNIQUE (queue, kind)
);

-- A row keeps its size through a plain job's life, so updates never split a page.
CREATE TABLE jobmill_job (
  seq          INTEGER PRIMARY KEY, -- Derived from id, which therefore needs no index.
  id           BLOB NOT NULL,
  stream       INTEGER NOT NULL,
  state        INTEGER NOT NULL,
  at           INTEGER NOT NULL,    -- When it is due, if scheduled; or else when it entered its state.
  priority     INTEGER NOT NULL,
  suspect      INTEGER NOT NULL,
  attempt      INTEGER NOT NULL,
  max_attempts INTEGER NOT NULL,
  crashes      INTEGER NOT NULL,
  worker       INTEGER NOT NULL,    -- With started, the latest lease. Both are negative before the first.
  started      INTEGER NOT NULL,
  created      INTEGER NOT NULL,
  payload      BLOB                 -- NULL if it is large, and in jobmill_payload.
);
CREATE INDEX jobmill_job_ready ON jobmill_job (stream, priority, suspect, at) WHERE state = 3;
CREATE INDEX jobmill_job_state ON jobmill_job (state, stream, at) WHERE state <> 3;
CREATE INDEX jobmill_job_due ON jobmill_job (at) WHERE state = 2;

CREATE TABLE jobmill_payload (
  job     INTEGER PRIMARY KEY,
  payload BLOB NOT NULL
);

CREATE TABLE jobmill_error (
  id      INTEGER PRIMARY KEY,
  job     INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  at      INTEGER NOT NULL,
  text    TEXT NOT NULL,
  stack   TEXT NOT NULL
);
CREATE INDEX jobmill_error_job ON jobmill_error (job);

-- One row for each non-empty run of jobmill_job_ready, so that a claim seeks past what it cannot take.
CREATE TABLE jobmill_lane (
  stream   INTEGER NOT NULL,
  priority INTEGER NOT NULL,
  suspect  INTEGER NOT NULL,
  queue    TEXT NOT NULL,
  kind     TEXT NOT NULL,
  head     INTEGER NOT NULL, -- When its oldest job became ready.
  PRIMARY KEY (stream, priority, suspect)
) WITHOUT ROWID;
CREATE INDEX jobmill_lane_open ON jobmill_lane (queue, kind, priority DESC, head);

CREATE TABLE jobmill_worker (
  id       INTEGER PRIMARY KEY,
  exchange INTEGER NOT NULL, -- The number of its latest exchange.
  token    INTEGER NOT NULL, -- When that ran, which is the token of the leases that it gave.
  expires  INTEGER NOT NULL,
  shared   INTEGER NOT NULL
);
