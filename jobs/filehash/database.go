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

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
)

// database holds the queue and the manifest.
type database struct {
	store
	file        string // The real path of a SQLite file, or empty.
	createTable string
}

type store interface {
	queue.Store
	DB() *sql.DB
	Close() error
}

// openDatabase takes the tree so that a wrong -Directory creates no database.
func openDatabase(ctx context.Context, o options, _ *tree, telemetry work.Telemetry) (_ *database, err error) {
	if sqlserverstore.IsConnectionString(o.Database) {
		store, err := sqlserverstore.Open(ctx, o.Database, sqlserverstore.Config{Telemetry: telemetry})
		if err != nil {
			return nil, err
		}
		return &database{store: store, createTable: createOnSQLServer}, nil
	}
	if o.Database == "" {
		if o.Database, err = defaultFile(); err != nil {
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
	return &database{store: store, file: file, createTable: createOnSQLite}, nil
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
	return found && (slices.Contains([]string{"", "-wal", "-shm", "-journal"}, suffix) || strings.HasPrefix(suffix, sqlitestore.WorkerFileInfix))
}
