{{/* For each row s of settings (with type, name, concurrency, rate and per), works out room.jobs: how many more
     may start; and room.opens: when a spent rate has room again. The argument adds this batch's own claims. */}}
{{define "room"}}
OUTER APPLY (SELECT SUM(t.handlers) AS handlers FROM $schema.tally t $peek
  WHERE s.concurrency > 0 AND t.prefix = @prefix AND (s.type = 2 AND t.queue = s.name OR s.type = 3 AND t.kind = s.name)) tallied
OUTER APPLY (SELECT u.handlers FROM $schema.key_use u WHERE s.type = 5 AND u.key_hash = s.name) keyed
OUTER APPLY (SELECT TOP (1) r.happened, r.total FROM $schema.rate_use r {{if not .}}$peek{{end}}
  WHERE r.prefix = @prefix AND r.type = s.type AND r.name = s.name ORDER BY r.happened DESC, r.total DESC) newest
OUTER APPLY (SELECT TOP (1) r.happened, r.total - r.jobs AS total FROM $schema.rate_use r {{if not .}}$peek{{end}}
  WHERE r.prefix = @prefix AND r.type = s.type AND r.name = s.name AND r.happened > @now - s.per ORDER BY r.happened, r.total) oldest
CROSS APPLY (SELECT
  CASE WHEN s.concurrency = 0 THEN 2147483647 ELSE s.concurrency - COALESCE(tallied.handlers, keyed.handlers, 0)
    {{if .}}- (SELECT COUNT(*) FROM $schema.job m $held WHERE s.type < 5 AND m.state = 4 AND m.worker = @worker AND m.started = @token
      AND (s.type = 2 AND m.queue = s.name OR s.type = 3 AND m.kind = s.name)){{end}} END AS at_once,
  CASE WHEN s.rate = 0 THEN 2147483647 ELSE s.rate - COALESCE(newest.total - oldest.total, 0) END AS in_window) spare
CROSS APPLY (SELECT CASE WHEN spare.at_once < spare.in_window THEN spare.at_once ELSE spare.in_window END AS jobs,
  CASE WHEN spare.in_window <= 0 THEN oldest.happened + s.per ELSE $never END AS opens) room
{{end}}

{{define "sentKinds"}}SELECT kind COLLATE $binary AS kind FROM OPENJSON(@kinds_sent) WITH ({{columns "kind varchar(160)"}}){{end}}

{{/* The queues that the worker asks for, in order, if they are not paused and have something ready. */}}
{{define "sentQueues"}}
SELECT n, queue, most FROM (SELECT n, queue COLLATE $binary AS queue, most FROM OPENJSON(@queues_sent) WITH ({{columns "n int" "queue varchar(160)" "most int"}})) q
WHERE NOT EXISTS (SELECT 1 FROM $schema.setting s WHERE s.prefix = @prefix AND s.type = 1 AND s.name = q.queue)
  AND (EXISTS (SELECT 1 FROM $schema.job j $peek WHERE j.state = 3 AND j.queue = q.queue)
    OR EXISTS (SELECT 1 FROM $schema.lane l $peek WHERE l.parked = 0 AND l.queue = q.queue))
{{end}}

{{define "pending"}}
{{template "own"}}
SELECT CASE WHEN EXISTS (SELECT 1 FROM $schema.revoked $peek WHERE worker = @worker AND told = 0) THEN 1
  WHEN @slots = 0 THEN 0
  WHEN {{template "nextDue"}} <= @now OR {{template "nextUnparking"}} <= @now THEN 1
  WHEN EXISTS (SELECT 1 FROM ({{template "sentQueues"}}) q CROSS JOIN ({{template "sentKinds"}}) k
    WHERE (EXISTS (SELECT 1 FROM $schema.job j $peek WHERE j.state = 3 AND j.queue = q.queue AND j.kind = k.kind AND j.key_hash = '' AND j.suspect <= @suspects)
        OR EXISTS (SELECT 1 FROM $schema.lane l $peek WHERE l.parked = 0 AND l.queue = q.queue AND l.kind = k.kind AND l.suspect <= @suspects))
      AND NOT EXISTS (SELECT 1 FROM $schema.setting s {{template "room" false}}
        WHERE s.prefix = @prefix AND (s.type = 2 AND s.name = q.queue OR s.type = 3 AND s.name = k.kind) AND room.jobs <= 0)) THEN 1
  ELSE 0 END;
{{end}}

{{define "inLane"}}queue = @queue AND kind = @kind AND key_hash = @key AND suspect = @suspect AND priority = @priority{{end}}

{{/* Each round finds the best lane of the first queue that has one, and takes from it. The test of the deadline
     also makes the seek lock the job's own row, so that it skips a job which another transaction holds. */}}
{{define "claim"}}
DECLARE @pass TABLE (n int PRIMARY KEY, queue $name, most int);
DECLARE @kinds TABLE (kind $name PRIMARY KEY);
DECLARE @left int = @slots, @suspects_left int = @suspects, @rounds int = 0, @limited int = 0, @may_drop int = 0, @n int, @want int, @taken int, @head bigint,
  @parked bigint, @queue varchar(160), @kind varchar(160), @group varchar(160), @suspect tinyint, @priority smallint;

IF {{template "nextUnparking"}} <= @now
BEGIN
  {{lock "limits" "Exclusive"}}
  UPDATE l SET parked = 0 FROM $schema.lane l $take WHERE l.parked > 0 AND l.prefix = @prefix AND l.parked <= @now;
END;
INSERT INTO @pass (n, queue, most) {{template "sentQueues"}};
INSERT INTO @kinds (kind) {{template "sentKinds"}};
IF EXISTS (SELECT 1 FROM @pass p WHERE EXISTS (SELECT 1 FROM $schema.lane l $peek WHERE l.parked = 0 AND l.queue = p.queue)
  OR EXISTS (SELECT 1 FROM $schema.setting s WHERE s.prefix = @prefix AND (s.type = 2 AND s.name = p.queue OR s.type = 3 AND s.name IN (SELECT kind FROM @kinds))))
BEGIN
  -- Under snapshot reads, two nodes could both pass a limit. So a limit is checked and spent under one lock.
  {{lock "limits" "Exclusive"}}
  {{lock "tally" "Shared"}}
  -- A lane that looks empty may not be, while a transaction that could yet roll back is taking jobs out of it.
  {{tryLock "lanes" "Exclusive"}}
  SELECT @limited = 1, @may_drop = CASE WHEN @locked >= 0 THEN 1 ELSE 0 END, @now = $now;
  DECLARE @budget TABLE (type tinyint, name $name, rate int, per bigint, jobs bigint, opens bigint, happened bigint, total bigint);
END;
IF @token < @now SET @token = @now;

WHILE @left > 0 AND @more < 2
BEGIN
  SELECT @queue = NULL, @kind = NULL, @taken = 0, @parked = 0;
  SELECT TOP (1) @n = n, @queue = queue, @want = CASE WHEN most < @left THEN most ELSE @left END FROM @pass WHERE most > 0 ORDER BY n;
  IF @queue IS NULL BREAK;
  SELECT TOP (1) @kind = k.kind, @suspect = s.suspect, @key = h.key_hash, @group = h.key_group, @priority = h.priority
  FROM @kinds k CROSS JOIN (SELECT 0 AS suspect UNION ALL SELECT 1 WHERE @suspects_left = 1) s
  CROSS APPLY (
    SELECT key_hash, key_group, priority, head FROM (SELECT TOP (1) j.key_hash, j.key_group, j.priority, j.since AS head FROM $schema.job j {{takeBy "job_ready"}}
      WHERE j.state = 3 AND j.queue = @queue AND j.kind = k.kind AND j.key_hash = '' AND j.suspect = s.suspect AND (j.deadline IS NULL OR j.deadline >= @now)
      ORDER BY j.priority DESC, j.since) plain
    UNION ALL
    SELECT key_hash, key_group, priority, head FROM (SELECT TOP (1) l.key_hash, l.key_group, l.priority, l.head FROM $schema.lane l $peek
      WHERE @limited = 1 AND l.parked = 0 AND l.queue = @queue AND l.kind = k.kind AND l.suspect = s.suspect
      ORDER BY l.priority DESC, l.head) keyed) h
  ORDER BY h.priority DESC, h.head;
  IF @kind IS NULL
  BEGIN
    DELETE FROM @pass WHERE queue = @queue;
    CONTINUE;
  END;
  IF @suspect = 1 SET @want = 1;

  IF @limited = 1
  BEGIN
    DELETE FROM @budget;
    INSERT INTO @budget (type, name, rate, per, jobs, opens, happened, total)
    SELECT s.type, s.name, s.rate, s.per, room.jobs, room.opens, CASE WHEN newest.happened > @now THEN newest.happened ELSE @now END, COALESCE(newest.total, 0)
    FROM (SELECT type, name, concurrency, rate, per FROM $schema.setting WHERE prefix = @prefix AND (type = 2 AND name = @queue OR type = 3 AND name = @kind)
      UNION ALL SELECT 5, @key COLLATE $binary, concurrency, rate, per FROM (SELECT TOP (1) concurrency, rate, per FROM $schema.setting
        WHERE prefix = @prefix AND (type = 5 AND name = @key OR type = 4 AND name = @group) ORDER BY type DESC) of_key) s
    {{template "room" true}};
    SET @want = (SELECT MIN(jobs) FROM (SELECT jobs FROM @budget UNION ALL SELECT @want) bounds);
    IF @want <= 0
    BEGIN
      DELETE FROM @pass WHERE queue IN (SELECT name FROM @budget WHERE type = 2 AND jobs <= 0);
      DELETE FROM @kinds WHERE kind IN (SELECT name FROM @budget WHERE type = 3 AND jobs <= 0);
      SET @next = (SELECT MIN(opens) FROM (SELECT opens FROM @budget UNION ALL SELECT @next) times);
      SET @parked = COALESCE((SELECT opens FROM @budget WHERE type = 5 AND jobs <= 0), 0);
    END;
  END;

  IF @want > 0
  BEGIN
    -- The sums keep the last checks from leading the plan, which would then walk the whole backlog.
    UPDATE j SET state = 4, attempt = j.attempt + 1, worker = @worker, started = @token, deadline = NULL,
      waited = CASE WHEN j.since < @now THEN @now - j.since ELSE 0 END, since = @now, moved = @now
    FROM (SELECT TOP (@want) id FROM $schema.job {{takeBy "job_ready"}}
      WHERE state = 3 AND {{template "inLane"}} AND (deadline IS NULL OR deadline >= @now) ORDER BY since, id) c
    JOIN $schema.job j $byID ON j.id = c.id WHERE j.state + 0 = 3 AND j.queue + '' = @queue AND j.key_hash = @key;
    SET @taken = @@ROWCOUNT;
    SELECT @left = @left - @taken, @suspects_left = CASE WHEN @suspect = 1 AND @taken > 0 THEN 0 ELSE @suspects_left END;
    UPDATE @pass SET most = most - @taken WHERE n = @n;
    IF @taken = 0 SET @parked = @now + 250000;
    IF @limited = 1 AND @taken > 0
      INSERT INTO $schema.rate_use (prefix, type, name, happened, total, jobs, expires)
      SELECT @prefix, type, name, happened, total + @taken, @taken, happened + per FROM @budget WHERE rate > 0;
  END;

  IF @key <> ''
  BEGIN
    IF @taken > 0
    BEGIN
      UPDATE $schema.key_use SET handlers = handlers + @taken WHERE key_hash = @key;
      IF @@ROWCOUNT = 0 INSERT INTO $schema.key_use (key_hash, handlers) VALUES (@key, @taken);
    END;
    -- The lane's rows go first: any job that one of them stood for is then sure to be seen.
    DELETE l FROM $schema.lane l $take WHERE {{template "inLane"}};
    SET @head = (SELECT TOP (1) since FROM $schema.job $peek WHERE state = 3 AND {{template "inLane"}} ORDER BY since);
    IF @head IS NOT NULL OR @may_drop = 0
      INSERT INTO $schema.lane (key_hash, queue, kind, suspect, priority, prefix, key_group, head, parked)
      VALUES (@key, @queue, @kind, @suspect, @priority, @prefix, @group, COALESCE(@head, @now), CASE WHEN @head IS NULL THEN @now + 1000000 ELSE @parked END);
  END;
  IF @taken = 0 SET @rounds += 1;
  IF @rounds >= 200 SET @more = 2;
END;

IF @left < @slots
BEGIN
  INSERT INTO @moved (queue, kind, state, was, handlers, waited)
  SELECT queue, kind, 4, 3, 1, waited FROM $schema.job $held WHERE state = 4 AND worker = @worker AND started = @token;
  {{template "count"}}
END;
SET @next = (SELECT MIN(due) FROM (SELECT @next AS due UNION ALL SELECT {{template "nextDue"}} UNION ALL SELECT {{template "nextUnparking"}}) times WHERE due IS NOT NULL);
{{end}}
