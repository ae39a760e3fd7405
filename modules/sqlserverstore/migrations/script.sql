{{/* The script that creates or upgrades the tables. Each step runs in EXEC, so that it is compiled only once the
     tables are as it expects them. */}}

{{define "migrate" -}}
-- Creates or upgrades jobmill's tables. It is safe to run again, and from several sessions at once.
SET QUOTED_IDENTIFIER ON; SET ANSI_NULLS ON; SET XACT_ABORT ON; SET NOCOUNT ON;
DECLARE @locked int;
BEGIN TRANSACTION;
EXEC @locked = sp_getapplock @Resource = N'jobmill migration', @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = 120000;
IF @locked < 0 THROW $lockRefused, 'Another migration is still running.', 1;

-- An identity that has access only through an Entra group cannot own a schema.
IF SCHEMA_ID(N'$schemaName') IS NULL
BEGIN
  IF IS_MEMBER('db_owner') = 1
    EXEC (N'CREATE SCHEMA $schema AUTHORIZATION dbo');
  ELSE IF IS_MEMBER('db_ddladmin') = 1 AND NOT EXISTS (SELECT 1 FROM sys.database_principals WHERE name = USER_NAME())
    EXEC (N'CREATE SCHEMA $schema AUTHORIZATION db_ddladmin');
  ELSE
    EXEC (N'CREATE SCHEMA $schema');
END;
IF OBJECT_ID(N'$schema.store_format') IS NULL
BEGIN
  CREATE TABLE $schema.store_format (version int NOT NULL PRIMARY KEY, usable_from int NOT NULL);
  INSERT INTO $schema.store_format (version, usable_from) VALUES (0, 0);
END;

IF (SELECT version FROM $schema.store_format) = 1
{{exec "2.sql"}}

-- The tables of format 2 are set aside, and the first node that starts copies their rows.
IF (SELECT version FROM $schema.store_format) = 2
BEGIN
  -- The lock of this first rename keeps any worker from renewing its lease after the check.
  EXEC sp_rename N'$schemaName.worker', N'format2_worker', 'OBJECT';
  {{exec "refuse older workers"}}
  {{- range format2Tables}}{{if ne . "worker"}}
  EXEC sp_rename N'$schemaName.{{.}}', N'format2_{{.}}', 'OBJECT';
  {{- end}}{{end}}
  CREATE TABLE $schema.format2_copy (prefix $name NOT NULL, stage int NOT NULL, last_key $name NOT NULL);
  EXEC (N'INSERT INTO $schema.format2_copy (prefix, stage, last_key) VALUES ('''', 0, '''')');
END;

IF (SELECT version FROM $schema.store_format) < 3
{{exec "3.sql"}}

-- Once the rows have been copied, running this script again drops the old tables.
IF OBJECT_ID(N'$schema.format2_copy') IS NOT NULL
{{exec "drop format 2 once copied"}}
COMMIT;
{{end}}

{{define "lease is live" -}}
expires > DATEDIFF_BIG(microsecond, CAST('1970-01-01' AS datetime2), SYSUTCDATETIME())
{{- end}}

{{define "refuse older workers"}}
  DECLARE @names nvarchar(2000) = (
    SELECT LEFT(STRING_AGG(CAST(JSON_VALUE(REPLACE(profile, '''', '"'), '$.name') AS nvarchar(max)), ', '), 1500)
    FROM $schema.format2_worker WHERE {{template "lease is live"}});
  SET @names = REPLACE(CONCAT(N'Workers of an older release are running: ', @names, N'. Stop them and try again.'), '%', '%%');
  IF EXISTS (SELECT 1 FROM $schema.format2_worker WHERE {{template "lease is live"}})
    THROW $olderWorkers, @names, 1;
{{end}}

{{define "drop format 2"}}
{{- range format2Tables}}
  DROP TABLE IF EXISTS $schema.format2_{{.}};
{{- end}}
  DROP TABLE IF EXISTS $schema.format2_copy;
{{end}}

{{define "drop format 2 once copied"}}
IF EXISTS (SELECT 1 FROM $schema.format2_copy WHERE stage = $copied)
BEGIN
{{- template "drop format 2" -}}
END;
{{end}}

{{define "drop schema"}}
SET XACT_ABORT ON;
BEGIN TRANSACTION;
{{template "drop format 2"}}
DROP TABLE IF EXISTS $schema.job, $schema.place, $schema.lane, $schema.record, $schema.worker, $schema.tally, $schema.store_format;
DROP SCHEMA IF EXISTS $schema;
COMMIT;
{{end}}

{{define "find format"}}
BEGIN TRY EXEC (N'DECLARE @n int = (SELECT COUNT(*) FROM OPENJSON(N''[]''));'); END TRY
BEGIN CATCH THROW 51000, 'The queue needs OPENJSON. Run ALTER DATABASE CURRENT SET COMPATIBILITY_LEVEL = 130, or higher.', 1; END CATCH;
DECLARE @found int = 0, @usable_from int = 0;
IF OBJECT_ID(N'$schema.store_format') IS NOT NULL SELECT @found = version, @usable_from = usable_from FROM $schema.store_format;
SELECT @found, @usable_from, CASE WHEN OBJECT_ID(N'$schema.format2_copy') IS NULL THEN 0 ELSE 1 END,
  (SELECT CAST(is_read_committed_snapshot_on AS int) FROM sys.databases WHERE name = DB_NAME());
{{end}}

{{define "find older workers"}}
SELECT profile FROM $schema.worker WHERE {{template "lease is live"}} ORDER BY id;
{{end}}
