package flow_test

import (
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow/conformance"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/storetest"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func TestOnSQLite(t *testing.T) {
	conformance.Run(t, storetest.Harness{NewDatabase: func(t *testing.T) storetest.Database {
		var ahead atomic.Int64
		now := func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) }
		path := filepath.Join(t.TempDir(), "jobs.db")
		open := func() *sqlitestore.Store {
			store, err := sqlitestore.Open(t.Context(), path, sqlitestore.Clock(now))
			require.NoError(t, err)
			t.Cleanup(func() { require.NoError(t, store.Close()) })
			return store
		}
		database := storetest.Database{DB: open().DB(), Table: "effect", Open: func() queue.Store { return open() }}
		database.ShiftClock = func(d time.Duration) { ahead.Store(int64(d)) }
		_, err := database.DB.Exec(`CREATE TABLE effect (n INTEGER)`)
		require.NoError(t, err)
		return database
	}})
}
