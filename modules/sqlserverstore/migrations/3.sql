-- Times are microseconds since 1970, UTC, and 0 is none. Names and keys are ASCII: from the first byte that is not
-- plain, the rest is in a base 64 that keeps the order of bytes.
CREATE TABLE $schema.job (
  id           $id NOT NULL,
  prefix       varchar(50) $binary NOT NULL,
  version      bigint NOT NULL,
  queue        $name NOT NULL,
  kind         $name NOT NULL,
  priority     int NOT NULL,
  max_attempts int NOT NULL,
  unique_key   $key NOT NULL,
  limit_key    $key NOT NULL,
  created_at   bigint NOT NULL,
  state        tinyint NOT NULL, -- 1 waiting, 2 scheduled, 3 ready or running, 5 succeeded, 6 failed, 7 cancelled, 8 expired.
  at           bigint NOT NULL,
  entered_at   bigint NOT NULL,
  ticket       bigint NOT NULL,
  attempt      int NOT NULL,
  crashes      int NOT NULL,
  errors       int NOT NULL,
  worker       bigint NOT NULL,
  started_at   bigint NOT NULL,
  deadline     bigint NOT NULL,
  failure      bigint NOT NULL,
  flags        int NOT NULL,
  links        nvarchar(max) NULL,
  meta         nvarchar(max) NULL,
  payload      nvarchar(max) NULL,
  PRIMARY KEY (id) WITH (ALLOW_PAGE_LOCKS = OFF, OPTIMIZE_FOR_SEQUENTIAL_KEY = ON)
);

-- READPAST passes over row locks only, so no index allows page locks.
CREATE TABLE $schema.place (
  lane $lane NOT NULL,
  at   bigint NOT NULL,
  job  $id NOT NULL,
  PRIMARY KEY (lane, at, job) WITH (ALLOW_PAGE_LOCKS = OFF)
);

CREATE TABLE $schema.lane (
  appended tinyint NOT NULL, -- 1 if a caller's transaction wrote the row.
  prefix   varchar(50) $binary NOT NULL,
  class    tinyint NOT NULL,
  id       $lane NOT NULL,
  stripe   bigint IDENTITY NOT NULL,
  queue    $name NOT NULL,
  kind     $name NOT NULL,
  [key]    $key NOT NULL,
  rank     int NOT NULL,
  jobs     bigint NOT NULL,
  head_at  bigint NOT NULL,
  head_job $id NULL,
  wake     bigint NOT NULL,
  PRIMARY KEY (appended, prefix, class, id, stripe) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE INDEX lane_by_rank ON $schema.lane (appended, prefix, queue, rank DESC, head_at)
  INCLUDE (kind, [key], jobs, head_job, wake) WHERE wake = 0 WITH (ALLOW_PAGE_LOCKS = OFF);
CREATE INDEX lane_by_wake ON $schema.lane (appended, prefix, wake)
  INCLUDE (queue, kind, [key], rank, jobs, head_at, head_job) WHERE wake > 0 WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE $schema.record (
  prefix  varchar(50) $binary NOT NULL,
  type    varchar(20) $binary NOT NULL,
  name    $key NOT NULL,
  version bigint NOT NULL,
  at      bigint NOT NULL,
  due     bigint NOT NULL,
  job     $id NULL,
  data    nvarchar(max) NULL,
  PRIMARY KEY (prefix, type, name) WITH (ALLOW_PAGE_LOCKS = OFF)
);
CREATE INDEX record_by_due ON $schema.record (prefix, type, due) WHERE due > 0 WITH (ALLOW_PAGE_LOCKS = OFF);

CREATE TABLE $schema.worker (
  prefix  varchar(50) $binary NOT NULL,
  id      bigint NOT NULL,
  version bigint NOT NULL,
  at      bigint NOT NULL,
  data    nvarchar(max) NOT NULL,
  claims  varchar(max) NULL, -- Each is a lane's number, a job and its ticket.
  PRIMARY KEY (prefix, id) WITH (ALLOW_PAGE_LOCKS = OFF)
);

CREATE TABLE $schema.tally (
  appended tinyint NOT NULL, -- 1 if a caller's transaction wrote the row.
  prefix   varchar(50) $binary NOT NULL,
  measure  varchar(20) $binary NOT NULL,
  item     bigint NOT NULL,
  queue    $name NOT NULL,
  kind     $name NOT NULL,
  stripe   bigint IDENTITY NOT NULL,
  amount   bigint NOT NULL,
  written  bigint NOT NULL, -- Lets a batch find the rows that it has added to.
  PRIMARY KEY (appended, prefix, measure, item, queue, kind, stripe) WITH (ALLOW_PAGE_LOCKS = OFF)
);

ALTER TABLE $schema.job SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE $schema.place SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE $schema.lane SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE $schema.record SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE $schema.worker SET (LOCK_ESCALATION = DISABLE);
ALTER TABLE $schema.tally SET (LOCK_ESCALATION = DISABLE);
UPDATE $schema.store_format SET version = 3, usable_from = 3;
