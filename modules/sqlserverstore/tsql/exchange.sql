{{/* Each exchange answers with its verdict (1 if accepted), its claims and its revoked leases. */}}
{{define "register"}}
{{template "own"}}
IF NOT EXISTS (SELECT 1 FROM $schema.worker WHERE id = @worker)
BEGIN
  -- If no worker has got through lately, there may have been an outage that this one never saw.
  -- Each of the others then gets one more full lease.
  IF NOT EXISTS (SELECT 1 FROM $schema.worker WHERE prefix = @prefix AND token > @now - lease / 2)
    UPDATE $schema.worker SET expires = @now + lease, pardoned = 1 WHERE prefix = @prefix AND pardoned = 0;
  INSERT INTO $schema.worker (id, prefix, exchange, token, lease, expires, pardoned, crowded, started, profile)
  VALUES (@worker, @prefix, 1, @now, @lease, @now + @lease, 0, @crowded, @now, @profile);
END;
SELECT CASE exchange WHEN 1 THEN 1 ELSE 0 END, 0, 0 FROM $schema.worker WHERE id = @worker;
{{end}}

{{/* The argument has Notes, Outcomes, Claim, Leave and Evict. */}}
{{define "exchange"}}
{{template "own"}}
{{template "declareMoved"}}
DECLARE @accepted int = 0, @more int = 0, @expired int = 0, @next bigint = $never, @token bigint;
-- A short wait and another try keep the lease renewed while someone's open transaction holds a row.
SET LOCK_TIMEOUT 2000; SET @lock_wait = 2000;
{{if .Evict}}
BEGIN TRANSACTION;
{{tryLock "rescue" "Exclusive"}}
IF @locked >= 0
BEGIN
  UPDATE $schema.worker SET exchange = @number WHERE id = @worker AND prefix = @prefix AND exchange = @number - 1 AND expires <= @now;
  SET @accepted = @@ROWCOUNT;
END;
{{else}}
-- A lease that is getting short is renewed by itself first, in case an outcome has to wait for a row.
UPDATE $schema.worker SET expires = @now + @lease WHERE id = @worker AND expires < @now + @lease / 2;
BEGIN TRANSACTION;
UPDATE $schema.worker SET exchange = @number WHERE id = @worker AND prefix = @prefix AND exchange = @number - 1;
SET @accepted = @@ROWCOUNT;
{{end}}
IF @accepted = 1
BEGIN
  SET @now = $now;
  {{if .Notes}}{{template "notes"}}{{end}}
  {{if .Outcomes}}{{template "outcomes"}}{{end}}
  {{if or .Outcomes .Leave}}
  DELETE r OUTPUT deleted.queue, deleted.kind, deleted.key_hash, 0, 0, 0, -1 INTO @moved (queue, kind, key_hash, state, was, children, handlers)
  FROM $schema.revoked r WHERE r.worker = @worker {{if not .Leave}}AND EXISTS (SELECT 1 FROM @outcome o WHERE o.id = r.job AND o.token = r.token){{end}};
  {{end}}
  {{if .Claim}}{{template "promote"}}{{end}}
  IF EXISTS (SELECT 1 FROM @moved)
  BEGIN
    {{template "settleGatesIfAny"}}
    {{template "account" true}}
    DELETE FROM @moved;
  END;
  SET @token = (SELECT token + 1 FROM $schema.worker WHERE id = @worker);
  {{if .Claim}}{{template "claim"}}{{else}}IF @token < @now SET @token = @now;{{end}}
  {{if .Leave}}
  -- A worker that still holds jobs is left expired, so that they are rescued.
  IF EXISTS (SELECT 1 FROM $schema.job $held WHERE state = 4 AND worker = @worker)
    UPDATE $schema.worker SET exchange = @number + 1, expires = @now WHERE id = @worker;
  ELSE
    DELETE FROM $schema.worker WHERE id = @worker;
  {{else}}
  UPDATE $schema.worker SET token = @token, lease = @lease, expires = $now + @lease, pardoned = 0, crowded = @crowded WHERE id = @worker;
  {{end}}
END
{{if not .Leave}}
ELSE
BEGIN
  -- A repeat gets the claims of the first time.
  UPDATE $schema.worker SET expires = $now + @lease WHERE id = @worker AND prefix = @prefix AND exchange = @number;
  SET @accepted = @@ROWCOUNT;
  SET @token = (SELECT token FROM $schema.worker WHERE id = @worker);
END;
UPDATE $schema.revoked SET told = 1 WHERE worker = @worker AND told = 0 AND @accepted = 1
{{end}};
COMMIT;
SELECT @accepted, @more, CASE WHEN @next = $never THEN 0 WHEN @next > @now + 1000 THEN @next - @now ELSE 1000 END;
{{if not .Leave}}
SELECT {{template "claimColumns"}}, priority, waited, meta, payload FROM $schema.job $held WHERE state = 4 AND worker = @worker AND started = @token AND @accepted = 1;
SELECT job, token FROM $schema.revoked WHERE worker = @worker;
{{end}}
{{end}}

{{define "claimColumns"}}id, started, queue, kind, attempt, max_attempts, crashes{{end}}

{{define "notes"}}
DECLARE @note TABLE (id $id, token bigint, fraction float NULL, message $text NULL, saved $text NULL, PRIMARY KEY (id, token));
INSERT INTO @note (id, token, fraction, message, saved) SELECT id, token, fraction, $whole(message), $whole(saved)
FROM OPENJSON(@notes) WITH ({{columns "id char(36)" "token bigint" "fraction float" "message nvarchar(4000)" "saved nvarchar(4000)"}});
SET @stamp += 1;
UPDATE j SET stamp = @stamp, fraction = COALESCE(n.fraction, j.fraction), message = COALESCE(n.message, j.message),
  saved = CASE WHEN j.state = 4 AND n.saved IS NOT NULL THEN n.saved ELSE j.saved END
FROM @note n JOIN $schema.job j $byID ON j.id = n.id WHERE j.worker = @worker AND j.started = n.token;
INSERT INTO $schema.job_log (job, n, attempt, happened, severity, message)
SELECT j.id, l.n + COALESCE((SELECT MAX(o.n) FROM $schema.job_log o $seek WHERE o.job = j.id), 0), l.attempt, l.happened, l.severity, $whole(l.message)
FROM OPENJSON(@lines) WITH ({{columns "id char(36)" "token bigint" "n int" "attempt int" "happened bigint" "severity int" "message nvarchar(4000)"}}) l
JOIN $schema.job j $byID ON j.id = l.id COLLATE $binary WHERE j.stamp = @stamp AND j.started = l.token;
DELETE o FROM (SELECT n.id, (SELECT MAX(newest.n) FROM $schema.job_log newest $seek WHERE newest.job = n.id) AS newest FROM @note n) x
JOIN $schema.job_log o $seek ON o.job = x.id WHERE o.n <= x.newest - {{maxLogLines}};
{{end}}

{{define "outcomes"}}
DECLARE @outcome TABLE (id $id, token bigint, state tinyint, pause bigint, refund int, crashed int, failure bigint NULL,
  message $text NULL, stack $text NULL, result $text NULL, PRIMARY KEY (id, token));
INSERT INTO @outcome (id, token, state, pause, refund, crashed, failure, message, stack, result)
SELECT id, token, state, pause, refund, crashed, failure, $whole(message), $whole(stack), $whole(result)
FROM OPENJSON(@outcomes) WITH ({{columns "id char(36)" "token bigint" "state tinyint" "pause bigint" "refund int" "crashed int" "failure bigint"
  "message nvarchar(4000)" "stack nvarchar(4000)" "result nvarchar(4000)"}});
SET @stamp += 1;
UPDATE j SET stamp = @stamp, moved = @now, state = CASE WHEN o.state = 2 AND o.pause <= 0 THEN 3 ELSE o.state END,
  since = CASE WHEN o.state = 2 THEN @now + o.pause WHEN o.state = 3 AND j.created < @now THEN j.created ELSE @now END,
  attempt = j.attempt - o.refund, crashes = j.crashes + o.crashed, suspect = CASE WHEN j.crashes + o.crashed >= {{suspectCrashes}} THEN 1 ELSE 0 END,
  failure = o.failure, saved = CASE WHEN o.state = 5 THEN NULL ELSE j.saved END
FROM @outcome o JOIN $schema.job j $byID ON j.id = o.id WHERE j.state = 4 AND j.worker = @worker AND j.started = o.token;
{{$settled := "FROM @outcome o JOIN $schema.job j $byID ON j.id = o.id WHERE j.stamp = @stamp AND j.started = o.token"}}
INSERT INTO {{template "intoMoved"}}, handlers, retried)
SELECT {{template "movedColumns" "j"}}, j.state, j.children, 4, -1, CASE WHEN o.message IS NOT NULL AND j.state <> 6 THEN 1 ELSE 0 END {{$settled}};
IF EXISTS (SELECT 1 FROM @outcome WHERE message IS NOT NULL OR result IS NOT NULL)
BEGIN
  INSERT INTO $schema.job_error (job, attempt, happened, message, stack) SELECT j.id, j.attempt + o.refund, @now, o.message, o.stack {{$settled}} AND o.message IS NOT NULL;
  DELETE r FROM $schema.job_result r $seek WHERE r.job IN (SELECT j.id {{$settled}} AND o.result IS NOT NULL);
  INSERT INTO $schema.job_result (job, prefix, result) SELECT j.id, @prefix, o.result {{$settled}} AND o.result IS NOT NULL;
END;
{{end}}

{{/* Answers 4 while the lease is held, 5 if it has been used for a success, and nothing if it is lost. */}}
{{define "leaseState"}}
DECLARE @job char(36) = @job_text;
SELECT state FROM $schema.job WHERE id = @job AND worker = @worker AND started = @token AND state IN (4, 5);
{{end}}

{{/* Runs inside the handler's transaction, and answers 1 if it has stored the success. */}}
{{define "complete"}}
IF @@TRANCOUNT = 0 THROW 51000, 'The function given to Complete ended its transaction.', 1;
{{template "variables"}}
{{template "declareMoved"}}
{{template "outcomes"}}
DECLARE @settled int = (SELECT COUNT(*) FROM @moved);
{{template "settleGatesIfAny"}}
{{template "account" true}}
SELECT @settled;
{{end}}
