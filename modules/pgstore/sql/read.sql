-- The store's statements are functions. PostgreSQL keeps their plans even behind a pooler, and each
-- carries the planner's settings that make it seek, however empty its tables were when they were last analysed.

CREATE OR REPLACE FUNCTION $schema.clock(skew bigint) RETURNS bigint LANGUAGE sql AS $$
  SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint + skew
$$;

-- A negative time counts from the moment of the call: see driver.Time.
CREATE OR REPLACE FUNCTION $schema.resolve(at bigint, now bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
  SELECT CASE WHEN at < 0 THEN at + 4611686018427387904 + now ELSE at END
$$;

CREATE OR REPLACE FUNCTION $schema.read_records(in_prefix text, types text[], names text[])
RETURNS SETOF $schema.record $seeking AS $$ BEGIN
  RETURN QUERY SELECT r.* FROM unnest(types, names) AS wanted (type, name)
  CROSS JOIN LATERAL (
    SELECT * FROM $schema.record WHERE prefix = in_prefix AND type = wanted.type AND name = wanted.name LIMIT 1) r;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_range(in_prefix text, in_type text, after text, before text, most bigint)
RETURNS SETOF $schema.record $seeking AS $$ BEGIN
  RETURN QUERY SELECT * FROM $schema.record
  WHERE prefix = in_prefix AND type = in_type AND name > after AND name < before ORDER BY name LIMIT most;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_due(in_prefix text, in_type text, after bigint, until bigint, most bigint, skew bigint)
RETURNS SETOF $schema.record $seeking AS $$
DECLARE
  now bigint := $schema.clock(skew);
BEGIN
  RETURN QUERY SELECT * FROM $schema.record
  WHERE prefix = in_prefix AND type = in_type AND due > 0
    AND due > $schema.resolve(after, now) AND due <= $schema.resolve(until, now)
  ORDER BY due LIMIT most;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_workers(in_prefix text)
RETURNS SETOF $schema.worker $seeking AS $$ BEGIN
  RETURN QUERY SELECT * FROM $schema.worker WHERE prefix = in_prefix;
END $$;

-- It also returns the jobs that some records point to.
CREATE OR REPLACE FUNCTION $schema.read_jobs(in_prefix text, ids uuid[], types text[], names text[])
RETURNS SETOF $schema.job $seeking AS $$ BEGIN
  IF cardinality(names) > 0 THEN
    ids := ids || ARRAY(SELECT job FROM $schema.read_records(in_prefix, types, names) WHERE job IS NOT NULL);
  END IF;
  IF cardinality(ids) > 0 THEN
    RETURN QUERY SELECT * FROM $schema.job WHERE id = ANY (ids) AND prefix = in_prefix;
  END IF;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_places(
  lanes uuid[], after_ats bigint[], after_jobs uuid[], before_ats bigint[], before_jobs uuid[], limits bigint[], descending boolean[])
RETURNS TABLE (part bigint, found_at bigint, found_job uuid) $seeking AS $$ BEGIN
  RETURN QUERY SELECT q.number - 1, p.at, p.job
  FROM unnest(lanes, after_ats, after_jobs, before_ats, before_jobs, limits, descending)
    WITH ORDINALITY AS q (lane, after_at, after_job, before_at, before_job, most, backwards, number)
  CROSS JOIN LATERAL (
    (SELECT at, job FROM $schema.place
     WHERE NOT q.backwards AND lane = q.lane AND (at, job) > (q.after_at, q.after_job) AND (at, job) < (q.before_at, q.before_job)
     ORDER BY at, job LIMIT q.most)
    UNION ALL
    (SELECT at, job FROM $schema.place
     WHERE q.backwards AND lane = q.lane AND (at, job) > (q.after_at, q.after_job) AND (at, job) < (q.before_at, q.before_job)
     ORDER BY at DESC, job DESC LIMIT q.most)) p;
END $$;

CREATE OR REPLACE FUNCTION $schema.count_places(
  lanes uuid[], after_ats bigint[], after_jobs uuid[], before_ats bigint[], before_jobs uuid[], limits bigint[])
RETURNS TABLE (part bigint, places bigint) $seeking AS $$ BEGIN
  RETURN QUERY SELECT q.number - 1, (SELECT count(*) FROM (
    SELECT FROM $schema.place
    WHERE lane = q.lane AND (at, job) > (q.after_at, q.after_job) AND (at, job) < (q.before_at, q.before_job) LIMIT q.most) p)
  FROM unnest(lanes, after_ats, after_jobs, before_ats, before_jobs, limits)
    WITH ORDINALITY AS q (lane, after_at, after_job, before_at, before_job, most, number);
END $$;

CREATE OR REPLACE FUNCTION $schema.read_open_lanes(
  in_prefix text, queues text[], kinds text[], except_keys text[], except_class smallint, per_queue bigint, most bigint)
RETURNS SETOF $schema.lane $seeking AS $$
DECLARE
  one_queue text;
  returned  bigint;
BEGIN
  FOREACH one_queue IN ARRAY coalesce(queues, '{}') LOOP
    RETURN QUERY SELECT * FROM $schema.lane
    WHERE queue = one_queue AND prefix = in_prefix AND wake = 0
      AND kind = ANY (kinds) AND class <> except_class AND key <> ALL (coalesce(except_keys, '{}'))
    ORDER BY rank DESC, head_at, head_job LIMIT least(per_queue, most);
    GET DIAGNOSTICS returned = ROW_COUNT;
    most := most - returned;
    EXIT WHEN most = 0;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_waking_lanes(in_prefix text, after bigint, until bigint, most bigint, skew bigint)
RETURNS SETOF $schema.lane $seeking AS $$
DECLARE
  now bigint := $schema.clock(skew);
BEGIN
  RETURN QUERY SELECT * FROM $schema.lane
  WHERE prefix = in_prefix AND wake > 0 AND wake < 9223372036854775807
    AND wake > $schema.resolve(after, now) AND wake <= $schema.resolve(until, now)
  ORDER BY wake LIMIT most;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_longest_lanes(in_prefix text, in_class smallint, in_key text, most bigint)
RETURNS SETOF $schema.lane $seeking AS $$ BEGIN
  RETURN QUERY
  SELECT id, max(stamp), sum(jobs)::bigint, min(head_at), min(wake), (array_agg(head_job ORDER BY head_at))[1],
    class, rank, prefix, queue, kind, key
  FROM $schema.lane WHERE class = in_class AND prefix = in_prefix AND class > 0
    AND key >= in_key AND (in_key = '' OR key = in_key)
  GROUP BY id, class, rank, prefix, queue, kind, key HAVING sum(jobs) > 0
  ORDER BY sum(jobs) DESC LIMIT most;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_tallies(in_prefix text, in_measure text, first_item bigint, last_item bigint)
RETURNS SETOF $schema.tally $seeking AS $$ BEGIN
  RETURN QUERY SELECT item, max(stamp), sum(amount)::bigint, prefix, measure, queue, kind FROM $schema.tally
  WHERE prefix = in_prefix AND measure = in_measure AND item BETWEEN first_item AND last_item
  GROUP BY prefix, measure, item, queue, kind;
END $$;

CREATE OR REPLACE FUNCTION $schema.read_prefixes() RETURNS SETOF text $seeking AS $$
DECLARE
  one_prefix text := (SELECT min(prefix) FROM $schema.tally);
BEGIN
  WHILE one_prefix IS NOT NULL LOOP
    RETURN NEXT one_prefix;
    one_prefix := (SELECT min(prefix) FROM $schema.tally WHERE prefix > one_prefix);
  END LOOP;
END $$;
