{{/* The statements of Store.Write for lanes and tallies. Each of them has several rows, so that no writer waits for another. */}}

{{/* A caller's transaction only adds rows, so it holds none that a worker needs. */}}
{{define "append lanes"}}
INSERT INTO $schema.lane (appended, prefix, class, id, queue, kind, [key], rank, jobs, head_at, head_job, wake)
SELECT 1, @prefix, c.* FROM {{rows "@new_lanes" `class tinyint, id lane, queue key, kind key, [key] key, rank int,
  jobs bigint, head_at time, head_job id, wake time`}} c;
{{end}}

{{define "append tallies"}}
INSERT INTO $schema.tally (appended, prefix, written, measure, item, queue, kind, amount)
SELECT 1, @prefix, 0, c.* FROM {{rows "@new_tallies" "measure key, item minute, queue key, kind key, amount bigint"}} c;
{{end}}

{{/* @merged gets a row for each lane row that is replaced, and one for each job that is taken. */}}
{{define "begin lanes"}}
DECLARE @merged TABLE (lane $lane, stripe bigint, job $id, jobs bigint, head_at bigint NULL, PRIMARY KEY (lane, stripe, job));
{{end}}

{{/* A place whose job another transaction holds is passed over too, since reading that job might have to wait.
     A take that loses every place to others tries again, which costs a seek where a new exchange costs a round trip. */}}
{{define "take places"}}
DECLARE @tries int = 4;
WHILE @tries > 0 AND NOT EXISTS (SELECT 1 FROM @merged)
BEGIN
  SET @tries -= 1;
  DELETE $schema.place OUTPUT deleted.lane, 0, deleted.job, -1 INTO @merged (lane, stripe, job, jobs)
  FROM $schema.place WITH (FORCESEEK), (
    SELECT TOP (@most_taken) c.lane, front.at, front.job FROM {{rows "@takes" "n int, lane lane, most bigint"}} c
    CROSS APPLY (
      SELECT TOP (c.most) p.at, p.job FROM $schema.place p WITH (UPDLOCK, READPAST, ROWLOCK)
      CROSS APPLY (SELECT TOP (1) id FROM $schema.job WITH (UPDLOCK, READPAST, ROWLOCK) WHERE id = p.job) j
      WHERE p.lane = c.lane ORDER BY p.at, p.job) front) free
  WHERE place.lane = free.lane AND place.at = free.at AND place.job = free.job;
END;
{{end}}

{{define "copy taken jobs"}}
DECLARE @taken TABLE (n int, id $id, version bigint, queue $name, kind $name, priority int, max_attempts int,
  unique_key $key, limit_key $key, created_at bigint, state tinyint, at bigint, entered_at bigint, ticket bigint,
  attempt int, crashes int, errors int, worker bigint, started_at bigint, deadline bigint, failure bigint, flags int,
  links nvarchar(max) NULL, meta nvarchar(max) NULL, payload nvarchar(max) NULL);
INSERT INTO @taken SELECT c.n, {{template "job columns"}}, j.links, j.meta, j.payload
FROM {{rows "@takes" "n int, lane lane"}} c
JOIN @merged m ON m.lane = c.lane
CROSS APPLY (SELECT TOP (1) * FROM $schema.job WHERE id = m.job) j;
{{end}}

{{define "store claims"}}
UPDATE w SET claims = (SELECT STRING_AGG(CAST(CONCAT(n, ' ', id, ' ', ticket) AS varchar(max)), ',') FROM @taken)
FROM $schema.worker w WITH (FORCESEEK) WHERE w.prefix = @prefix AND w.id = @worker;
{{end}}

{{/* Not every engine can send a long text straight from a table variable, so each is copied. */}}
{{define "return taken jobs"}}
SELECT j.n, {{template "job columns"}},
  CAST(LEFT(j.links, $longest) AS nvarchar(max)), CAST(LEFT(j.meta, $longest) AS nvarchar(max)),
  CAST(LEFT(j.payload, $longest) AS nvarchar(max))
FROM @taken j;
{{end}}

{{/* The rows go before the heads are looked up, so every place that one of them stood for is seen. */}}
{{define "merge lanes"}}
DELETE $schema.lane
OUTPUT deleted.id, deleted.stripe, '', deleted.jobs, deleted.head_at INTO @merged (lane, stripe, job, jobs, head_at)
FROM $schema.lane WITH (FORCESEEK, INDEX(1)), (
  SELECT half.appended, c.class, c.id, front.stripe FROM {{rows "@lanes" "class tinyint, id lane"}} c
  CROSS JOIN (VALUES (CAST(0 AS tinyint)), (CAST(1 AS tinyint))) half (appended)
  CROSS APPLY (
    SELECT TOP ($mostMerged) stripe FROM $schema.lane l WITH (UPDLOCK, READPAST, ROWLOCK, INDEX(1))
    WHERE l.appended = half.appended AND l.prefix = @prefix AND l.class = c.class AND l.id = c.id ORDER BY stripe) front) free
WHERE lane.appended = free.appended AND lane.prefix = @prefix AND lane.class = free.class AND lane.id = free.id
  AND lane.stripe = free.stripe;
{{end}}

{{define "into lane" -}}
INSERT INTO $schema.lane (appended, prefix, class, id, queue, kind, [key], rank, jobs, head_at, head_job, wake)
SELECT 0, @prefix, c.class, c.id, c.queue, c.kind, c.[key], c.rank, c.added + merged.jobs,
{{- end}}
{{define "merged rows" -}}
CROSS APPLY (SELECT COALESCE(SUM(jobs), 0) AS jobs, MIN(head_at) AS head_at FROM @merged WHERE lane = c.id) merged
{{- end}}

{{/* A lane's rows always add up to its length. So it keeps a row even if all its places are passed over here. */}}
{{define "insert lanes"}}
{{template "into lane"}} COALESCE(head.at, @now), head.job, c.wake
FROM {{rows "@plain_lanes" "class tinyint, id lane, queue key, kind key, [key] key, rank int, added bigint, wake time"}} c
{{template "merged rows"}}
OUTER APPLY (SELECT TOP (1) at, job FROM $schema.place {{committed}} WHERE lane = c.id ORDER BY at, job) head
WHERE c.added + merged.jobs <> 0 OR head.at IS NOT NULL;
{{end}}

{{/* These lanes wake at their heads, so no place may be passed over: the transaction that is deleting it may roll back.
     Without snapshot reads such a place cannot be read either. The lanes then keep the least head that they had, and
     if that is due they are looked at again shortly. */}}
{{define "insert timed lanes"}}
SET XACT_ABORT OFF;
BEGIN TRY
  {{template "into lane"}} COALESCE(head.at, @now), head.job, COALESCE(head.at, @now)
  FROM {{rows "@timed_lanes" "class tinyint, id lane, queue key, kind key, [key] key, rank int, added bigint"}} c
  {{template "merged rows"}}
  OUTER APPLY (SELECT TOP (1) at, job FROM $schema.place WITH (NOWAIT) WHERE lane = c.id ORDER BY at, job) head
  WHERE c.added + merged.jobs <> 0 OR head.at IS NOT NULL;
END TRY
BEGIN CATCH
  SET XACT_ABORT ON;
  IF ERROR_NUMBER() <> $lockTimeout OR XACT_STATE() <> 1 THROW;
  {{template "into lane"}} head.at, NULL, CASE WHEN head.at > @now THEN head.at ELSE @now + $shortly END
  FROM {{rows "@timed_lanes" `class tinyint, id lane, queue key, kind key, [key] key, rank int, added bigint,
    from_at bigint, joined_at time`}} c
  {{template "merged rows"}}
  CROSS APPLY (SELECT MIN(at) AS at FROM (VALUES (merged.head_at), (c.from_at), (c.joined_at)) heads (at)) head;
END CATCH;
SET XACT_ABORT ON;
{{end}}

{{define "summed amounts" -}}
(SELECT measure, item, queue, kind, SUM(amount) AS amount FROM @amounts GROUP BY measure, item, queue, kind)
{{- end}}
{{define "same counter" -}}
appended = 0 AND prefix = @prefix AND measure = a.measure AND item = a.item AND queue = a.queue AND kind = a.kind
{{- end}}

{{/* Each amount goes to a row of its counter that is free, or else to a new one. It stays in that row, so a read
     without a snapshot counts it once. What callers' transactions have appended is taken along. */}}
{{define "add tallies"}}
DECLARE @amounts TABLE (measure $name, item bigint, queue $name, kind $name, amount bigint);
DELETE $schema.tally OUTPUT deleted.measure, deleted.item, deleted.queue, deleted.kind, deleted.amount INTO @amounts
FROM $schema.tally WITH (FORCESEEK), (
  SELECT TOP ($mostMerged) * FROM $schema.tally t WITH (UPDLOCK, READPAST, ROWLOCK) WHERE t.appended = 1 AND t.prefix = @prefix) free
WHERE tally.appended = 1 AND tally.prefix = @prefix AND tally.measure = free.measure AND tally.item = free.item
  AND tally.queue = free.queue AND tally.kind = free.kind AND tally.stripe = free.stripe;
INSERT INTO @amounts SELECT c.* FROM {{rows "@tallies" "measure key, item minute, queue key, kind key, amount bigint"}} c;
UPDATE t SET amount = t.amount + a.amount, written = @written
FROM {{template "summed amounts"}} a
CROSS APPLY (
  SELECT TOP (1) stripe FROM $schema.tally WITH (UPDLOCK, READPAST, ROWLOCK)
  WHERE {{template "same counter"}} ORDER BY stripe) free
JOIN $schema.tally t WITH (FORCESEEK) ON t.appended = 0 AND t.prefix = @prefix
  AND t.measure = a.measure AND t.item = a.item AND t.queue = a.queue AND t.kind = a.kind AND t.stripe = free.stripe;
INSERT INTO $schema.tally (appended, prefix, written, measure, item, queue, kind, amount)
SELECT 0, @prefix, @written, a.* FROM {{template "summed amounts"}} a
OUTER APPLY (
  SELECT TOP (1) stripe FROM $schema.tally WITH (READCOMMITTEDLOCK, READPAST)
  WHERE {{template "same counter"}} AND written = @written) done
WHERE done.stripe IS NULL;
{{end}}

{{define "drop tallies"}}
DELETE t FROM {{rows "@drops" "measure key, low bigint, high bigint"}} c
CROSS JOIN (VALUES (CAST(0 AS tinyint)), (CAST(1 AS tinyint))) half (appended)
JOIN $schema.tally t WITH (UPDLOCK, READPAST, ROWLOCK)
  ON t.appended = half.appended AND t.prefix = @prefix AND t.measure = c.measure AND t.item >= c.low AND t.item <= c.high;
{{end}}
