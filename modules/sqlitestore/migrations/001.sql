-- Times are microseconds since 1970. States are the numbers of queue.State: 1 waiting, 2 scheduled,
-- 3 ready, 4 running, 5 succeeded, 6 failed, 7 cancelled, 8 expired; and 9 for a job that was
-- cancelled for a parent's sake and can be revived, which retention leaves alone.

CREATE TABLE jobmill_schema (
  version     INTEGER NOT NULL,
  usable_from INTEGER NOT NULL, -- The oldest format version whose code can still use this file.
  database_id INTEGER NOT NULL  -- Tells a caller's transaction on this file from one on another.
);
INSERT INTO jobmill_schema VALUES (0, 1, random());

-- One row for each queue and kind, with the number of its jobs in each state.
CREATE TABLE jobmill_stream (
  id        INTEGER PRIMARY KEY,
  prefix    TEXT NOT NULL,
  queue     TEXT NOT NULL, -- With its prefix.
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
CREATE INDEX jobmill_stream_kind ON jobmill_stream (prefix, kind);

-- A row keeps its size through a plain job's life, so updates never split a page.
CREATE TABLE jobmill_job (
  seq          INTEGER PRIMARY KEY,         -- Derived from id, which therefore needs no index.
  id           BLOB NOT NULL,
  stream       INTEGER NOT NULL,
  state        INTEGER NOT NULL,
  at           INTEGER NOT NULL,            -- When it is due, if scheduled; or else when it entered its state.
  priority     INTEGER NOT NULL,
  limit_key    TEXT NOT NULL DEFAULT '',
  suspect      INTEGER NOT NULL DEFAULT 0,
  attempt      INTEGER NOT NULL DEFAULT 0,
  max_attempts INTEGER NOT NULL,
  crashes      INTEGER NOT NULL DEFAULT 0,
  worker       INTEGER NOT NULL,            -- With started, the latest lease. Both are negative before the first.
  started      INTEGER NOT NULL,
  created      INTEGER NOT NULL,
  deadline     INTEGER NOT NULL DEFAULT 0,  -- Zero once it has started; negated in state 9.
  flags        INTEGER NOT NULL DEFAULT 0,  -- Which other tables have rows for it: 1 children, 2 a gate, 4 details.
  unique_key   TEXT,
  meta         BLOB,
  payload      BLOB                         -- NULL if it is large, and in jobmill_payload.
);
CREATE INDEX jobmill_job_ready ON jobmill_job (stream, limit_key, priority, suspect, at) WHERE state = 3;
-- Ready jobs without a limit key have few lanes, and are listed from those.
CREATE INDEX jobmill_job_state ON jobmill_job (state, stream, at) WHERE state <> 3 OR limit_key <> '';
CREATE INDEX jobmill_job_due ON jobmill_job (at) WHERE state = 2;
CREATE INDEX jobmill_job_deadline ON jobmill_job (deadline) WHERE deadline > 0;

CREATE TABLE jobmill_payload (
  job     INTEGER PRIMARY KEY,
  payload BLOB NOT NULL
);

CREATE TABLE jobmill_detail (
  job        INTEGER PRIMARY KEY,
  id         BLOB NOT NULL, -- A result can outlive its job's row.
  prefix     TEXT NOT NULL,
  failure    INTEGER,
  fraction   REAL,
  message    TEXT,
  checkpoint BLOB,
  result     BLOB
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

CREATE TABLE jobmill_log (
  id      INTEGER PRIMARY KEY,
  job     INTEGER NOT NULL,
  attempt INTEGER NOT NULL,
  at      INTEGER NOT NULL,
  level   INTEGER NOT NULL,
  text    TEXT NOT NULL
);
CREATE INDEX jobmill_log_job ON jobmill_log (job);

-- The failed jobs by group, and the size of each group.
CREATE TABLE jobmill_failure (
  prefix  TEXT NOT NULL,
  failure INTEGER NOT NULL,
  at      INTEGER NOT NULL,
  job     INTEGER NOT NULL,
  PRIMARY KEY (prefix, failure, at, job)
) WITHOUT ROWID;
CREATE TABLE jobmill_failure_group (
  prefix  TEXT NOT NULL,
  failure INTEGER NOT NULL,
  jobs    INTEGER NOT NULL,
  PRIMARY KEY (prefix, failure)
) WITHOUT ROWID;
CREATE INDEX jobmill_failure_group_size ON jobmill_failure_group (prefix, jobs);

-- One row for each non-empty run of jobmill_job_ready, so that a claim seeks past what it cannot take.
CREATE TABLE jobmill_lane (
  limit_key TEXT NOT NULL,
  stream    INTEGER NOT NULL,
  priority  INTEGER NOT NULL,
  suspect   INTEGER NOT NULL,
  queue     TEXT NOT NULL,
  kind      TEXT NOT NULL,
  head      INTEGER NOT NULL,           -- When its oldest job became ready.
  parked    INTEGER NOT NULL DEFAULT 0, -- Until when its key's limit is known to be used up.
  PRIMARY KEY (limit_key, stream, priority, suspect)
) WITHOUT ROWID;
CREATE INDEX jobmill_lane_open ON jobmill_lane (queue, kind, priority DESC, head) WHERE parked = 0;
CREATE INDEX jobmill_lane_parked ON jobmill_lane (parked) WHERE parked > 0;

CREATE TABLE jobmill_unique (
  prefix TEXT NOT NULL,
  key    TEXT NOT NULL,
  kind   TEXT NOT NULL,
  job    INTEGER NOT NULL,
  PRIMARY KEY (prefix, key, kind)
) WITHOUT ROWID;

-- A child waits for a parent; a batch's follow-up is the child of each job in the batch.
CREATE TABLE jobmill_edge (
  parent    INTEGER NOT NULL,
  child     INTEGER NOT NULL,
  condition INTEGER NOT NULL,           -- A queue.Condition.
  parent_id BLOB NOT NULL,
  ended     INTEGER NOT NULL DEFAULT 0, -- The parent's last state, once its row is gone.
  PRIMARY KEY (parent, child, condition)
) WITHOUT ROWID;
CREATE INDEX jobmill_edge_child ON jobmill_edge (child, condition);

-- What a child's edges add up to.
CREATE TABLE jobmill_gate (
  job       INTEGER PRIMARY KEY,
  due       INTEGER NOT NULL,
  opened    INTEGER NOT NULL, -- The job has been let through, for good.
  sealed    INTEGER NOT NULL, -- A parent that ended the wrong way is gone, so the job cannot be revived.
  pending   INTEGER NOT NULL, -- Parents that have not finished,
  broken    INTEGER NOT NULL, -- and those that ended the wrong way.
  follows   INTEGER NOT NULL, -- For a batch: its queue.Condition, and then the counts of its jobs.
  total     INTEGER NOT NULL,
  succeeded INTEGER NOT NULL,
  failed    INTEGER NOT NULL,
  cancelled INTEGER NOT NULL
);

CREATE TABLE jobmill_setting (
  prefix      TEXT NOT NULL,
  type        INTEGER NOT NULL, -- A queue.SettingType.
  name        TEXT NOT NULL,
  concurrency INTEGER NOT NULL,
  rate        INTEGER NOT NULL,
  per         INTEGER NOT NULL,
  PRIMARY KEY (prefix, type, name)
) WITHOUT ROWID;

-- How many handlers run with each limit key.
CREATE TABLE jobmill_key (
  prefix    TEXT NOT NULL,
  limit_key TEXT NOT NULL,
  running   INTEGER NOT NULL,
  PRIMARY KEY (prefix, limit_key)
) WITHOUT ROWID;

-- Recent starts under each rate limit. The running total makes a window's count two seeks.
CREATE TABLE jobmill_start (
  prefix  TEXT NOT NULL,
  type    INTEGER NOT NULL,
  name    TEXT NOT NULL,
  at      INTEGER NOT NULL,
  total   INTEGER NOT NULL,
  jobs    INTEGER NOT NULL,
  expires INTEGER NOT NULL,
  PRIMARY KEY (prefix, type, name, at, total)
) WITHOUT ROWID;
CREATE INDEX jobmill_start_expires ON jobmill_start (expires);

CREATE TABLE jobmill_worker (
  id       INTEGER PRIMARY KEY,
  prefix   TEXT NOT NULL,
  exchange INTEGER NOT NULL, -- The number of its latest exchange.
  token    INTEGER NOT NULL, -- When that ran, which is the token of the leases that it gave.
  expires  INTEGER NOT NULL,
  shared   INTEGER NOT NULL,
  started  INTEGER NOT NULL,
  profile  BLOB NOT NULL     -- A queue.Profile, as JSON.
);

-- Leases whose jobs were cancelled. Each counts against its limits until its handler has returned.
CREATE TABLE jobmill_revoked (
  worker    INTEGER NOT NULL,
  id        BLOB NOT NULL,
  token     INTEGER NOT NULL,
  stream    INTEGER NOT NULL,
  limit_key TEXT NOT NULL,
  told      INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (worker, id, token)
) WITHOUT ROWID;

CREATE TABLE jobmill_schedule (
  prefix  TEXT NOT NULL,
  name    TEXT NOT NULL,
  version INTEGER NOT NULL,
  next_at INTEGER, -- NULL while it is paused.
  data    BLOB NOT NULL,
  PRIMARY KEY (prefix, name)
);
CREATE INDEX jobmill_schedule_due ON jobmill_schedule (prefix, next_at);

CREATE TABLE jobmill_history (
  prefix    TEXT NOT NULL,
  minute    INTEGER NOT NULL,
  started   INTEGER NOT NULL,
  waited    REAL NOT NULL, -- In seconds.
  succeeded INTEGER NOT NULL,
  retried   INTEGER NOT NULL,
  failed    INTEGER NOT NULL,
  PRIMARY KEY (prefix, minute)
) WITHOUT ROWID;

CREATE TABLE jobmill_purge (
  prefix  TEXT PRIMARY KEY,
  next_at INTEGER NOT NULL
) WITHOUT ROWID;
