{{/* The argument is the action's name. Verdicts: 0 done, 1 not found, 2 wrong state, 3 its key is held. */}}
{{define "control"}}
{{template "own"}}
{{template "declareMoved"}}
{{template "declareGates"}}
DECLARE @target TABLE (id $id PRIMARY KEY, since bigint NULL, verdict tinyint NULL);
INSERT INTO @target (id, since) SELECT id, since FROM OPENJSON(@targets) WITH ({{columns "id char(36)" "since bigint"}});
BEGIN TRANSACTION;
{{lock "lanes" "Shared"}}
UPDATE j SET stamp = @stamp FROM @target t JOIN $schema.job j $byID ON j.id = t.id WHERE j.prefix = @prefix;
UPDATE @target SET verdict = 1;
UPDATE t SET verdict = CASE WHEN POWER(2, j.state) & @states = 0 OR t.since <> j.since THEN 2 END
FROM @target t JOIN $schema.job j $byID ON j.id = t.id WHERE j.prefix = @prefix;
{{$open := "FROM @target t JOIN $schema.job j $byID ON j.id = t.id WHERE t.verdict IS NULL"}}

{{if eq . "retry"}}
-- A job whose gate is shut gets another look after its parents have been retried.
WHILE 1 = 1
BEGIN
  DELETE FROM @todo;
  INSERT INTO @todo (id, was, state, since, unique_hash)
  SELECT j.id, j.state, CASE g.opened WHEN 0 THEN 1 ELSE 3 END, @now, j.unique_hash
  FROM @target t JOIN $schema.job j $byID ON j.id = t.id LEFT JOIN $schema.gate g $seek ON g.job = t.id
  WHERE t.verdict IS NULL AND (g.job IS NULL OR g.opened = 1 OR NOT {{template "shut"}});
  IF @@ROWCOUNT = 0 BREAK;
  UPDATE j SET crashes = 0, suspect = 0 FROM @todo t JOIN $schema.job j $byID ON j.id = t.id;
  {{template "move" 5000}}
  UPDATE j SET attempt = 0, deadline = NULL, fraction = NULL, message = NULL FROM @todo t JOIN $schema.job j $byID ON j.id = t.id WHERE t.state < 4;
  DELETE r FROM @todo t JOIN $schema.job_result r $seek ON r.job = t.id WHERE t.state < 4;
  UPDATE t SET verdict = CASE WHEN x.state < 4 THEN 0 ELSE 3 END FROM @target t JOIN @todo x ON x.id = t.id;
  INSERT INTO @news (child, cond, state, sign) SELECT id, 3, 5, 0 FROM @todo WHERE state = 1;
  {{template "settleGates"}}
  UPDATE t SET verdict = 0 {{$open}} AND j.state < 5;
END;
UPDATE @target SET verdict = 2 WHERE verdict IS NULL;

{{else}}
INSERT INTO @todo (id, was, state, since) SELECT j.id, j.state, {{if eq . "run now"}}3{{else}}7{{end}}, @now {{$open}} AND j.state < 5;
INSERT INTO $schema.revoked (worker, job, token, queue, kind, key_hash, told) SELECT j.worker, j.id, j.started, j.queue, j.kind, j.key_hash, 0 {{$open}} AND j.state = 4;
{{template "move" 0}}
{{template "settleGates"}}
{{if eq . "delete"}}
DECLARE @gone TABLE (id $id PRIMARY KEY);
INSERT INTO @gone (id) SELECT id FROM @target WHERE verdict IS NULL;
{{template "remove"}}
{{template "settleGates"}}
{{end}}
{{end}}

{{template "account" false}}
COMMIT;
SELECT t.id, COALESCE(t.verdict, 0), h.id, h.state FROM @target t
LEFT JOIN $schema.job j $byID ON j.id = t.id AND t.verdict = 3
LEFT JOIN $schema.unique_key u $seek ON u.unique_hash = j.unique_hash LEFT JOIN $schema.job h $byID ON h.id = u.job;
{{end}}

{{define "configure"}}
{{template "own"}}
DECLARE @name varchar(160) = @name_text;
BEGIN TRANSACTION;
{{lock "limits" "Exclusive"}}
DELETE FROM $schema.setting WHERE prefix = @prefix AND type = @type AND name = @name;
IF @concurrency + @rate + @per > 0
  INSERT INTO $schema.setting (prefix, type, name, label, concurrency, rate, per) VALUES (@prefix, @type, @name, @label, @concurrency, @rate, @per);
IF @type IN (4, 5) UPDATE l SET parked = 0 FROM $schema.lane l $take WHERE l.parked > 0 AND l.prefix = @prefix;
IF @type = 6 DELETE FROM $schema.purge WHERE prefix = @prefix;
COMMIT;
{{end}}
