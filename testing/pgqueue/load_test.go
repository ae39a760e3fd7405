//go:build integration

package pgqueue

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/testing/programtest"
)

func TestEightNodesRunEachJobOnce(t *testing.T) {
	const nodes, jobs = 8, 100_000
	address := newDatabase(t)
	q := node(t, address)
	enqueue(t, q, jobs)

	wire, proxied := proxy(t, address)
	runs := make(ledger, jobs)
	for range nodes {
		programtest.Serve(t, node(t, proxied), queue.WorkerConfig{Slots: 100, Lease: time.Minute}, runs.handle)
	}
	awaitSuccesses(t, q, jobs)
	tripsPerJob := float64(wire.RoundTrips.Load()) / jobs
	t.Logf("%.4f round trips a job, and %d connections at most", tripsPerJob, wire.Peak.Load())
	for n := range runs {
		require.EqualValues(t, 1, runs[n].Load(), "the runs of job %d", n)
	}
	assert.LessOrEqual(t, tripsPerJob, .05)
	assert.LessOrEqual(t, wire.Peak.Load(), int64(nodes*pgstore.MaxConnections))
}

// meter reads the server's statistics, which a session hands in when it ends.
type meter struct {
	t       *testing.T
	address string
	db      *sql.DB
}

func newMeter(t *testing.T) meter {
	cluster := env.Cluster(t, "autovacuum=off", "fsync=off")
	return meter{t, cluster.URL + "&application_name=measured", open(t, cluster.URL, pgstore.Config{}).DB()}
}

// cycle enqueues and drains jobs on a node of its own, and returns how much a statistic has grown.
func (m meter) cycle(jobs int, statistic string) int {
	before := number(m.t, m.db, statistic)
	store := open(m.t, m.address, pgstore.Config{})
	q := newQueue(m.t, store)
	enqueue(m.t, q, jobs)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: 100})
	require.NoError(m.t, err)
	task.Handle(worker, nothing)
	_, err = worker.RunUntilIdle(m.t.Context())
	require.NoError(m.t, err)
	require.NoError(m.t, store.Close())
	require.Eventually(m.t, func() bool {
		return number(m.t, m.db, "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'measured'") == 0
	}, patience, glance)
	return number(m.t, m.db, statistic) - before
}

func TestDeadRowsDoNotSlowAClaimUnderAnOldSnapshot(t *testing.T) {
	const pages = `SELECT sum(heap_blks_hit + heap_blks_read + idx_blks_hit + idx_blks_read) FROM pg_statio_user_tables
		WHERE relname IN ('place', 'lane', 'worker', 'tally')`
	m := newMeter(t)
	old, err := m.db.BeginTx(t.Context(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(t, err)
	defer old.Rollback()
	_, err = old.Exec("SELECT FROM jobmill.job")
	require.NoError(t, err)

	first := m.cycle(10_000, pages)
	m.cycle(100_000, pages)
	later := m.cycle(10_000, pages)
	t.Logf("10,000 jobs touched %d pages at first, and %d behind the dead rows of 110,000", first, later)
	assert.Positive(t, first)
	assert.Less(t, later, 2*first)
}

func TestPlansSeekInTablesThatWereEmptyWhenAnalysed(t *testing.T) {
	m := newMeter(t)
	execute(t, m.db, "VACUUM ANALYZE")
	scanned := m.cycle(20_000, "SELECT sum(seq_tup_read) FROM pg_stat_user_tables WHERE relname <> 'format'")
	assert.Zero(t, scanned, "rows read by scans of whole tables")
	const entries = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes"
	const jobs = 1000
	read := m.cycle(jobs, entries)
	assert.Positive(t, read)
	assert.Less(t, read, 30*jobs, "index entries read, where one scan of the history would be 20,000")
}

func TestCompletionsBeyondTheServersConnectionsWaitTheirTurn(t *testing.T) {
	const jobs = 300
	address := env.Cluster(t, "max_connections=9", "superuser_reserved_connections=0").URL
	store := open(t, address+"&pool_max_conns=100", pgstore.Config{})
	execute(t, store.DB(), createEffects)
	q := newQueue(t, store)
	enqueue(t, q, jobs)
	stop := programtest.Serve(t, q, queue.WorkerConfig{Slots: 100, Lease: 2 * time.Second},
		func(ctx context.Context, n int) error {
			return queue.Complete(ctx, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, "INSERT INTO effect SELECT $1 FROM pg_sleep(0.1)", n)
				return err
			})
		})
	awaitSuccesses(t, q, jobs)
	require.NoError(t, stop())
	requireEachEffectOnce(t, store.DB(), jobs)
	assert.Zero(t, number(t, store.DB(),
		"SELECT count(*) FROM jobmill.job WHERE attempt <> 1 OR crashes > 0 OR errors > 0"))
}

func TestANotificationWakesAnotherNode(t *testing.T) {
	address := newDatabase(t)
	producer := open(t, address, pgstore.Config{})
	q := newQueue(t, producer)
	programtest.Serve(t, node(t, address), queue.WorkerConfig{PollInterval: time.Hour, Lease: 24 * time.Hour}, nothing)
	require.Eventually(t, func() bool {
		return number(t, producer.DB(), `SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND query LIKE 'LISTEN%' AND state = 'idle'`) == 1
	}, patience, glance)
	for jobs := 1; jobs <= 3; jobs++ {
		enqueue(t, q, 1)
		awaitSuccesses(t, q, jobs)
	}

	// A transaction that notifies holds a lock across the server while it commits.
	script, err := pgstore.MigrationSQL("")
	require.NoError(t, err)
	assert.NotContains(t, strings.ToLower(script), "notify")
}
