-- The tables of format 3. Package driver says what each row means.
-- Times are microseconds since 1970, and 0 means none.

DO $$ BEGIN
  IF to_regnamespace('$schema') IS NULL THEN CREATE SCHEMA $schema; END IF;
END $$;

CREATE TABLE IF NOT EXISTS $schema.format (
  version     int PRIMARY KEY,
  usable_from int NOT NULL -- The oldest format version whose code can still use these tables.
);
INSERT INTO $schema.format SELECT 3, 3 WHERE NOT EXISTS (SELECT FROM $schema.format);

-- States: 1 waiting, 2 scheduled, 3 ready or running, 5 succeeded, 6 failed, 7 cancelled, 8 expired.
CREATE TABLE IF NOT EXISTS $schema.job (
  id           uuid PRIMARY KEY,
  version      bigint NOT NULL,
  at           bigint NOT NULL,
  entered_at   bigint NOT NULL,
  ticket       bigint NOT NULL,
  worker       bigint NOT NULL,
  started_at   bigint NOT NULL,
  deadline     bigint NOT NULL,
  failure      bigint NOT NULL,
  created_at   bigint NOT NULL,
  attempt      int NOT NULL,
  crashes      int NOT NULL,
  errors       int NOT NULL,
  flags        int NOT NULL,
  state        smallint NOT NULL,
  priority     smallint NOT NULL,
  max_attempts int NOT NULL,
  prefix       text COLLATE "C" NOT NULL,
  queue        text COLLATE "C" NOT NULL,
  kind         text COLLATE "C" NOT NULL,
  unique_key   text COLLATE "C" NOT NULL,
  limit_key    text COLLATE "C" NOT NULL,
  links        text NOT NULL,
  meta         text NOT NULL,
  payload      text NOT NULL
) WITH (fillfactor = 50); -- A job's next version then fits its page, which spares the index and most of the log.

CREATE TABLE IF NOT EXISTS $schema.place (
  lane uuid NOT NULL,
  at   bigint NOT NULL,
  job  uuid NOT NULL,
  PRIMARY KEY (lane, at, job)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = off);

-- A lane, and a tally, has as many rows as it has had writers at one moment, so no writer waits for another.
CREATE TABLE IF NOT EXISTS $schema.lane (
  id       uuid NOT NULL,
  stamp    bigint NOT NULL, -- When the row was written, which lets a writer pass over old dead rows.
  jobs     bigint NOT NULL,
  head_at  bigint NOT NULL,
  wake     bigint NOT NULL,
  head_job uuid NOT NULL,
  class    smallint NOT NULL,
  rank     smallint NOT NULL,
  prefix   text COLLATE "C" NOT NULL,
  queue    text COLLATE "C" NOT NULL,
  kind     text COLLATE "C" NOT NULL,
  key      text COLLATE "C" NOT NULL
) WITH (vacuum_truncate = off);
ALTER TABLE $schema.lane REPLICA IDENTITY FULL;
CREATE INDEX IF NOT EXISTS lane_by_id ON $schema.lane (id, stamp);
CREATE INDEX IF NOT EXISTS lane_by_head ON $schema.lane (queue, prefix, rank DESC, head_at, head_job) WHERE wake = 0;
-- A wake of 0 means that the lane is open, and the largest number that it never wakes.
CREATE INDEX IF NOT EXISTS lane_by_wake ON $schema.lane (prefix, wake) WHERE wake > 0 AND wake < 9223372036854775807;
CREATE INDEX IF NOT EXISTS lane_by_class ON $schema.lane (class, prefix, key) WHERE class > 0;

CREATE TABLE IF NOT EXISTS $schema.record (
  version bigint NOT NULL,
  at      bigint NOT NULL,
  due     bigint NOT NULL,
  job     uuid,
  prefix  text COLLATE "C" NOT NULL,
  type    text COLLATE "C" NOT NULL,
  name    text COLLATE "C" NOT NULL,
  data    text NOT NULL,
  PRIMARY KEY (prefix, type, name)
) WITH (vacuum_truncate = off);
CREATE INDEX IF NOT EXISTS record_by_due ON $schema.record (prefix, type, due) WHERE due > 0;

-- The version is part of the key, so that an exchange finds its row at once among any number of dead ones.
CREATE TABLE IF NOT EXISTS $schema.worker (
  id      bigint NOT NULL,
  version bigint NOT NULL,
  at      bigint NOT NULL,
  prefix  text COLLATE "C" NOT NULL,
  data    text NOT NULL,
  claims  bytea NOT NULL, -- As driver.PackClaims gives them.
  PRIMARY KEY (prefix, id, version)
) WITH (toast_tuple_target = 8160, vacuum_truncate = off);

CREATE TABLE IF NOT EXISTS $schema.tally (
  item    bigint NOT NULL,
  stamp   bigint NOT NULL,
  amount  bigint NOT NULL,
  prefix  text COLLATE "C" NOT NULL,
  measure text COLLATE "C" NOT NULL,
  queue   text COLLATE "C" NOT NULL,
  kind    text COLLATE "C" NOT NULL
) WITH (vacuum_truncate = off);
ALTER TABLE $schema.tally REPLICA IDENTITY FULL;
CREATE INDEX IF NOT EXISTS tally_by_name ON $schema.tally (prefix, measure, item, queue, kind, stamp);
