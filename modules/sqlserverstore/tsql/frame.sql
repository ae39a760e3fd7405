{{/* What starts and ends a batch. An option that a batch sets lasts only until its end, since it runs in sp_executesql. */}}

{{define "begin batch"}}
DECLARE @prefix varchar(50) = @prefix_text;
DECLARE @now bigint = DATEDIFF_BIG(microsecond, CAST('1970-01-01' AS datetime2), SYSUTCDATETIME()) + @clock_offset;
-- Adding this to a negative time gives the time that it stands for.
DECLARE @shift bigint = @now + CAST(4611686018427387904 AS bigint);
{{end}}

{{define "set options"}}
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
SET XACT_ABORT ON;
SET NOCOUNT ON;
SET DEADLOCK_PRIORITY LOW;
{{end}}

{{/* For rows that a caller's open transaction may hold. */}}
{{define "wait briefly"}}
SET LOCK_TIMEOUT 50;
{{end}}

{{/* For rows that only the store's own batches hold, each until its commit. */}}
{{define "wait for batches"}}
SET LOCK_TIMEOUT 2000;
{{end}}

{{/* A text of more than 4,000 characters travels apart from its row, which holds a reference to it. */}}
{{define "load long texts"}}
DECLARE @long TABLE (ref nvarchar(12) $binary PRIMARY KEY, body nvarchar(max) $binary);
INSERT INTO @long (ref, body) SELECT N'~L' + [key], {{unescaped "value"}} FROM OPENJSON(@long_texts);
{{end}}

{{define "check format"}}
IF EXISTS (SELECT 1 FROM $schema.store_format {{hints}} WHERE usable_from > $version)
  THROW $tooNew, 'A later release has changed the tables.', 1;
{{end}}

{{define "begin write"}}
BEGIN TRANSACTION;
{{end}}

{{/* No result is sent before this, so a client that has stopped reading holds no lock. */}}
{{define "commit write"}}
COMMIT;
SELECT @now, 0;
{{end}}

{{/* With XACT_ABORT on, a failed guard would doom the caller's transaction. 16384 is that option's bit. */}}
{{define "begin write in tx"}}
IF @@TRANCOUNT = 0 THROW $txEnded, 'The transaction has ended.', 1;
DECLARE @xact_abort int = @@OPTIONS & 16384;
SET XACT_ABORT OFF;
SAVE TRANSACTION jobmill;
BEGIN TRY
{{end}}

{{/* A refusal is given as a result and not as an error, so that it cannot end the caller's transaction. */}}
{{define "end write in tx"}}
  SELECT @now, 0;
END TRY
BEGIN CATCH
  IF XACT_STATE() <> 1 OR ERROR_NUMBER() NOT IN ($conflict, $duplicateKey, $lockTimeout) THROW;
  DECLARE @refusal int = ERROR_NUMBER();
  ROLLBACK TRANSACTION jobmill;
  SELECT @now, @refusal;
END CATCH;
IF @xact_abort <> 0 SET XACT_ABORT ON;
{{end}}

{{define "describe"}}
SELECT CAST(@@VERSION AS nvarchar(4000)), CAST(SERVERPROPERTY('Edition') AS nvarchar(128)), name,
  CAST(compatibility_level AS nvarchar(128)), CAST(collation_name AS nvarchar(128)),
  CASE is_read_committed_snapshot_on WHEN 1 THEN N'ON' ELSE N'OFF' END, CAST(snapshot_isolation_state_desc AS nvarchar(128)),
  CAST(delayed_durability_desc AS nvarchar(128)), CAST(DATABASEPROPERTYEX(name, 'Updateability') AS nvarchar(128)),
  CASE CAST(DATABASEPROPERTYEX(name, 'IsOptimizedLockingOn') AS int) WHEN 1 THEN N'ON' WHEN 0 THEN N'OFF' END
FROM sys.databases WHERE name = DB_NAME();
{{end}}
