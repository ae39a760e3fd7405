{{define "declareGates"}}
-- News for gates: a parent in this state counts for the child (sign 1) or no longer does (-1). Sign 0 only wakes the gate.
DECLARE @news TABLE (child $id, cond tinyint, state tinyint, sign int, seal tinyint DEFAULT 0);
DECLARE @todo TABLE (id $id PRIMARY KEY, was tinyint, state tinyint, since bigint, unique_hash $name NULL);
DECLARE @keys TABLE (unique_hash $name PRIMARY KEY, locked tinyint DEFAULT 1);
{{end}}

{{define "met"}}({{.}} = 1 AND state = 5 OR {{.}} = 2 AND state IN (6, 8) OR {{.}} = 3 AND state > 4){{end}}

{{/* Whether the job behind gate g cannot run unless a parent is retried. */}}
{{define "shut"}}(g.broken > 0 OR g.total = g.succeeded + g.failed + g.cancelled AND (g.follows = 1 AND g.succeeded < g.total OR g.follows = 2 AND g.failed = 0)){{end}}

{{/* Applies @todo. A finished job comes back only if it can have its unique key; if it cannot, it stays
     finished for good. The argument is how long to wait for a key. */}}
{{define "move"}}
IF EXISTS (SELECT 1 FROM @todo WHERE was > 4 AND state < 4 AND unique_hash IS NOT NULL)
BEGIN
  UPDATE @todo SET unique_hash = NULL WHERE was < 5 OR state > 3;
  DELETE FROM @keys;
  INSERT INTO @keys (unique_hash) SELECT DISTINCT unique_hash FROM @todo WHERE unique_hash IS NOT NULL;
  {{template "lockKeys" .}}
  UPDATE t SET state = CASE t.was WHEN 9 THEN 7 ELSE t.was END, unique_hash = NULL FROM @todo t JOIN @keys k ON k.unique_hash = t.unique_hash
  WHERE k.locked = 0 OR t.id > (SELECT MIN(rival.id) FROM @todo rival WHERE rival.unique_hash = t.unique_hash)
    OR EXISTS (SELECT 1 FROM $schema.unique_key u $latest JOIN $schema.job h $latest ON h.id = u.job WHERE u.unique_hash = t.unique_hash AND h.state < 5);
  {{template "takeKeys" "SELECT unique_hash, id FROM @todo WHERE unique_hash IS NOT NULL"}}
END;
SET @stamp += 1;
UPDATE j SET stamp = @stamp, moved = @now, state = t.state, since = t.since FROM @todo t JOIN $schema.job j $byID ON j.id = t.id WHERE j.state = t.was AND t.state <> t.was;
INSERT INTO {{template "intoMoved"}}) SELECT {{template "movedColumns" "j"}}, j.state, j.children, t.was
FROM @todo t JOIN $schema.job j $byID ON j.id = t.id WHERE j.stamp = @stamp;
{{end}}

{{define "unheard"}}children = 1 AND (was > 4 OR state > 4){{end}}

{{/* Tells gates of their parents' changes, releases, cancels or revives their jobs, and so on down the graph.
     The update of a gate's counters locks it, so of two parents that end at once, the later sees both. */}}
{{define "settleGates"}}
WHILE EXISTS (SELECT 1 FROM @news) OR EXISTS (SELECT 1 FROM @moved WHERE {{template "unheard"}})
BEGIN
  INSERT INTO @news (child, cond, state, sign)
  SELECT l.child, l.cond, CASE s.sign WHEN 1 THEN m.state ELSE m.was END, s.sign
  FROM (SELECT id, was, state FROM @moved WHERE {{template "unheard"}}) m JOIN $schema.link l $seek ON l.parent = m.id
  CROSS JOIN (SELECT 1 AS sign UNION ALL SELECT -1) s WHERE l.ended = 0;
  UPDATE @moved SET children = 0 WHERE children = 1;

  UPDATE g SET pending = g.pending + n.pending, broken = g.broken + n.broken, total = g.total + n.total, sealed = g.sealed | n.seal,
    succeeded = g.succeeded + n.succeeded, failed = g.failed + n.failed, cancelled = g.cancelled + n.cancelled
  FROM (SELECT child, MAX(seal) AS seal,
      SUM(CASE WHEN cond < 4 AND state < 5 THEN sign ELSE 0 END) AS pending,
      SUM(CASE WHEN cond < 4 AND state > 4 AND NOT {{template "met" "cond"}} THEN sign ELSE 0 END) AS broken,
      SUM(CASE WHEN cond = 4 THEN sign ELSE 0 END) AS total,
      SUM(CASE WHEN cond = 4 AND state = 5 THEN sign ELSE 0 END) AS succeeded,
      SUM(CASE WHEN cond = 4 AND state IN (6, 8) THEN sign ELSE 0 END) AS failed,
      SUM(CASE WHEN cond = 4 AND state IN (7, 9) THEN sign ELSE 0 END) AS cancelled
    FROM @news GROUP BY child) n
  JOIN $schema.gate g $seek ON g.job = n.child;

  DELETE FROM @todo;
  INSERT INTO @todo (id, was, state, since, unique_hash)
  SELECT id, was, state, CASE WHEN state = 2 THEN due WHEN was = 9 AND state = 7 THEN since ELSE @now END, unique_hash
  FROM (SELECT j.id, j.state AS was, j.since, j.unique_hash, g.due,
      CASE WHEN {{template "shut"}} THEN CASE g.sealed WHEN 1 THEN 7 ELSE 9 END
        WHEN g.pending > 0 OR g.total > g.succeeded + g.failed + g.cancelled THEN 1
        WHEN g.due > @now THEN 2 ELSE 3 END AS state
    FROM (SELECT DISTINCT child FROM @news) n JOIN $schema.gate g $seek ON g.job = n.child JOIN $schema.job j $byID ON j.id = n.child
    WHERE g.opened = 0 AND j.state IN (1, 9)) verdict
  WHERE state <> was;
  DELETE FROM @news;
  IF EXISTS (SELECT 1 FROM @todo)
  BEGIN
    {{template "move" 0}}
    UPDATE g SET opened = 1 FROM @todo t JOIN $schema.job j $byID ON j.id = t.id JOIN $schema.gate g $seek ON g.job = t.id
    WHERE j.stamp = @stamp AND t.state IN (2, 3);
  END;
END;
{{end}}

{{define "settleGatesIfAny"}}
IF EXISTS (SELECT 1 FROM @moved WHERE {{template "unheard"}})
BEGIN
  {{template "declareGates"}}
  {{template "settleGates"}}
END;
{{end}}

{{/* Deletes the finished jobs in @gone, which this transaction has locked. While a job has children,
     their links keep how it ended, and its result stays for them to read. */}}
{{define "remove"}}
INSERT INTO {{template "intoMoved"}}) SELECT {{template "movedColumns" "j"}}, 0, 0, j.state FROM @gone x JOIN $schema.job j $byID ON j.id = x.id;
INSERT INTO @news (child, cond, state, sign, seal)
SELECT child, cond, state, 0, 1 FROM (
  SELECT l.child, CASE l.cond WHEN 4 THEN g.follows ELSE l.cond END AS cond, j.state
  FROM @gone x JOIN $schema.job j $byID ON j.id = x.id JOIN $schema.link l $seek ON l.parent = x.id JOIN $schema.gate g $seek ON g.job = l.child
  WHERE l.ended = 0) children
WHERE NOT {{template "met" "cond"}};
DELETE l FROM @gone x JOIN $schema.link l $seek ON l.parent = x.id WHERE l.cond = 4;
UPDATE l SET ended = j.state FROM @gone x JOIN $schema.job j $byID ON j.id = x.id JOIN $schema.link l $seek ON l.parent = x.id WHERE l.ended = 0;
DELETE u FROM @gone x JOIN $schema.job j $byID ON j.id = x.id JOIN $schema.unique_key u $seek ON u.unique_hash = j.unique_hash WHERE u.job = x.id;
DELETE e FROM @gone x JOIN $schema.job_error e $seek ON e.job = x.id;
DELETE o FROM @gone x JOIN $schema.job_log o $seek ON o.job = x.id;
DELETE g FROM @gone x JOIN $schema.gate g $seek ON g.job = x.id;
DELETE j FROM @gone x JOIN $schema.job j $byID ON j.id = x.id;

DECLARE @unread TABLE (id $id PRIMARY KEY);
INSERT INTO @unread (id) SELECT id FROM @gone UNION SELECT l.parent FROM @gone x JOIN $schema.link l $seek ON l.child = x.id WHERE l.ended > 0;
DELETE l FROM @gone x JOIN $schema.link l $seek ON l.child = x.id;
DELETE r FROM @unread x JOIN $schema.job_result r $seek ON r.job = x.id
WHERE NOT EXISTS (SELECT 1 FROM $schema.link l $seek WHERE l.parent = x.id) AND NOT EXISTS (SELECT 1 FROM $schema.job j $byID WHERE j.id = x.id);
{{end}}
