package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
)

// database holds the queue and the manifest.
type database struct {
	store
	dialect
	file string // The real path of a SQLite file, or empty.
}

type store interface {
	queue.Store
	DB() *sql.DB
	Close() error
}

func onServer(database string) bool {
	return pgstore.IsConnectionString(database) || sqlserverstore.IsConnectionString(database)
}

// openDatabase opens the queue's store. It depends on the tree, so that a wrong -Directory creates no database.
func openDatabase(ctx context.Context, o options, _ *tree, telemetry work.Telemetry) (_ *database, err error) {
	if onServer(o.Database) {
		return openServer(ctx, o.Database, telemetry)
	}
	if o.Database == "" {
		o.Database, err = defaultFile()
		if err != nil {
			return nil, fmt.Errorf("there is no place for the default database; name a file with -Database: %w", err)
		}
	}
	store, err := sqlitestore.Open(ctx, o.Database)
	if err != nil {
		return nil, err
	}
	file, err := realPath(store.Path())
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	return &database{store: store, dialect: sqliteDialect(), file: file}, nil
}

func openServer(ctx context.Context, address string, telemetry work.Telemetry) (_ *database, err error) {
	d := &database{}
	if pgstore.IsConnectionString(address) {
		d.dialect = postgresDialect()
		d.store, err = pgstore.Open(ctx, address, pgstore.Config{})
	} else {
		d.dialect = sqlServerDialect()
		d.store, err = sqlserverstore.Open(ctx, address, sqlserverstore.Config{Telemetry: telemetry})
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

func defaultFile() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	return filepath.Join(cache, "jobmill", "filehash.db"), os.MkdirAll(filepath.Join(cache, "jobmill"), 0o700)
}

// owns reports whether path is one of the database's own files.
func (d *database) owns(path string) bool {
	suffix, found := strings.CutPrefix(path, d.file)
	return found && (slices.Contains([]string{"", "-wal", "-shm", "-journal"}, suffix) ||
		strings.HasPrefix(suffix, sqlitestore.WorkerFileInfix))
}
