{{define "maintain"}}
{{template "own"}}
DECLARE @more int = 0, @expired int = 0, @purging int = CASE WHEN EXISTS (SELECT 1 FROM $schema.purge $peek WHERE prefix = @prefix AND next_at > @now) THEN 0 ELSE 1 END;
IF EXISTS (SELECT 1 FROM $schema.tally $peek WHERE prefix = @prefix AND happened > 0)
BEGIN
  {{template "fold"}}
END;
IF @purging = 1 OR {{template "nextDeadline"}} < @now
BEGIN
  {{template "declareMoved"}}
  {{template "declareGates"}}
  BEGIN TRANSACTION;
  {{template "promote"}}
  {{template "settleGates"}}
  {{tryLock "purge" "Exclusive"}}
  IF @purging = 1 AND @locked >= 0
  BEGIN
    {{template "purge"}}
  END;
  {{template "account" false}}
  COMMIT;
END;

SELECT @now, @more, @expired, (SELECT MIN(due) FROM (
  SELECT MIN(expires) AS due FROM $schema.worker $peek WHERE prefix = @prefix AND expires > @now
  UNION ALL SELECT MIN(next_at) FROM $schema.schedule WHERE prefix = @prefix AND next_at > @now
  UNION ALL SELECT {{template "nextDeadline"}} + 1000) times WHERE due IS NOT NULL);
SELECT TOP (100) {{template "scheduleColumns"}} FROM $schema.schedule WHERE prefix = @prefix AND next_at <= @now ORDER BY next_at;
SELECT w.id, w.exchange, w.crowded, held.* FROM $schema.worker w $peek
OUTER APPLY (SELECT {{template "claimColumns"}} FROM $schema.job $held WHERE state = 4 AND worker = w.id) held
WHERE w.prefix = @prefix AND w.expires <= @now ORDER BY w.id;
{{end}}

{{define "fold"}}
DECLARE @folded TABLE (queue $name, kind $name, n bigint, {{range counts}}{{.}} bigint, {{end}}happened bigint, starts int, waits float, successes int, retries int, failures int);
BEGIN TRANSACTION;
{{tryLock "tally" "Exclusive" "100"}}
IF @locked >= 0
BEGIN
  INSERT INTO @folded (queue, kind, n, {{range counts}}{{.}}, {{end}}happened, starts, waits, successes, retries, failures)
  SELECT t.queue, t.kind, t.n, {{range counts}}t.{{.}}, {{end}}t.happened, t.starts, t.waits, t.successes, t.retries, t.failures
  FROM (SELECT DISTINCT queue, kind FROM $schema.tally $peek WHERE prefix = @prefix AND happened > 0) changed
  JOIN $schema.tally t $peek ON t.prefix = @prefix AND t.queue = changed.queue AND t.kind = changed.kind;
  DELETE t FROM @folded f JOIN $schema.tally t $seek ON t.prefix = @prefix AND t.queue = f.queue AND t.kind = f.kind AND t.n = f.n;
  INSERT INTO $schema.tally (prefix, queue, kind, {{range counts}}{{.}}, {{end}}happened, starts, waits, successes, retries, failures)
  SELECT @prefix, queue, kind, {{range counts}}SUM({{.}}), {{end}}0, 0, 0, 0, 0, 0 FROM @folded GROUP BY queue, kind;

  DELETE FROM @folded WHERE starts + successes + retries + failures = 0;
  UPDATE @folded SET happened = happened - happened % 60000000;
  INSERT INTO $schema.history (prefix, happened, starts, waits, successes, retries, failures) SELECT DISTINCT @prefix, f.happened, 0, 0, 0, 0, 0 FROM @folded f
  WHERE NOT EXISTS (SELECT 1 FROM $schema.history h WHERE h.prefix = @prefix AND h.happened = f.happened);
  UPDATE h SET starts = h.starts + f.starts, waits = h.waits + f.waits, successes = h.successes + f.successes, retries = h.retries + f.retries, failures = h.failures + f.failures
  FROM (SELECT happened, {{template "historySums"}} FROM @folded GROUP BY happened) f JOIN $schema.history h ON h.prefix = @prefix AND h.happened = f.happened;
END;
COMMIT;
{{end}}

{{define "historySums"}}SUM(starts) AS starts, SUM(waits) AS waits, SUM(successes) AS successes, SUM(retries) AS retries, SUM(failures) AS failures{{end}}

{{define "purge"}}
DECLARE @keep TABLE (state tinyint, span bigint);
DECLARE @gone TABLE (id $id PRIMARY KEY);
INSERT INTO @keep (state, span) SELECT d.state, COALESCE(s.per, d.span)
FROM OPENJSON(@retention) WITH ({{columns "state tinyint" "name varchar(160)" "span bigint"}}) d
LEFT JOIN $schema.setting s ON s.prefix = @prefix AND s.type = 6 AND s.name = d.name COLLATE $binary;
INSERT INTO @gone (id) SELECT TOP (1000) old.id
FROM (SELECT DISTINCT queue, kind FROM $schema.tally $peek WHERE prefix = @prefix) s CROSS JOIN @keep k
CROSS APPLY (SELECT TOP (1000) j.id FROM $schema.job j {{takeBy "job_state"}}
  WHERE j.queue = s.queue AND j.kind = s.kind AND j.state = k.state AND j.since < @now - k.span AND j.attempt >= 0 ORDER BY j.since) old;
IF @@ROWCOUNT = 1000 SET @more = 1;

IF EXISTS (SELECT 1 FROM @gone)
BEGIN
  -- Only a job that is still past its time once it is locked may go.
  SET @stamp += 1;
  UPDATE j SET stamp = @stamp FROM @gone x JOIN $schema.job j $byID ON j.id = x.id JOIN @keep k ON k.state = j.state WHERE j.since < @now - k.span;
  DELETE x FROM @gone x WHERE NOT EXISTS (SELECT 1 FROM $schema.job j $byID WHERE j.id = x.id AND j.stamp = @stamp);
  {{template "remove"}}
  IF EXISTS (SELECT 1 FROM @news) SET @more = 1;
  {{template "settleGates"}}
END;
DELETE TOP (1000) FROM $schema.rate_use WHERE prefix = @prefix AND expires <= @now;
IF @@ROWCOUNT = 1000 SET @more = 1;
IF @more = 0
BEGIN
  DELETE FROM $schema.history WHERE prefix = @prefix AND happened < @now - {{historyKept}};
  DELETE FROM $schema.purge WHERE prefix = @prefix;
  INSERT INTO $schema.purge (prefix, next_at)
  SELECT @prefix, @now + CASE WHEN MIN(span) < 100000000 THEN 1000000 WHEN MIN(span) > 6000000000 THEN 60000000 ELSE MIN(span) / 100 END FROM @keep;
END;
{{end}}
