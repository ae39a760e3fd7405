{{/* The argument has InTx, Unique and Links. The first result set lists the groups that were refused,
     in which case nothing is stored; the second lists the duplicates. */}}
{{define "insert"}}
{{if .InTx}}
{{template "variables"}}
{{template "declareInsert" .}}
SAVE TRANSACTION jobmill;
BEGIN TRY
  {{template "insertJobs" .}}
  {{if .Special}}IF EXISTS (SELECT 1 FROM @refused) ROLLBACK TRANSACTION jobmill;{{end}}
END TRY
BEGIN CATCH
  IF XACT_STATE() = 1 ROLLBACK TRANSACTION jobmill;
  THROW;
END CATCH;
{{else}}
{{template "own"}}
{{template "declareInsert" .}}
BEGIN TRANSACTION;
{{template "insertJobs" .}}
{{if .Special}}IF EXISTS (SELECT 1 FROM @refused) ROLLBACK; ELSE {{end}}COMMIT;
{{end}}
{{if .Special}}
SELECT call, reason, id, state FROM @refused;
SELECT n, holder, fate FROM @new WHERE fate IN (2, 3);
{{end}}
{{end}}

{{define "declareInsert"}}
{{template "declareMoved"}}
{{if .Special}}
{{template "declareGates"}}
-- Fates: 0 add, 1 stored already, 2 duplicate, 3 replace the holder, 4 add behind the holder, 5 reject.
DECLARE @new TABLE (n int PRIMARY KEY, call int, wave int, id $id UNIQUE, queue $name, kind $name, priority smallint, max_attempts int,
  due bigint, deadline bigint NULL, key_hash $hash, key_group $name, limit_key $text NULL, meta $text NULL, payload $text,
  unique_hash $name NULL, unique_key $text NULL, policy tinyint, replaces tinyint, gated tinyint, follows tinyint,
  fate tinyint DEFAULT 0, holder $id NULL, holder_state tinyint NULL);
-- Reasons: 1 the key is locked, 2 duplicate, 3 missing, 4 closed batch, 5 cycle.
DECLARE @refused TABLE (call int, reason tinyint, id $id NULL, state tinyint NULL);
DECLARE @links TABLE (call int, parent $id, child $id, cond tinyint, named $id);
DECLARE @below TABLE (batch $id, job $id, depth int, PRIMARY KEY (batch, job));
DECLARE @wave int = 0, @depth int = 0;
{{end}}
{{end}}

{{define "sentJobs"}}
SELECT n, call, wave, id, queue, kind, priority, max_attempts, COALESCE(due_at, @now + due_in) AS due, COALESCE(deadline_at, @now + deadline_in) AS deadline,
  key_hash, key_group, limit_key, $whole(meta) AS meta, $whole(payload) AS payload, unique_hash, unique_key, policy, replaces, gated, follows
FROM OPENJSON(@jobs) WITH ({{columns "id char(36)" "queue varchar(160)" "kind varchar(160)" "priority smallint" "max_attempts int" "payload nvarchar(4000)"
  "due_at bigint" "due_in bigint" "deadline_at bigint" "deadline_in bigint" "key_hash varchar(32)" "key_group varchar(160)" "limit_key nvarchar(4000)" "meta nvarchar(4000)"
  "n int" "call int" "wave int" "unique_hash varchar(160)" "unique_key nvarchar(4000)" "policy tinyint" "replaces tinyint" "gated tinyint" "follows tinyint"}})
{{end}}

{{define "insertRows"}}
INSERT INTO $schema.job (id, prefix, queue, kind, state, since, priority, max_attempts, created, deadline, key_hash, key_group, unique_hash, limit_key, unique_key, meta, payload)
OUTPUT {{template "movedColumns" "inserted"}}, inserted.state, 0, 0 INTO {{template "intoMoved"}})
SELECT id, @prefix, queue, kind, CASE WHEN gated = 1 THEN 1 WHEN due > @now THEN 2 ELSE 3 END, CASE WHEN due > @now AND COALESCE(gated, 0) = 0 THEN due ELSE @now END,
  priority, max_attempts, @now, deadline, key_hash, key_group, unique_hash, limit_key, unique_key, meta, payload
{{end}}

{{define "insertJobs"}}
{{if not .Special}}
{{template "insertRows"}} FROM ({{template "sentJobs"}}) n WHERE NOT EXISTS (SELECT 1 FROM $schema.job j $latest WHERE j.id = n.id COLLATE $binary);
{{template "account" false}}
{{else}}
INSERT INTO @new (n, call, wave, id, queue, kind, priority, max_attempts, due, deadline, key_hash, key_group, limit_key, meta, payload,
  unique_hash, unique_key, policy, replaces, gated, follows) {{template "sentJobs"}};
{{if .Unique}}
-- A shared transaction must not wait for a key, or it would hold up the other callers in it.
INSERT INTO @keys (unique_hash) SELECT DISTINCT unique_hash FROM @new WHERE unique_hash IS NOT NULL;
{{if .InTx}}{{template "lockKeys" 30000}}{{else}}{{template "lockKeys" 0}}{{end}}
INSERT INTO @refused (call, reason) SELECT DISTINCT n.call, 1 FROM @new n JOIN @keys k ON k.unique_hash = n.unique_hash WHERE k.locked = 0;
{{end}}
IF NOT EXISTS (SELECT 1 FROM @refused)
  UPDATE n SET fate = 1 FROM @new n JOIN $schema.job j $latest ON j.id = n.id;

-- Within a wave no key is there twice.
WHILE EXISTS (SELECT 1 FROM @new WHERE wave >= @wave) AND NOT EXISTS (SELECT 1 FROM @refused)
BEGIN
  {{if .Unique}}{{template "judgeDuplicates"}}{{end}}
  {{template "insertRows"}} FROM @new WHERE wave = @wave AND fate IN (0, 4);
  INSERT INTO $schema.gate (job, due, follows) SELECT id, due, follows FROM @new WHERE wave = @wave AND fate IN (0, 4) AND gated = 1;
  {{if .Unique}}{{template "takeKeys" "SELECT unique_hash, id FROM @new WHERE wave = @wave AND fate IN (0, 4) AND unique_hash IS NOT NULL"}}{{end}}
  SET @wave += 1;
END;
IF NOT EXISTS (SELECT 1 FROM @refused) AND (@links_sent <> N'[]' OR EXISTS (SELECT 1 FROM @new WHERE gated = 1))
BEGIN
  {{template "link"}}
END;
IF NOT EXISTS (SELECT 1 FROM @refused)
BEGIN
  {{template "settleGates"}}
  {{template "account" false}}
END;
{{end}}
{{end}}

{{define "judgeDuplicates"}}
IF EXISTS (SELECT 1 FROM @new WHERE wave = @wave AND replaces = 1)
BEGIN
  {{lock "lanes" "Shared"}}
  -- This lock keeps a claim from starting the holder after it has been judged.
  UPDATE j SET stamp = @stamp FROM @new n JOIN $schema.unique_key u $latest ON u.unique_hash = n.unique_hash JOIN $schema.job j $byID ON j.id = u.job
  WHERE n.wave = @wave AND n.fate = 0 AND n.replaces = 1;
END;
UPDATE n SET holder = j.id, holder_state = j.state, gated = CASE WHEN j.state < 5 AND n.replaces = 1 THEN 1 ELSE n.gated END,
  fate = CASE WHEN j.state < 5 THEN CASE WHEN n.replaces = 0 THEN 2 WHEN j.started IS NULL THEN 3 ELSE 4 END
    WHEN n.policy = 3 THEN 2 WHEN n.policy = 2 OR n.policy = 1 AND j.state = 6 THEN 5 ELSE 0 END
FROM @new n JOIN $schema.unique_key u $latest ON u.unique_hash = n.unique_hash JOIN $schema.job j $latest ON j.id = u.job
WHERE n.wave = @wave AND n.fate = 0;
INSERT INTO @refused (call, reason, id, state) SELECT call, 2, holder, holder_state FROM @new WHERE wave = @wave AND fate = 5;

IF EXISTS (SELECT 1 FROM @new WHERE wave = @wave AND fate = 3)
BEGIN
  INSERT INTO {{template "intoMoved"}}) SELECT {{template "movedColumns" "j"}}, 0, 0, j.state
  FROM @new n JOIN $schema.job j $byID ON j.id = n.holder WHERE n.wave = @wave AND n.fate = 3;
  UPDATE j SET moved = @now, queue = n.queue, priority = n.priority, max_attempts = n.max_attempts, deadline = n.deadline,
    key_hash = n.key_hash, key_group = n.key_group, limit_key = n.limit_key, meta = n.meta, payload = n.payload,
    state = CASE WHEN j.state = 1 THEN 1 WHEN n.due > @now THEN 2 ELSE 3 END,
    since = CASE WHEN j.state = 1 THEN j.since WHEN n.due > @now THEN n.due WHEN j.state = 3 THEN j.since ELSE @now END
  FROM @new n JOIN $schema.job j $byID ON j.id = n.holder WHERE n.wave = @wave AND n.fate = 3;
  UPDATE g SET due = n.due FROM @new n JOIN $schema.gate g $seek ON g.job = n.holder WHERE n.wave = @wave AND n.fate = 3;
  INSERT INTO {{template "intoMoved"}}) SELECT {{template "movedColumns" "j"}}, j.state, 0, 0
  FROM @new n JOIN $schema.job j $byID ON j.id = n.holder WHERE n.wave = @wave AND n.fate = 3;
END;
{{end}}

{{define "link"}}
DECLARE @sent TABLE (n int, other $id, cond tinyint);
INSERT INTO @sent (n, other, cond) SELECT n, other, cond FROM OPENJSON(@links_sent) WITH ({{columns "n int" "other char(36)" "cond tinyint"}});
INSERT INTO @links (call, parent, child, cond, named)
SELECT n.call, COALESCE(d.holder, s.other), n.id, s.cond, s.other
FROM @sent s JOIN @new n ON n.n = s.n LEFT JOIN @new d ON d.id = s.other AND d.fate IN (2, 3) WHERE s.cond < 4 AND n.fate = 0
UNION ALL SELECT call, holder, id, 3, holder FROM @new WHERE fate = 4
UNION ALL SELECT n.call, CASE WHEN n.fate IN (2, 3) THEN n.holder ELSE n.id END, s.other, 4, s.other
FROM @sent s JOIN @new n ON n.n = s.n WHERE s.cond = 4 AND n.fate <> 1;

-- With its row locked, a parent cannot end between the reading of its state and the commit of its link.
UPDATE j SET children = 1 FROM $schema.job j $byID WHERE j.id IN (SELECT parent FROM @links) AND j.prefix = @prefix;
UPDATE g SET follows = g.follows FROM $schema.gate g $seek WHERE g.job IN (SELECT child FROM @links WHERE cond = 4);
DELETE x FROM @links x JOIN $schema.link l $seek ON l.parent = x.parent AND l.child = x.child AND l.cond = x.cond;
INSERT INTO @refused (call, reason, id)
SELECT x.call, 3, x.named FROM @links x
WHERE NOT EXISTS (SELECT 1 FROM $schema.job j $byID WHERE j.id = x.parent AND j.prefix = @prefix)
  OR x.cond = 4 AND NOT EXISTS (SELECT 1 FROM $schema.gate g $seek JOIN $schema.job j $byID ON j.id = g.job WHERE g.job = x.child AND g.follows > 0 AND j.prefix = @prefix);
INSERT INTO @refused (call, reason)
SELECT DISTINCT x.call, 4 FROM @links x JOIN $schema.gate g $seek ON g.job = x.child
WHERE x.cond = 4 AND g.follows > 0 AND g.total = g.succeeded + g.failed + g.cancelled AND NOT EXISTS (SELECT 1 FROM @new n WHERE n.id = x.child AND n.fate = 0);

IF NOT EXISTS (SELECT 1 FROM @refused)
BEGIN
  INSERT INTO $schema.link (parent, child, cond) SELECT DISTINCT parent, child, cond FROM @links;
  INSERT INTO @news (child, cond, state, sign)
  SELECT x.child, x.cond, j.state, 1 FROM (SELECT DISTINCT parent, child, cond FROM @links) x JOIN $schema.job j $byID ON j.id = x.parent
  UNION ALL SELECT id, 3, 5, 0 FROM @new WHERE fate IN (0, 4) AND gated = 1;

  -- Only a job that both waits and joins a batch can close a cycle, so look below each such batch for the batch itself.
  INSERT INTO @below (batch, job, depth)
  SELECT DISTINCT x.child, x.child, 0 FROM @links x WHERE x.cond = 4 AND EXISTS (SELECT 1 FROM $schema.gate g $seek WHERE g.job = x.parent);
  IF EXISTS (SELECT 1 FROM @below b WHERE NOT EXISTS (SELECT 1 FROM @new n WHERE n.id = b.batch))
  BEGIN
    {{lock "cycles" "Exclusive"}}
  END;
  WHILE EXISTS (SELECT 1 FROM @below WHERE depth = @depth)
  BEGIN
    INSERT INTO @refused (call, reason)
    SELECT TOP (1) x.call, 5 FROM @below b JOIN $schema.link l $seek ON l.parent = b.job JOIN @links x ON x.child = b.batch AND x.parent = b.job
    WHERE b.depth = @depth AND l.child = b.batch AND l.ended = 0;
    INSERT INTO @below (batch, job, depth)
    SELECT DISTINCT b.batch, l.child, @depth + 1 FROM @below b JOIN $schema.link l $seek ON l.parent = b.job
    WHERE b.depth = @depth AND l.ended = 0 AND NOT EXISTS (SELECT 1 FROM @below seen WHERE seen.batch = b.batch AND seen.job = l.child);
    SET @depth += 1;
  END;
END;
{{end}}

{{define "saveSchedule"}}
{{template "own"}}
{{template "declareInsert" .}}
DECLARE @name varchar(160) = @name_text, @saved int = 0;
BEGIN TRANSACTION;
IF @previous = 0
  INSERT INTO $schema.schedule (prefix, name, version, next_at, data) SELECT @prefix, @name, @version, NULLIF(@next_at, 0), @data
  WHERE NOT EXISTS (SELECT 1 FROM $schema.schedule WHERE prefix = @prefix AND name = @name);
ELSE IF @data = N''
  DELETE FROM $schema.schedule WHERE prefix = @prefix AND name = @name AND version = @previous;
ELSE
  UPDATE $schema.schedule SET version = @version, next_at = NULLIF(@next_at, 0), data = @data WHERE prefix = @prefix AND name = @name AND version = @previous;
SET @saved = @@ROWCOUNT;
IF @saved = 1
BEGIN
  {{template "insertJobs" .}}
END;
{{if .Special}}IF EXISTS (SELECT 1 FROM @refused) ROLLBACK; ELSE {{end}}COMMIT;
SELECT CASE WHEN @saved = 1 OR COALESCE((SELECT version FROM $schema.schedule WHERE prefix = @prefix AND name = @name), CASE WHEN @data = N'' THEN @version END) = @version THEN 1 ELSE 0 END;
{{if .Special}}SELECT call, reason, id, state FROM @refused;{{end}}
{{end}}
