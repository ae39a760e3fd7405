{{define "variables"}}
DECLARE @prefix varchar(160) = @prefix_text, @now bigint = $now, @resource nvarchar(255), @locked int, @key varchar(160), @stamp bigint = @first_stamp, @lock_wait int = 30000;
$declareLong
{{end}}

{{/* Starts a batch on a connection of the store's own, whatever it was last used for. */}}
{{define "own"}}
SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET XACT_ABORT ON; SET NOCOUNT ON; SET DEADLOCK_PRIORITY LOW; SET LOCK_TIMEOUT -1;
{{template "variables"}}
{{end}}

{{/* @moved notes each change of state, from which "account" writes counts, lanes and key use.
     A state of 0 means that the job is not stored. */}}
{{define "declareMoved"}}
DECLARE @moved TABLE (id $id, queue $name, kind $name, key_hash $hash, key_group $name, suspect tinyint, priority smallint, since bigint,
  state tinyint, children tinyint, was tinyint, handlers int DEFAULT 0, waited bigint DEFAULT 0, retried int DEFAULT 0);
{{end}}
{{define "intoMoved"}}@moved (id, queue, kind, key_hash, key_group, suspect, priority, since, state, children, was{{end}}
{{define "movedColumns"}}{{.}}.id, {{.}}.queue, {{.}}.kind, {{.}}.key_hash, {{.}}.key_group, {{.}}.suspect, {{.}}.priority, {{.}}.since{{end}}

{{define "change"}}SUM(CASE WHEN state IN ({{.}}) THEN 1 ELSE 0 END - CASE WHEN was IN ({{.}}) THEN 1 ELSE 0 END){{end}}

{{define "count"}}
INSERT INTO $schema.tally (prefix, queue, kind, waiting, scheduled, ready, running, succeeded, failed, cancelled, expired,
  handlers, happened, starts, waits, successes, retries, failures)
SELECT @prefix, queue, kind, {{range list "1" "2" "3" "4" "5" "6" "7, 9" "8"}}{{template "change" .}}, {{end}}
  SUM(handlers), @now, SUM(CASE WHEN state = 4 THEN 1 ELSE 0 END), SUM(CAST(waited AS float)) / 1000000,
  SUM(CASE WHEN state = 5 THEN 1 ELSE 0 END), SUM(retried), SUM(CASE WHEN state = 6 THEN 1 ELSE 0 END)
FROM @moved GROUP BY queue, kind;
{{end}}

{{/* The argument says whether handlers may have ended. */}}
{{define "account"}}
{{template "count"}}
IF EXISTS (SELECT 1 FROM @moved WHERE key_hash <> '')
BEGIN
  INSERT INTO $schema.lane (key_hash, queue, kind, suspect, priority, prefix, key_group, head, parked)
  SELECT key_hash, queue, kind, suspect, priority, @prefix, key_group, MIN(since), 0 FROM @moved
  WHERE state = 3 AND key_hash <> '' GROUP BY key_hash, queue, kind, suspect, priority, key_group;
  {{if .}}
  IF EXISTS (SELECT 1 FROM @moved WHERE key_hash <> '' AND handlers < 0)
  BEGIN
    {{lock "limits" "Exclusive"}}
    UPDATE u SET handlers = u.handlers + m.handlers
    FROM (SELECT key_hash, SUM(handlers) AS handlers FROM @moved WHERE handlers < 0 GROUP BY key_hash) m
    JOIN $schema.key_use u $seek ON u.key_hash = m.key_hash;
    DELETE u FROM $schema.key_use u $seek WHERE u.key_hash IN (SELECT key_hash FROM @moved WHERE handlers < 0) AND u.handlers <= 0;
    UPDATE l SET parked = 0 FROM $schema.lane l $take WHERE l.key_hash IN (SELECT key_hash FROM @moved WHERE handlers < 0) AND l.parked = $never;
  END;
  {{end}}
END;
{{end}}

{{/* Locks each row of @keys, in order. A key stays at locked = 0 if another transaction has it. */}}
{{define "lockKeys"}}
SET @key = (SELECT MIN(unique_hash) FROM @keys);
WHILE @key IS NOT NULL
BEGIN
  SET @resource = N'$schemaName key ' + @key;
  EXEC @locked = sp_getapplock @Resource = @resource, @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = {{.}};
  IF @locked < 0 UPDATE @keys SET locked = 0 WHERE unique_hash = @key;
  SET @key = (SELECT MIN(unique_hash) FROM @keys WHERE unique_hash > @key);
END;
{{end}}

{{/* Gives each key to its job; the argument is a query for unique_hash and id. */}}
{{define "takeKeys"}}
UPDATE u SET job = t.id FROM ({{.}}) t JOIN $schema.unique_key u $latest ON u.unique_hash = t.unique_hash;
INSERT INTO $schema.unique_key (unique_hash, job) SELECT t.unique_hash, t.id FROM ({{.}}) t
WHERE NOT EXISTS (SELECT 1 FROM $schema.unique_key u $latest WHERE u.unique_hash = t.unique_hash);
{{end}}

{{/* Makes due jobs ready and ends late ones, unless another node is at it. */}}
{{define "promote"}}
IF {{template "nextDue"}} <= @now OR {{template "nextDeadline"}} < @now
BEGIN
  {{tryLock "upkeep" "Exclusive"}}
  IF @locked >= 0
  BEGIN
    {{lock "lanes" "Shared"}}
    DECLARE @due TABLE (id $id PRIMARY KEY, was tinyint, state tinyint);
    INSERT INTO @due (id, was, state) SELECT TOP (1000) id, state, 8 FROM $schema.job {{takeBy "job_deadline"}}
    WHERE deadline IS NOT NULL AND state < 4 AND prefix = @prefix AND deadline < @now AND attempt >= 0 ORDER BY deadline;
    SET @expired = @@ROWCOUNT;
    INSERT INTO @due (id, was, state) SELECT TOP (1000) id, 2, 3 FROM $schema.job {{takeBy "job_due"}}
    WHERE state = 2 AND prefix = @prefix AND since <= @now AND (deadline IS NULL OR deadline >= @now) AND id NOT IN (SELECT id FROM @due) ORDER BY since;
    IF @@ROWCOUNT = 1000 OR @expired = 1000 SET @more = 1;
    SET @stamp += 1;
    UPDATE j SET stamp = @stamp, moved = @now, state = d.state, since = CASE d.state WHEN 8 THEN @now ELSE j.since END
    FROM @due d JOIN $schema.job j $byID ON j.id = d.id WHERE j.state = d.was AND (d.state = 3 AND j.since <= @now OR d.state = 8 AND j.deadline < @now);
    INSERT INTO {{template "intoMoved"}}) SELECT {{template "movedColumns" "j"}}, j.state, j.children, d.was
    FROM @due d JOIN $schema.job j $byID ON j.id = d.id WHERE j.stamp = @stamp;
  END;
END;
{{end}}

{{define "nextDue"}}(SELECT TOP (1) since FROM $schema.job $peek WHERE state = 2 AND prefix = @prefix ORDER BY since){{end}}
{{define "nextDeadline"}}(SELECT TOP (1) deadline FROM $schema.job $peek WHERE deadline IS NOT NULL AND state < 4 AND prefix = @prefix ORDER BY deadline){{end}}
{{define "nextUnparking"}}(SELECT TOP (1) parked FROM $schema.lane $peek WHERE parked > 0 AND prefix = @prefix ORDER BY parked){{end}}
