package main

import (
	"context"
	"log/slog"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
)

type store interface {
	queue.Store
	Close() error
}

// product is what the commands know of one sort of database.
type product struct {
	name         string
	isServer     bool // Its address is a secret, and its tables are in a schema.
	format       int
	tools        map[string]string // What to use on a server, by the name of a command that is only for SQLite.
	migrationSQL func(schema string) (string, error)
	open         func(ctx context.Context, migrate bool) (store, error)
}

// product returns the one that --db names.
func (a *app) product() product {
	switch {
	case pgstore.IsConnectionString(a.db):
		return a.postgres()
	case sqlserverstore.IsConnectionString(a.db):
		return a.sqlServer()
	}
	return a.sqlite()
}

func (a *app) postgres() product {
	return product{
		name: "PostgreSQL", isServer: true, format: pgstore.FormatVersion, migrationSQL: pgstore.MigrationSQL,
		tools: map[string]string{
			"backup":  "pg_dump or pg_basebackup, or your provider's backups",
			"restore": "pg_restore, or your provider's point-in-time restore",
			"compact": "VACUUM FULL or pg_repack; autovacuum reuses the space by itself",
		},
		open: func(ctx context.Context, migrate bool) (store, error) {
			return pgstore.Open(ctx, a.db, pgstore.Config{Schema: a.schema, NoMigrate: !migrate})
		},
	}
}

func (a *app) sqlServer() product {
	return product{
		name: "SQL Server", isServer: true, format: sqlserverstore.FormatVersion, migrationSQL: sqlserverstore.MigrationSQL,
		tools: map[string]string{
			"backup":  "BACKUP DATABASE, or Azure SQL's automatic backups",
			"restore": "RESTORE DATABASE, or Azure SQL's point-in-time restore",
			"compact": "DBCC SHRINKFILE; the server reuses the space by itself",
		},
		open: func(ctx context.Context, migrate bool) (store, error) {
			return sqlserverstore.Open(ctx, a.db, sqlserverstore.Config{
				Schema: a.schema, NoMigrate: !migrate, Telemetry: a.telemetry(slog.LevelWarn),
			})
		},
	}
}

func (a *app) sqlite() product {
	return product{
		name: "SQLite", format: sqlitestore.FormatVersion,
		migrationSQL: func(string) (string, error) { return sqlitestore.MigrationSQL() },
		open: func(ctx context.Context, migrate bool) (store, error) {
			if migrate {
				return sqlitestore.Open(ctx, a.db)
			}
			return sqlitestore.Open(ctx, a.db, sqlitestore.Existing())
		},
	}
}
