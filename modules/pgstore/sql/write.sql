-- The value of one row in a column. A column in which all rows agree comes as an array of that one value.
CREATE OR REPLACE FUNCTION $schema.nth(of_column anyarray, of_row bigint) RETURNS anyelement LANGUAGE sql IMMUTABLE AS $$
  SELECT of_column[least(of_row::int, cardinality(of_column))]
$$;

-- Applies a driver.Change whole or not at all. Each set of rows comes as one array for each column.
--
-- It returns each job that it took, with the index of its lane, and then a row with no job, whose outcome is
-- 'stored', 'conflict', 'locked' or 'format'. A conflict is no error here, so it leaves a caller's transaction
-- usable and the server's log quiet.
CREATE OR REPLACE FUNCTION $schema.write(
  in_prefix text, in_version bigint, in_format int, skew bigint,
  in_caller boolean,     -- It runs in a transaction that the store does not end.
  merge_tallies boolean, -- It merges the rows of its tallies. Otherwise it only adds to them.
  merge_all boolean,     -- It merges even old rows of the tallies, and of the lanes that only grow.
  merge_taken boolean,   -- It merges even old rows of the lanes that it takes from.
  worker_id bigint, worker_expect bigint, worker_data text,
  pin_id uuid[], pin_version bigint[],
  delete_id uuid[], delete_version bigint[],
  -- New jobs come first, and only they have the columns from job_queue on.
  job_id uuid[], job_version bigint[], job_state smallint[], job_at bigint[], job_entered_at bigint[], job_ticket bigint[],
  job_attempt int[], job_crashes int[], job_errors int[], job_worker bigint[], job_started_at bigint[], job_deadline bigint[],
  job_failure bigint[], job_flags int[], job_links text[],
  job_queue text[], job_kind text[], job_priority smallint[], job_max_attempts int[], job_unique_key text[], job_limit_key text[],
  job_created_at bigint[], job_meta text[], job_payload text[],
  clear_type text[], clear_after text[], clear_before text[],
  guard_type text[], guard_name text[], guard_version bigint[], guard_locks boolean[],
  remove_type text[], remove_name text[],
  new_records int, -- These come first among the records to put, and must not exist.
  record_type text[], record_name text[], record_at bigint[], record_due bigint[], record_job uuid[], record_data text[],
  leaving_lane uuid[], leaving_at bigint[], leaving_job uuid[],
  joining_lane uuid[], joining_at bigint[], joining_job uuid[],
  lane_id uuid[], lane_class smallint[], lane_queue text[], lane_kind text[], lane_key text[], lane_rank smallint[],
  lane_added bigint[], lane_take bigint[], lane_from_at bigint[], lane_from_job uuid[], lane_wake bigint[],
  tally_measure text[], tally_queue text[], tally_kind text[], tally_item bigint[], tally_amount bigint[],
  drop_measure text[], drop_first bigint[], drop_last bigint[])
RETURNS TABLE (outcome text, now bigint, taken_from bigint,
  t_id uuid, t_version bigint, t_state smallint, t_at bigint, t_entered_at bigint, t_ticket bigint, t_attempt int,
  t_crashes int, t_errors int, t_worker bigint, t_started_at bigint, t_deadline bigint, t_failure bigint, t_flags int,
  t_links text, t_queue text, t_kind text, t_priority smallint, t_max_attempts int, t_unique_key text, t_limit_key text,
  t_created_at bigint, t_meta text, t_payload text) $seeking SET lock_timeout = '50ms' AS $$
DECLARE
  at_head     constant bigint := -1;
  this_minute constant bigint := -1;
  most_merged constant int := 1000;
  conflict    constant text := 'JM001';

  new_jobs    constant int := coalesce(cardinality(job_payload), 0);
  written_at  constant bigint := $schema.clock(0);
  -- While a session holds an old snapshot, dead rows pile up. Most writes merge only the rows of the last second.
  recent      constant bigint := written_at - 1000000;
  -- At a stricter level than this, a merge could fail the transaction.
  read_committed constant boolean := current_setting('transaction_isolation') = 'read committed';
  touched     bigint;
  taken_lanes bigint[];
  taken_jobs  uuid[];
BEGIN
  now := written_at + skew;
  IF EXISTS (SELECT FROM $schema.format WHERE version > in_format AND usable_from > in_format) THEN
    outcome := 'format';
    RETURN NEXT;
    RETURN;
  END IF;
  IF in_caller THEN
    SET LOCAL lock_timeout = 0; -- The server finds any deadlock between callers.
  ELSIF current_setting('synchronous_commit') = 'off' THEN
    SET LOCAL synchronous_commit = on;
  END IF;

  BEGIN
    IF worker_expect = 0 THEN
      PERFORM pg_advisory_xact_lock(worker_id);
      PERFORM FROM $schema.worker WHERE prefix = in_prefix AND id = worker_id;
      IF FOUND THEN RAISE USING ERRCODE = conflict; END IF;
    ELSIF worker_id IS NOT NULL THEN
      DELETE FROM $schema.worker WHERE prefix = in_prefix AND id = worker_id AND version = worker_expect;
      IF NOT FOUND THEN RAISE USING ERRCODE = conflict; END IF;
    END IF;

    IF pin_id IS NOT NULL THEN
      PERFORM FROM unnest(pin_id, pin_version) AS p (id, version)
      CROSS JOIN LATERAL (SELECT FROM $schema.job j WHERE j.id = p.id AND j.version = p.version FOR SHARE) j;
      GET DIAGNOSTICS touched = ROW_COUNT;
      IF touched < cardinality(pin_id) THEN RAISE USING ERRCODE = conflict; END IF;
    END IF;

    IF delete_id IS NOT NULL THEN
      DELETE FROM $schema.job j USING unnest(delete_id, delete_version) AS d (id, version) WHERE j.id = d.id AND j.version = d.version;
      GET DIAGNOSTICS touched = ROW_COUNT;
      IF touched < cardinality(delete_id) THEN RAISE USING ERRCODE = conflict; END IF;
    END IF;

    IF cardinality(job_id) > new_jobs THEN
      UPDATE $schema.job j
      SET version = in_version, state = $schema.nth(job_state, n), at = $schema.resolve($schema.nth(job_at, n), now),
        entered_at = $schema.resolve($schema.nth(job_entered_at, n), now), ticket = $schema.nth(job_ticket, n),
        attempt = $schema.nth(job_attempt, n), crashes = $schema.nth(job_crashes, n), errors = $schema.nth(job_errors, n),
        worker = $schema.nth(job_worker, n), started_at = $schema.nth(job_started_at, n),
        deadline = $schema.resolve($schema.nth(job_deadline, n), now), failure = $schema.nth(job_failure, n),
        flags = $schema.nth(job_flags, n), links = $schema.nth(job_links, n)
      FROM generate_series(new_jobs + 1, cardinality(job_id)) n
      WHERE j.id = job_id[n] AND j.version = $schema.nth(job_version, n);
      GET DIAGNOSTICS touched = ROW_COUNT;
      IF touched < cardinality(job_id) - new_jobs THEN RAISE USING ERRCODE = conflict; END IF;
    END IF;

    IF new_jobs > 0 THEN -- An id that is stored already violates the primary key, which counts as a conflict.
      INSERT INTO $schema.job (id, version, state, at, entered_at, ticket, attempt, crashes, errors, worker, started_at, deadline,
        failure, flags, links, prefix, queue, kind, priority, max_attempts, unique_key, limit_key, created_at, meta, payload)
      SELECT job_id[n], in_version, $schema.nth(job_state, n), $schema.resolve($schema.nth(job_at, n), now),
        $schema.resolve($schema.nth(job_entered_at, n), now), $schema.nth(job_ticket, n), $schema.nth(job_attempt, n),
        $schema.nth(job_crashes, n), $schema.nth(job_errors, n), $schema.nth(job_worker, n), $schema.nth(job_started_at, n),
        $schema.resolve($schema.nth(job_deadline, n), now), $schema.nth(job_failure, n), $schema.nth(job_flags, n),
        $schema.nth(job_links, n), in_prefix, $schema.nth(job_queue, n), $schema.nth(job_kind, n),
        $schema.nth(job_priority, n), $schema.nth(job_max_attempts, n), $schema.nth(job_unique_key, n),
        $schema.nth(job_limit_key, n), $schema.resolve($schema.nth(job_created_at, n), now), $schema.nth(job_meta, n),
        job_payload[n]
      FROM (SELECT generate_series(1, new_jobs) AS n) numbers;
    END IF;

    IF clear_type IS NOT NULL THEN
      DELETE FROM $schema.record WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM unnest(clear_type, clear_after, clear_before) AS c (type, after, before)
        CROSS JOIN LATERAL (
          SELECT ctid FROM $schema.record
          WHERE prefix = in_prefix AND type = c.type AND name > c.after AND name < c.before ORDER BY name FOR UPDATE) r));
    END IF;

    IF guard_name IS NOT NULL THEN
      -- A guarded write locks its record. A check does not.
      PERFORM FROM unnest(guard_type, guard_name, guard_version, guard_locks) AS g (type, name, version, locks)
      WHERE g.version <> coalesce(CASE
        WHEN g.locks THEN
          (SELECT version FROM $schema.record WHERE prefix = in_prefix AND type = g.type AND name = g.name FOR UPDATE)
        ELSE (SELECT version FROM $schema.record WHERE prefix = in_prefix AND type = g.type AND name = g.name)
        END, 0)
      LIMIT 1;
      IF FOUND THEN RAISE USING ERRCODE = conflict; END IF;
    END IF;
    IF remove_name IS NOT NULL THEN
      DELETE FROM $schema.record WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM unnest(remove_type, remove_name) AS w (type, name)
        CROSS JOIN LATERAL (
          SELECT ctid FROM $schema.record WHERE prefix = in_prefix AND type = w.type AND name = w.name FOR UPDATE) r));
    END IF;
    IF new_records > 0 AND read_committed THEN -- A plain insert is the quickest, and a taken name counts as a conflict.
      INSERT INTO $schema.record (prefix, type, name, version, at, due, job, data)
      SELECT in_prefix, $schema.nth(record_type, n), record_name[n], in_version, $schema.resolve($schema.nth(record_at, n), now),
        $schema.resolve($schema.nth(record_due, n), now), $schema.nth(record_job, n), record_data[n]
      FROM (SELECT generate_series(1, new_records) AS n) numbers;
    ELSIF new_records > 0 THEN
      -- Under REPEATABLE READ, DO NOTHING fails the transaction if the record is newer than its snapshot, as it must.
      INSERT INTO $schema.record (prefix, type, name, version, at, due, job, data)
      SELECT in_prefix, $schema.nth(record_type, n), record_name[n], in_version, $schema.resolve($schema.nth(record_at, n), now),
        $schema.resolve($schema.nth(record_due, n), now), $schema.nth(record_job, n), record_data[n]
      FROM generate_series(1, new_records) n
      ON CONFLICT DO NOTHING;
      GET DIAGNOSTICS touched = ROW_COUNT;
      IF touched < new_records THEN RAISE USING ERRCODE = conflict; END IF;
    END IF;
    IF cardinality(record_name) > new_records THEN
      INSERT INTO $schema.record (prefix, type, name, version, at, due, job, data)
      SELECT in_prefix, $schema.nth(record_type, n), record_name[n], in_version, $schema.resolve($schema.nth(record_at, n), now),
        $schema.resolve($schema.nth(record_due, n), now), $schema.nth(record_job, n), record_data[n]
      FROM generate_series(new_records + 1, cardinality(record_name)) n
      ON CONFLICT (prefix, type, name) DO UPDATE
      SET version = in_version, at = excluded.at, due = excluded.due, job = excluded.job, data = excluded.data;
    END IF;

    IF leaving_lane IS NOT NULL THEN
      DELETE FROM $schema.place p USING generate_series(1, cardinality(leaving_job)) n
      WHERE p.lane = $schema.nth(leaving_lane, n) AND p.at = $schema.nth(leaving_at, n) AND p.job = leaving_job[n];
      GET DIAGNOSTICS touched = ROW_COUNT;
      IF touched < cardinality(leaving_job) THEN RAISE USING ERRCODE = conflict; END IF;
    END IF;
    IF joining_lane IS NOT NULL THEN
      INSERT INTO $schema.place (lane, at, job)
      SELECT $schema.nth(joining_lane, n), $schema.resolve($schema.nth(joining_at, n), now), joining_job[n]
      FROM (SELECT generate_series(1, cardinality(joining_job)) AS n) numbers;
    END IF;

    IF 0 < ANY (lane_take) THEN
      WITH picked AS (
        SELECT l.number, p.ctid, p.job
        FROM unnest(lane_id, lane_take, lane_from_at, lane_from_job) WITH ORDINALITY AS l (id, take, from_at, from_job, number)
        CROSS JOIN LATERAL (
          SELECT ctid, job FROM $schema.place WHERE lane = l.id AND (at, job) >= (l.from_at, l.from_job)
          ORDER BY at, job LIMIT l.take FOR UPDATE SKIP LOCKED) p
      ), gone AS (
        DELETE FROM $schema.place WHERE ctid = ANY (ARRAY(SELECT ctid FROM picked))
      )
      SELECT array_agg(number), array_agg(job) INTO taken_lanes, taken_jobs FROM picked;
    END IF;

    IF lane_id IS NOT NULL THEN
      WITH l AS (
        SELECT * FROM unnest(lane_id, lane_added, lane_take, lane_from_at, lane_from_job)
          WITH ORDINALITY AS l (id, added, take, from_at, from_job, number)
      ), held AS (
        SELECT l.number, r.* FROM l CROSS JOIN LATERAL (
          SELECT ctid, jobs, head_at, head_job FROM $schema.lane
          WHERE read_committed AND NOT in_caller AND id = l.id
            AND stamp >= CASE WHEN l.take > 0 AND NOT merge_taken OR l.take = 0 AND l.added > 0 AND NOT merge_all THEN recent ELSE 0 END
          LIMIT most_merged FOR UPDATE SKIP LOCKED) r
      ), merged AS (
        DELETE FROM $schema.lane WHERE ctid = ANY (ARRAY(SELECT ctid FROM held))
      ), sums AS (
        SELECT number, sum(jobs) AS jobs, min(from_at) AS from_at, (array_agg(from_job ORDER BY from_at, from_job))[1] AS from_job
        FROM (
          SELECT number, added - coalesce(cardinality(array_positions(taken_lanes, number)), 0) AS jobs, least(from_at, now) AS from_at,
            CASE WHEN from_at <= now THEN from_job ELSE '00000000-0000-0000-0000-000000000000' END AS from_job
          FROM l
          UNION ALL
          SELECT number, jobs, head_at, head_job FROM held) parts
        GROUP BY number
      )
      INSERT INTO $schema.lane (id, stamp, jobs, head_at, head_job, wake, class, rank, prefix, queue, kind, key)
      SELECT lane_id[s.number], written_at, s.jobs, coalesce(head.at, s.from_at), coalesce(head.job, s.from_job),
        CASE lane_wake[s.number] WHEN at_head THEN greatest(coalesce(head.at, s.from_at), 1) ELSE lane_wake[s.number] END,
        lane_class[s.number], lane_rank[s.number], in_prefix, lane_queue[s.number], lane_kind[s.number], lane_key[s.number]
      FROM sums s LEFT JOIN LATERAL (
        SELECT at, job FROM $schema.place WHERE lane = lane_id[s.number] AND (at, job) >= (s.from_at, s.from_job)
        ORDER BY at, job LIMIT 1) head ON true
      WHERE s.jobs <> 0 OR head.at IS NOT NULL;
    END IF;

    IF tally_measure IS NOT NULL AND NOT (merge_tallies AND read_committed) THEN
      INSERT INTO $schema.tally (prefix, measure, item, queue, kind, stamp, amount)
      SELECT in_prefix, tally_measure[n], CASE tally_item[n] WHEN this_minute THEN now / 60000000 ELSE tally_item[n] END,
        tally_queue[n], tally_kind[n], written_at, tally_amount[n]
      FROM (SELECT generate_series(1, cardinality(tally_measure)) AS n) numbers;
    ELSIF tally_measure IS NOT NULL THEN
      WITH t AS (
        SELECT measure, queue, kind, CASE item WHEN this_minute THEN now / 60000000 ELSE item END AS item, amount
        FROM unnest(tally_measure, tally_queue, tally_kind, tally_item, tally_amount) AS t (measure, queue, kind, item, amount)
      ), merged AS (
        DELETE FROM $schema.tally WHERE ctid = ANY (ARRAY(
          SELECT r.ctid FROM t CROSS JOIN LATERAL (
            SELECT ctid FROM $schema.tally
            WHERE prefix = in_prefix AND measure = t.measure AND item = t.item AND queue = t.queue AND kind = t.kind
              AND stamp >= CASE WHEN merge_all THEN 0 ELSE recent END
            LIMIT most_merged FOR UPDATE SKIP LOCKED) r))
        RETURNING measure, queue, kind, item, amount
      )
      INSERT INTO $schema.tally (prefix, measure, item, queue, kind, stamp, amount)
      SELECT in_prefix, measure, item, queue, kind, written_at, sum(amount)
      FROM (SELECT * FROM t UNION ALL SELECT * FROM merged) parts GROUP BY measure, item, queue, kind;
    END IF;
    IF drop_measure IS NOT NULL THEN
      DELETE FROM $schema.tally WHERE ctid = ANY (ARRAY(
        SELECT r.ctid FROM unnest(drop_measure, drop_first, drop_last) AS d (measure, first_item, last_item)
        CROSS JOIN LATERAL (
          SELECT ctid FROM $schema.tally
          WHERE prefix = in_prefix AND measure = d.measure AND item BETWEEN d.first_item AND d.last_item FOR UPDATE SKIP LOCKED) r));
    END IF;
  EXCEPTION
    WHEN SQLSTATE 'JM001' OR unique_violation THEN outcome := 'conflict';
    WHEN lock_not_available THEN outcome := 'locked';
  END;

  IF outcome IS NULL THEN
    outcome := 'stored';
    IF taken_jobs IS NULL AND worker_data IS NOT NULL THEN
      INSERT INTO $schema.worker (prefix, id, version, at, data, claims) VALUES (in_prefix, worker_id, in_version, now, worker_data, '');
    ELSIF taken_jobs IS NOT NULL THEN
      RETURN QUERY WITH claimed AS (
        SELECT t.number - 1 AS lane, j.* FROM unnest(taken_lanes, taken_jobs) AS t (number, id) JOIN $schema.job j ON j.id = t.id
      ), held AS (
        INSERT INTO $schema.worker (prefix, id, version, at, data, claims)
        SELECT in_prefix, worker_id, in_version, now, worker_data,
          coalesce(string_agg(int4send(lane::int) || uuid_send(id) || int8send(ticket), ''), '')
        FROM claimed
      )
      -- NULL stands for zero or the empty text, since it costs much less to send.
      SELECT NULL::text, NULL::bigint, nullif(lane, 0), id, version, state, at, entered_at, ticket, nullif(attempt, 0),
        nullif(crashes, 0), nullif(errors, 0), nullif(worker, 0), nullif(started_at, 0), nullif(deadline, 0), nullif(failure, 0),
        nullif(flags, 0), nullif(links, ''), queue, kind, nullif(priority, 0::smallint), max_attempts, nullif(unique_key, ''),
        nullif(limit_key, ''), created_at, nullif(meta, ''), payload
      FROM claimed;
    END IF;
  END IF;
  RETURN NEXT;
END $$;
