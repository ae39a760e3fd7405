//go:build integration

package pgqueue

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/programtest"
	"github.com/jobmill/jobmill/testing/testenv"
)

func TestAFrozenNodeLosesItsJobsAndCannotFinishThem(t *testing.T) {
	const jobs = 5
	address := newDatabase(t)
	store := open(t, address, pgstore.Config{})
	execute(t, store.DB(), createEffects)
	q := newQueue(t, store)
	enqueue(t, q, jobs)

	wire, proxied := proxy(t, address)
	started, thawed, late := make(chan struct{}, jobs), make(chan struct{}), make(chan error, jobs)
	programtest.Serve(t, node(t, proxied), queue.WorkerConfig{Slots: jobs, Lease: time.Second},
		func(ctx context.Context, n int) error {
			started <- struct{}{}
			<-thawed
			err := writeEffect(context.WithoutCancel(ctx), n)
			late <- err
			return err
		})
	for range jobs {
		<-started
	}
	thaw := wire.Hold()
	programtest.Serve(t, q, queue.WorkerConfig{}, writeEffect)
	awaitSuccesses(t, q, jobs)
	thaw()
	close(thawed)
	for range jobs {
		require.Error(t, <-late)
	}
	requireEachEffectOnce(t, store.DB(), jobs)
}

// outage runs two nodes through something that happens to their server while they are halfway.
func outage(t *testing.T, address string, happen func()) {
	const jobs, half = 600, 300
	store := open(t, address, pgstore.Config{})
	execute(t, store.DB(), createEffects)
	q := newQueue(t, store)
	enqueue(t, q, jobs)
	var started atomic.Int32
	halfway := make(chan struct{})
	var stops []func() error
	for range 2 {
		cfg := queue.WorkerConfig{Slots: 10, Backoff: work.Constant(10 * time.Millisecond)}
		stops = append(stops, programtest.Serve(t, node(t, address), cfg, func(ctx context.Context, n int) error {
			if started.Add(1) == half {
				close(halfway)
			}
			return writeEffect(ctx, n)
		}))
	}
	<-halfway
	happen()
	_, err := task.Enqueue(t.Context(), q, jobs)
	require.NoError(t, err)
	awaitSuccesses(t, q, jobs+1)
	for _, stop := range stops {
		require.NoError(t, stop())
	}
	requireEachEffectOnce(t, open(t, address, pgstore.Config{}).DB(), jobs+1)
}

func TestNodesRideOutARestart(t *testing.T) {
	for name, stop := range map[string]func(*testenv.Cluster, context.Context) error{
		"clean": (*testenv.Cluster).Stop, "crash": (*testenv.Cluster).Crash,
	} {
		t.Run(name, func(t *testing.T) {
			cluster := env.Cluster(t)
			outage(t, cluster.URL, func() {
				require.NoError(t, stop(cluster, t.Context()))
				require.NoError(t, cluster.Start(t.Context()))
			})
		})
	}
}

func replicaOf(t *testing.T, primary *testenv.Cluster) *testenv.Cluster {
	replica, err := primary.Replica(t.Context())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, replica.Remove()) })
	return replica
}

// synchronousPair returns a primary that confirms no commit before its replica has it, and a URL with both hosts.
func synchronousPair(t *testing.T) (primary, replica *testenv.Cluster, both string) {
	primary = env.Cluster(t)
	replica = replicaOf(t, primary)
	require.NoError(t, primary.Exec(t.Context(), "ALTER SYSTEM SET synchronous_standby_names = '*'"))
	require.NoError(t, primary.Exec(t.Context(), "SELECT pg_reload_conf()"))
	return primary, replica, fmt.Sprintf("postgres://postgres@127.0.0.1:%s,127.0.0.1:%s/postgres?sslmode=disable",
		primary.Port, replica.Port)
}

func TestNodesFollowAReplicaThatIsPromoted(t *testing.T) {
	primary, replica, both := synchronousPair(t)
	outage(t, both, func() {
		require.NoError(t, primary.Crash(t.Context()))
		require.NoError(t, replica.Promote(t.Context()))
	})
}

func TestNodesLeaveAFormerPrimaryThatIsReadOnly(t *testing.T) {
	primary, replica, both := synchronousPair(t)
	outage(t, both, func() {
		// The connections stay open, and from now on refuse every write.
		require.NoError(t, primary.Exec(t.Context(), "ALTER SYSTEM SET default_transaction_read_only = on"))
		require.NoError(t, primary.Exec(t.Context(), "SELECT pg_reload_conf()"))
		db, err := sql.Open("pgx", primary.URL)
		require.NoError(t, err)
		defer db.Close()
		require.Eventually(t, func() bool {
			return number(t, db, `SELECT count(*) FROM pg_stat_replication
				WHERE current_setting('transaction_read_only') = 'on' AND flush_lsn = pg_current_wal_lsn()
				AND NOT EXISTS (SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL)`) == 1
		}, patience, glance)
		require.NoError(t, replica.Promote(t.Context()))
	})
}

func TestAReplicaServesListsAndRefusesWrites(t *testing.T) {
	primary := env.Cluster(t)
	store := open(t, primary.URL, pgstore.Config{})
	enqueue(t, newQueue(t, store), 3)
	replica := replicaOf(t, primary)
	reader := open(t, replica.URL, pgstore.Config{ReadOnly: true})
	execute(t, reader.DB(), "SELECT pg_wal_replay_pause()")
	require.Eventually(t, func() bool {
		return number(t, reader.DB(), "SELECT count(*) WHERE pg_get_wal_replay_pause_state() = 'paused'") == 1
	}, patience, glance)

	q, err := queue.New(store, queue.Config{Reader: reader})
	require.NoError(t, err)
	enqueue(t, q, 2)
	for from, want := range map[*queue.Queue]int{q: 3, q.Primary(): 5} {
		page, err := from.List(t.Context(), queue.Filter{}, queue.Page{})
		require.NoError(t, err)
		assert.Len(t, page.Jobs, want)
	}
	_, err = task.Enqueue(t.Context(), newQueue(t, reader), 1)
	assert.ErrorContains(t, err, "read-only")
}
