//go:build integration

package pgqueue

import (
	"crypto/rand"
	"database/sql"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow/conformance"
	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/storetest"
	"github.com/jobmill/jobmill/testing/testenv"
)

var env = testenv.New()

func TestMain(m *testing.M) { os.Exit(env.Run(m)) }

func open(t *testing.T, address string, cfg pgstore.Config) *pgstore.Store {
	t.Helper()
	store, err := pgstore.Open(t.Context(), address, cfg)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func execute(t *testing.T, db *sql.DB, statement string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statement)
	require.NoError(t, err)
}

// harness runs a suite on one database, in which each test has its own schema.
func harness(address string) storetest.Harness {
	return storetest.Harness{AtOnce: 4, Second: 250 * time.Millisecond, NewDatabase: func(t *testing.T) storetest.Database {
		var offset atomic.Int64
		cfg := pgstore.Config{
			Schema: "s" + rand.Text(), ClockOffset: func() time.Duration { return time.Duration(offset.Load()) },
		}
		db := open(t, address, cfg).DB()
		execute(t, db, "CREATE TABLE "+cfg.Schema+".effect (n int)")
		return storetest.Database{
			Open: func() queue.Store { return open(t, address, cfg) },
			DB:   db, Table: cfg.Schema + ".effect",
			BlockWrites: func() func() {
				tx, err := db.Begin()
				require.NoError(t, err)
				_, err = tx.Exec("LOCK " + cfg.Schema + ".worker, " + cfg.Schema + ".job IN SHARE MODE")
				require.NoError(t, err)
				return func() { require.NoError(t, tx.Rollback()) }
			},
			ShiftClock: func(d time.Duration) { offset.Store(int64(d)) },
		}
	}}
}

func conform(t *testing.T, address string) { storetest.Run(t, harness(address)) }

func TestFlows(t *testing.T) { conformance.Run(t, harness(env.Postgres(t).NewDatabase(t))) }

func TestConformance(t *testing.T) { conform(t, env.Postgres(t).NewDatabase(t)) }

func TestConformanceThroughPgBouncer(t *testing.T) {
	conform(t, env.PgBouncer(t).Through(env.Postgres(t).NewDatabase(t)))
}
