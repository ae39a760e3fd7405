package main

import (
	"database/sql"
	"strconv"
	"strings"
)

// dialect is all that differs between the databases.
type dialect struct {
	createTable string // It is safe to run from several processes at once.
	// lockTree makes the transactions that change one tree's rows take turns. Its parameter is the tree's id.
	lockTree         string
	isolation        sql.IsolationLevel
	parameterMark    string // It stands before a parameter's number.
	mostTransactions int    // Zero means no bound.
	// embedded means that the database runs in this process, so a statement costs no round trip.
	embedded bool
}

// serverTransactions is how many connections a process uses for its hashes.
const serverTransactions = 8

// SQLite needs no lock, since it has one writer at a time.
func sqliteDialect() dialect {
	return dialect{
		createTable: `CREATE TABLE IF NOT EXISTS filehash_file (name TEXT PRIMARY KEY, path TEXT NOT NULL,
			job TEXT NOT NULL, stamp TEXT NOT NULL, hash TEXT NOT NULL, failure TEXT NOT NULL) WITHOUT ROWID`,
		parameterMark: "?", embedded: true,
	}
}

func postgresDialect() dialect {
	return dialect{
		createTable: `SELECT pg_advisory_xact_lock(hashtext('filehash'));
			CREATE TABLE IF NOT EXISTS filehash_file (name text COLLATE "C" PRIMARY KEY, path text NOT NULL,
				job text NOT NULL, stamp text NOT NULL, hash text NOT NULL, failure text NOT NULL)`,
		lockTree:  `SELECT pg_advisory_xact_lock(hashtext($1))`,
		isolation: sql.LevelReadCommitted, parameterMark: "$", mostTransactions: serverTransactions,
	}
}

func sqlServerDialect() dialect {
	return dialect{
		createTable: `BEGIN TRANSACTION; EXEC sp_getapplock @Resource = N'filehash', @LockMode = 'Exclusive';
			IF OBJECT_ID(N'filehash_file') IS NULL CREATE TABLE filehash_file (
				name nvarchar(450) COLLATE Latin1_General_100_BIN2 NOT NULL PRIMARY KEY,
				path nvarchar(max) NOT NULL, job nvarchar(36) NOT NULL, stamp nvarchar(80) NOT NULL,
				hash nvarchar(64) NOT NULL, failure nvarchar(max) NOT NULL);
			COMMIT`,
		lockTree: `DECLARE @outcome int; EXEC @outcome = sp_getapplock @Resource = $1, @LockMode = 'Exclusive', @LockTimeout = -1;
			IF @outcome < 0 THROW 50000, 'The lock on the manifest was refused.', 1`,
		isolation: sql.LevelReadCommitted, parameterMark: "@p", mostTransactions: serverTransactions,
	}
}

// statement translates one whose parameters are written $1, $2 and so on.
func (d dialect) statement(text string) string { return strings.ReplaceAll(text, "$", d.parameterMark) }

// marks returns the marks of count parameters, in brackets. They follow those that the statement has before them.
func (d dialect) marks(before, count int) string {
	if d.embedded { // SQLite searches all of a statement's numbered parameters to bind each one, so these get no numbers.
		return "(" + strings.Repeat("?, ", count-1) + "?)"
	}
	marks := make([]string, count)
	for i := range marks {
		marks[i] = "$" + strconv.Itoa(before+i+1)
	}
	return "(" + strings.Join(marks, ", ") + ")"
}
