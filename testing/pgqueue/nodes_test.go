//go:build integration

package pgqueue

import (
	"context"
	"database/sql"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/programtest"
	"github.com/jobmill/jobmill/testing/testenv"
)

const task = programtest.Task

const patience, glance = 3 * time.Minute, 50 * time.Millisecond

func quiet() work.Telemetry { return work.Telemetry{Logger: slog.New(slog.DiscardHandler)} }

func newDatabase(t *testing.T) string { return env.Postgres(t).NewDatabase(t) }

func newQueue(t *testing.T, store queue.Store) *queue.Queue {
	q, err := queue.New(store, queue.Config{Telemetry: quiet()})
	require.NoError(t, err)
	return q
}

func node(t *testing.T, address string) *queue.Queue {
	return newQueue(t, open(t, address, pgstore.Config{}))
}

func proxy(t *testing.T, address string) (_ *testenv.Proxy, proxied string) {
	p, proxied, err := testenv.ProxyPostgres(address)
	require.NoError(t, err)
	t.Cleanup(p.Close)
	return p, proxied
}

func nothing(context.Context, int) error { return nil }

// enqueue stores jobs with the payloads from 0 up.
func enqueue(t *testing.T, q *queue.Queue, count int) {
	const perCall = 5000
	for first := 0; first < count; first += perCall {
		specs := make([]queue.Spec, min(perCall, count-first))
		for i := range specs {
			specs[i] = task.Job(first + i)
		}
		_, err := q.Enqueue(t.Context(), specs...)
		require.NoError(t, err)
	}
}

func awaitSuccesses(t *testing.T, q *queue.Queue, count int) {
	t.Helper()
	require.Eventually(t, func() bool {
		counts, err := q.Counts(t.Context())
		return err == nil && counts[queue.Succeeded] >= count
	}, patience, glance)
}

func number(t *testing.T, db *sql.DB, query string) (n int) {
	t.Helper()
	require.NoError(t, db.QueryRowContext(t.Context(), query).Scan(&n))
	return n
}

// ledger counts the runs of each job.
type ledger []atomic.Int32

func (l ledger) handle(_ context.Context, n int) error {
	l[n].Add(1)
	return nil
}

const createEffects = "CREATE TABLE effect (n int)"

// writeEffect stores a job's number in the transaction that finishes it.
func writeEffect(ctx context.Context, n int) error {
	return queue.Complete(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, "INSERT INTO effect VALUES ($1)", n)
		return err
	})
}

func requireEachEffectOnce(t *testing.T, db *sql.DB, jobs int) {
	t.Helper()
	require.Equal(t, []int{jobs, jobs}, []int{
		number(t, db, "SELECT count(*) FROM effect"), number(t, db, "SELECT count(DISTINCT n) FROM effect"),
	})
}
