//go:build integration

package pgqueue

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/testing/programtest"
)

func atEachIsolationLevel(t *testing.T, test func(t *testing.T, address string, level pgx.TxIsoLevel)) {
	for _, level := range []pgx.TxIsoLevel{pgx.ReadCommitted, pgx.RepeatableRead, pgx.Serializable} {
		t.Run(string(level), func(t *testing.T) {
			test(t, newDatabase(t)+"&default_transaction_isolation="+strings.ReplaceAll(string(level), " ", "%20"), level)
		})
	}
}

func newPool(t *testing.T, address string) *pgxpool.Pool {
	pool, err := pgxpool.New(t.Context(), address)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func TestAJobIsEnqueuedIfItsTransactionCommits(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, address string, _ pgx.TxIsoLevel) {
		store, pool := open(t, address, pgstore.Config{}), newPool(t, address)
		q := newQueue(t, store)
		runs := make(ledger, 4)
		programtest.Serve(t, q, queue.WorkerConfig{}, runs.handle)
		job := func(n int) queue.Spec { return task.Job(n, queue.Unique(strconv.Itoa(n))) }

		for n, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
			tx, err := store.DB().Begin()
			require.NoError(t, err)
			_, err = q.EnqueueTx(t.Context(), tx, job(n))
			require.NoError(t, err)
			again, err := q.EnqueueTx(t.Context(), tx, job(n))
			require.NoError(t, errors.Join(err, end(tx)))
			assert.True(t, again[0].Duplicate)
		}
		for n, end := range []func(pgx.Tx, context.Context) error{pgx.Tx.Rollback, pgx.Tx.Commit} {
			tx, err := pool.Begin(t.Context())
			require.NoError(t, err)
			_, err = q.EnqueueIn(t.Context(), store.Tx(tx), job(2+n))
			require.NoError(t, err)
			again, err := q.EnqueueIn(t.Context(), store.Tx(tx), job(2+n))
			require.NoError(t, errors.Join(err, end(tx, t.Context())))
			assert.True(t, again[0].Duplicate)
		}
		awaitSuccesses(t, q, 2)
		assert.Equal(t, []int32{0, 1, 0, 1}, []int32{runs[0].Load(), runs[1].Load(), runs[2].Load(), runs[3].Load()})
	})
}

func TestTransactionsWorkInEachQueryMode(t *testing.T) {
	for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
		t.Run(mode, func(t *testing.T) {
			address := newDatabase(t) + "&default_query_exec_mode=" + mode
			store := open(t, address, pgstore.Config{})
			q := newQueue(t, store)
			require.NoError(t, pgx.BeginFunc(t.Context(), newPool(t, address), func(tx pgx.Tx) error {
				_, err := q.EnqueueIn(t.Context(), store.Tx(tx), task.Job(0, queue.Ordered("tenant", "it's")))
				return err
			}))
			programtest.Serve(t, q, queue.WorkerConfig{}, func(ctx context.Context, n int) error {
				return queue.Complete(ctx, func(tx *sql.Tx) (err error) {
					if n == 0 {
						_, err = q.EnqueueTx(ctx, tx, task.Job(1, queue.Ordered("tenant", "it's")), task.Job(2, queue.Unique(`"\`)))
					}
					return err
				})
			})
			awaitSuccesses(t, q, 3)
		})
	}
}

// Every job updates the same row, so the stricter levels fail many of the transactions.
func TestCompletionsRideOutSerializationFailures(t *testing.T) {
	atEachIsolationLevel(t, func(t *testing.T, address string, level pgx.TxIsoLevel) {
		const jobs, increment = 200, "UPDATE counter SET n = n + 1"
		store := open(t, address, pgstore.Config{})
		execute(t, store.DB(), "CREATE TABLE counter AS SELECT 0 AS n")
		q := newQueue(t, store)
		enqueue(t, q, jobs)
		programtest.Serve(t, q, queue.WorkerConfig{Slots: 4}, func(ctx context.Context, n int) error {
			if n%2 == 0 {
				return store.Complete(ctx, pgx.TxOptions{IsoLevel: level}, func(tx pgx.Tx) error {
					_, err := tx.Exec(ctx, increment)
					return err
				})
			}
			return queue.Complete(ctx, func(tx *sql.Tx) error {
				_, err := tx.ExecContext(ctx, increment)
				return err
			})
		})
		awaitSuccesses(t, q, jobs)
		assert.Equal(t, jobs, number(t, store.DB(), "SELECT n FROM counter"))
		assert.Zero(t, number(t, store.DB(), "SELECT count(*) FROM jobmill.job WHERE errors > 0"))
	})
}

func TestACompletionRidesOutADeadlock(t *testing.T) {
	store := open(t, newDatabase(t)+"&deadlock_timeout=50", pgstore.Config{})
	execute(t, store.DB(), "CREATE TABLE counter AS SELECT id, 0 AS n FROM generate_series(0, 1) id")
	q := newQueue(t, store)
	enqueue(t, q, 2)
	var bothHoldARow sync.WaitGroup
	bothHoldARow.Add(2)
	programtest.Serve(t, q, queue.WorkerConfig{}, func(ctx context.Context, n int) error {
		meet := sync.OnceFunc(func() {
			bothHoldARow.Done()
			bothHoldARow.Wait()
		})
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			if _, err := tx.ExecContext(ctx, "UPDATE counter SET n = n + 1 WHERE id = $1", n); err != nil {
				return err
			}
			meet()
			_, err := tx.ExecContext(ctx, "UPDATE counter SET n = n + 1 WHERE id <> $1", n)
			return err
		})
	})
	awaitSuccesses(t, q, 2)
	assert.Equal(t, 4, number(t, store.DB(), "SELECT sum(n) FROM counter"))
	assert.Zero(t, number(t, store.DB(), "SELECT count(*) FROM jobmill.job WHERE errors > 0"))
}
