//go:build integration

package sqlqueue

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/programtest"
)

// onPool opens a store on an application's plain *sql.DB of the given size.
func (d *database) onPool(size int) (*sql.DB, *queue.Queue) {
	pool, err := sql.Open("sqlserver", d.proxied)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { pool.Close() })
	pool.SetMaxOpenConns(size)
	store, err := sqlserverstore.New(d.t.Context(), pool, sqlserverstore.Config{Telemetry: quiet()})
	require.NoError(d.t, err)
	d.t.Cleanup(func() { assert.NoError(d.t, store.Close()) })
	assert.Equal(d.t, size, pool.Stats().MaxOpenConnections, "the pool keeps its own limit")
	return pool, newQueue(d.t, store, quiet())
}

func requireNoRescue(t *testing.T, q *queue.Queue) {
	page, err := q.List(t.Context(), queue.Filter{}, queue.Page{Size: queue.MaxPage})
	require.NoError(t, err)
	for _, job := range page.Jobs {
		require.Zero(t, job.Crashes)
	}
}

func TestS21_HandlersThatUseUpThePoolLoseNoLease(t *testing.T) {
	d := newDatabase(t, true)
	pool, q := d.onPool(5)
	enqueue(t, q, 5)
	runs := make(ledger, 5)
	cfg := queue.WorkerConfig{Slots: 5, Lease: 3 * time.Second}
	programtest.Serve(t, q, cfg, func(ctx context.Context, n int) error {
		conn, err := pool.Conn(ctx)
		if err != nil {
			return err
		}
		defer conn.Close()
		return errors.Join(runs.handle(ctx, n), work.Sleep(ctx, 10*time.Second))
	})
	watcher := d.node()
	awaitCount(t, watcher, queue.Running, 5)
	programtest.Serve(t, watcher, cfg, runs.handle)
	awaitCount(t, watcher, queue.Succeeded, 5)
	runs.requireEachOnce(t)
	requireNoRescue(t, watcher)
}

func TestS22_AnOutageCostsOnlyItsTime(t *testing.T) {
	const jobs, beat = 500, queue.Kind[int]("beat")
	d := newDatabase(t, true)
	q := d.node()
	enqueue(t, q, jobs)
	require.NoError(t, beat.Recur(t.Context(), q, "beat", queue.Recurrence{Cron: "@every 2s", Overlap: true},
		0, queue.On("unserved")))
	var warnings logs
	runs := make(ledger, jobs)
	join := func() {
		node := newQueue(t, d.open(sqlserverstore.Config{}), warnings.telemetry())
		programtest.Serve(t, node, queue.WorkerConfig{Lease: 5 * time.Second}, func(ctx context.Context, n int) error {
			return errors.Join(runs.handle(ctx, n), work.Sleep(ctx, 200*time.Millisecond))
		})
	}
	join()
	join()
	awaitCount(t, q, queue.Succeeded, jobs/4)

	restore, before := d.proxy.CutOff(), d.proxy.Dials.Load()
	<-time.After(20 * time.Second)
	restore()
	restored := time.Now()
	assert.Less(t, d.proxy.Dials.Load()-before, int64(400), "retries back off")
	join() // This node never saw the outage.

	awaitCount(t, q, queue.Succeeded, jobs)
	runs.requireEachOnce(t)
	requireNoRescue(t, q)
	assert.Contains(t, warnings.String(), "keeps trying")
	require.Eventually(t, func() bool {
		list, err := q.Recurring(t.Context())
		return err == nil && list[0].LastAt.After(restored)
	}, patience, glance)
}

func TestS23_ASilentNetworkHoldsNothingUpForLong(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	enqueue(t, q, 1)
	stop := programtest.Serve(t, q, queue.WorkerConfig{}, nothing)
	awaitCount(t, q, queue.Succeeded, 1)
	d.proxy.Swallow()
	release := d.proxy.Hold() // New connections get no answer either.

	began := time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	_, err := task.Enqueue(ctx, q, 2)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	assert.Less(t, time.Since(began), 4*time.Second)
	require.NoError(t, stop())
	assert.Less(t, time.Since(began), 20*time.Second)

	release()
	for range 2 * sqlserverstore.MaxConnections {
		enqueue(t, q, 1) // A dead connection would swallow one of these.
	}
}

func TestS24_AClaimWorksAfterASerializableTransaction(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d := newDatabase(t, snapshotReads)
		pool, q := d.onPool(1)
		level := "SERIALIZABLE"
		if env.SQLServer(t).IsBabelfish() {
			level = "SNAPSHOT" // It has no SERIALIZABLE, and no error 650.
		}
		dirty := func() {
			_, err := pool.Exec("SET TRANSACTION ISOLATION LEVEL " + level +
				"; BEGIN TRANSACTION; INSERT INTO effect VALUES (0); COMMIT")
			require.NoError(t, err)
		}
		dirty()
		var warnings logs
		// The store borrows that very connection.
		store, err := sqlserverstore.New(t.Context(), pool, sqlserverstore.Config{Telemetry: warnings.telemetry()})
		require.NoError(t, err)
		defer store.Close()
		dirty()
		enqueue(t, q, 3)
		stop := programtest.Serve(t, newQueue(t, store, warnings.telemetry()), queue.WorkerConfig{Slots: 1},
			func(ctx context.Context, _ int) error {
				return queue.Complete(ctx, func(tx *sql.Tx) error {
					_, err := tx.ExecContext(ctx, `INSERT INTO effect VALUES (1)`)
					return err
				})
			})
		awaitCount(t, q, queue.Succeeded, 3)
		require.NoError(t, stop())
		assert.Contains(t, warnings.String(), "a pool of one connection")
		for line := range strings.Lines(warnings.String()) {
			assert.Regexp(t, "a pool of one connection|handlers share is used up", line, "no call failed")
		}
	})
}
