-- Older code would not keep the columns below up to date.
UPDATE jobmill_schema SET usable_from = 2;

-- The edge of a job in a batch repeats the job's place in lists, so that a page of a batch reads no
-- more than it shows. A start is not recorded: the edge of a running job still says that it is ready.
ALTER TABLE jobmill_edge ADD COLUMN parent_state  INTEGER NOT NULL DEFAULT 0; -- A queue.State, so never 9.
ALTER TABLE jobmill_edge ADD COLUMN parent_at     INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobmill_edge ADD COLUMN parent_stream INTEGER NOT NULL DEFAULT 0;
DROP INDEX jobmill_edge_child;
UPDATE jobmill_edge SET parent_state = CASE state WHEN 4 THEN 3 WHEN 9 THEN 7 ELSE state END, parent_at = at, parent_stream = stream
  FROM jobmill_job WHERE seq = parent AND condition = 4;
CREATE INDEX jobmill_edge_child ON jobmill_edge (child, condition, parent_state, parent_at, parent, parent_stream);

-- Likewise, a group of failures is narrowed to a queue without reading its jobs.
ALTER TABLE jobmill_failure ADD COLUMN stream INTEGER NOT NULL DEFAULT 0;
UPDATE jobmill_failure SET stream = j.stream FROM jobmill_job j WHERE j.seq = job;

-- When a job last changed its state or was replaced, where "at" does not say so; or else an earlier time.
ALTER TABLE jobmill_job ADD COLUMN moved INTEGER NOT NULL DEFAULT 0;
