package sqlitestore_test

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/storetest"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func open(t *testing.T, path string, options ...sqlitestore.Option) *sqlitestore.Store {
	t.Helper()
	store, err := sqlitestore.Open(t.Context(), path, options...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func newPath(t *testing.T) string { return filepath.Join(t.TempDir(), "jobs.db") }

func TestConformance(t *testing.T) {
	storetest.Run(t, storetest.Harness{NewDatabase: func(t *testing.T) storetest.Database {
		path := newPath(t)
		var offset atomic.Int64
		clock := sqlitestore.Clock(func() time.Time { return time.Now().Add(time.Duration(offset.Load())) })
		db := open(t, path).DB()
		_, err := db.Exec(`CREATE TABLE effect (n INTEGER)`)
		require.NoError(t, err)
		return storetest.Database{
			Open: func() queue.Store { return open(t, path, clock) },
			DB:   db, Table: "effect",
			BlockWrites: func() func() {
				tx, err := db.Begin()
				require.NoError(t, err)
				return func() { require.NoError(t, tx.Rollback()) }
			},
			ShiftClock: func(d time.Duration) { offset.Store(int64(d)) },
		}
	}})
}
