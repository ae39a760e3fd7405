-- The tables of format 3. Package driver says what each row means.
-- Times are microseconds since 1970, and 0 means none.

CREATE TABLE IF NOT EXISTS jobmill_schema (
  version     INTEGER NOT NULL,
  usable_from INTEGER NOT NULL, -- The oldest format version whose code can still use this file.
  database_id INTEGER NOT NULL  -- Tells a caller's transaction on this file from one on another.
);
INSERT INTO jobmill_schema SELECT 0, 0, random() WHERE NOT EXISTS (SELECT 1 FROM jobmill_schema);
UPDATE jobmill_schema SET version = 3, usable_from = 3;

-- States: 1 waiting, 2 scheduled, 3 ready or running, 5 succeeded, 6 failed, 7 cancelled, 8 expired.
-- SQLite spends time on each column, so the fields that no statement looks at are packed into two.
CREATE TABLE jobmill_job (
  seq      INTEGER PRIMARY KEY, -- It is derived from id, which therefore needs no index.
  id       BLOB NOT NULL,
  version  INTEGER NOT NULL,
  state    INTEGER NOT NULL,
  course   BLOB NOT NULL,       -- The other fields that an update writes.
  prefix   TEXT NOT NULL,
  queue    TEXT NOT NULL,
  kind     TEXT NOT NULL,
  options  BLOB NOT NULL,       -- The other fields that are written once.
  overflow INTEGER,             -- The row of jobmill_overflow that has the payload, if that is large.
  payload  TEXT
);

-- A row is a run of places that have the same lane and time.
CREATE TABLE jobmill_place (
  lane         BLOB NOT NULL,
  at           INTEGER NOT NULL,
  last_job     BLOB NOT NULL,
  earlier_jobs BLOB, -- The ids of its other jobs, in their order, one after the other.
  PRIMARY KEY (lane, at, last_job)
) WITHOUT ROWID;

-- SQLite has one writer at a time, so a lane has one row.
CREATE TABLE jobmill_lane (
  id       BLOB PRIMARY KEY,
  prefix   TEXT NOT NULL,
  class    INTEGER NOT NULL,
  queue    TEXT NOT NULL,
  kind     TEXT NOT NULL,
  key      TEXT NOT NULL,
  rank     INTEGER NOT NULL,
  jobs     INTEGER NOT NULL,
  head_at  INTEGER NOT NULL,
  head_job BLOB NOT NULL,
  wake     INTEGER NOT NULL
) WITHOUT ROWID;
CREATE INDEX jobmill_lane_by_head ON jobmill_lane (prefix, queue, rank DESC, head_at) WHERE wake = 0;
-- A wake of 0 means that the lane is open, and the largest number that it never wakes.
CREATE INDEX jobmill_lane_by_wake ON jobmill_lane (prefix, wake) WHERE wake > 0 AND wake < 9223372036854775807;
CREATE INDEX jobmill_lane_by_class ON jobmill_lane (prefix, class, key);

CREATE TABLE jobmill_record (
  prefix   TEXT NOT NULL,
  type     TEXT NOT NULL,
  name     TEXT NOT NULL,
  version  INTEGER NOT NULL,
  at       INTEGER NOT NULL,
  due      INTEGER NOT NULL,
  job      BLOB,
  overflow INTEGER, -- The row of jobmill_overflow that has the data, if that is large.
  data     TEXT,
  PRIMARY KEY (prefix, type, name)
) WITHOUT ROWID;
CREATE INDEX jobmill_record_by_due ON jobmill_record (prefix, type, due) WHERE due > 0;

-- Large texts are kept apart, so that SQLite need not read or write them with the rows around them.
CREATE TABLE jobmill_overflow (
  id   INTEGER PRIMARY KEY,
  data TEXT NOT NULL
);
CREATE TRIGGER jobmill_job_deleted AFTER DELETE ON jobmill_job WHEN old.overflow IS NOT NULL
BEGIN DELETE FROM jobmill_overflow WHERE id = old.overflow; END;
CREATE TRIGGER jobmill_record_deleted AFTER DELETE ON jobmill_record WHEN old.overflow IS NOT NULL
BEGIN DELETE FROM jobmill_overflow WHERE id = old.overflow; END;
CREATE TRIGGER jobmill_record_updated AFTER UPDATE ON jobmill_record WHEN old.overflow IS NOT NULL
BEGIN DELETE FROM jobmill_overflow WHERE id = old.overflow; END;

CREATE TABLE jobmill_worker (
  id      INTEGER PRIMARY KEY,
  prefix  TEXT NOT NULL,
  version INTEGER NOT NULL,
  at      INTEGER NOT NULL,
  data    TEXT NOT NULL,
  claims  BLOB NOT NULL
);

CREATE TABLE jobmill_tally (
  prefix  TEXT NOT NULL,
  measure TEXT NOT NULL,
  item    INTEGER NOT NULL,
  queue   TEXT NOT NULL,
  kind    TEXT NOT NULL,
  amount  INTEGER NOT NULL,
  PRIMARY KEY (prefix, measure, item, queue, kind)
) WITHOUT ROWID;
