//go:build integration

package sqlqueue

import (
	"database/sql"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow/conformance"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/storetest"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

var env = testenv.New()

func TestMain(m *testing.M) { os.Exit(env.Run(m)) }

func quiet() work.Telemetry { return work.Telemetry{Logger: slog.New(slog.DiscardHandler)} }

// database is an empty database, and a proxy in front of it.
type database struct {
	*testenv.Database
	t       *testing.T
	proxy   *testenv.Proxy
	proxied string // The connection string through the proxy.
}

func newDatabase(t *testing.T, snapshotReads bool) *database {
	server := env.SQLServer(t)
	if !snapshotReads {
		server.SkipOnBabelfish(t, "locking reads: its reads always see a snapshot")
	}
	d := &database{Database: server.NewDatabase(t, `CREATE TABLE effect (n int)`), t: t}
	if snapshotReads && !server.IsBabelfish() {
		_, err := d.SQL().Exec(`ALTER DATABASE CURRENT SET READ_COMMITTED_SNAPSHOT ON WITH ROLLBACK IMMEDIATE`)
		require.NoError(t, err)
	}
	var err error
	d.proxy, d.proxied, err = testenv.ProxySQLServer(d.ConnectionString)
	require.NoError(t, err)
	t.Cleanup(d.proxy.Close)
	return d
}

func (d *database) open(cfg sqlserverstore.Config) *sqlserverstore.Store {
	cfg.Telemetry = cfg.Telemetry.Or(quiet())
	store, err := sqlserverstore.Open(d.t.Context(), d.proxied, cfg)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { store.Close() })
	return store
}

// exec runs each batch as the database's owner.
func (d *database) exec(batches ...string) {
	d.t.Helper()
	for _, batch := range batches {
		_, err := d.SQL().Exec(batch)
		require.NoError(d.t, err)
	}
}

func (d *database) number(query string) (n int64) {
	d.t.Helper()
	require.NoError(d.t, d.SQL().QueryRow(query).Scan(&n))
	return n
}

// begin returns an application's transaction, which is rolled back when the test ends.
func (d *database) begin() *sql.Tx {
	tx, err := d.SQL().BeginTx(d.t.Context(), nil)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func withAndWithoutSnapshots(t *testing.T, test func(t *testing.T, snapshotReads bool)) {
	t.Run("SnapshotReads", func(t *testing.T) { test(t, true) })
	t.Run("LockingReads", func(t *testing.T) { test(t, false) })
}

func TestConformance(t *testing.T) { conform(t, storetest.Run) }

func TestFlows(t *testing.T) { conform(t, conformance.Run) }

func conform(t *testing.T, suite func(*testing.T, storetest.Harness)) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		if server := env.SQLServer(t); !snapshotReads {
			server.SkipOnBabelfish(t, "locking reads: its reads always see a snapshot")
		}
		suite(t, storetest.Harness{Second: time.Second, NewDatabase: func(t *testing.T) storetest.Database {
			t.Parallel()
			d := newDatabase(t, snapshotReads)
			var offset atomic.Int64
			return storetest.Database{
				Open: func() queue.Store {
					clockOffset := func() time.Duration { return time.Duration(offset.Load()) }
					return d.open(sqlserverstore.Config{Schema: "my_jobs", ClockOffset: clockOffset})
				},
				DB: d.SQL(), Table: "effect", BlockWrites: d.proxy.Hold,
				ShiftClock: func(by time.Duration) { offset.Store(int64(by)) },
			}
		}})
	})
}
