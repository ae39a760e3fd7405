//go:build integration

package sqlqueue

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/testing/programtest"
)

func TestAnOpenTransactionStallsOnlyItsOwnKey(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d := newDatabase(t, snapshotReads)
		q := d.node()
		programtest.Serve(t, q, queue.WorkerConfig{}, nothing)
		tx, err := d.SQL().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer tx.Rollback()
		held, err := task.EnqueueTx(t.Context(), q, tx, 1, queue.Unique("held"), queue.OnDuplicate(queue.IgnoreDuplicate),
			queue.LimitKey("g", "k"))
		require.NoError(t, err)

		var rival queue.Receipt
		var waiting errgroup.Group
		waiting.Go(func() (err error) {
			rival, err = task.Enqueue(t.Context(), q, 2, queue.Unique("held"), queue.OnDuplicate(queue.IgnoreDuplicate))
			return err
		})
		for _, option := range []queue.Option{
			queue.Priority(0), queue.Unique("free"), queue.LimitKey("g", "k"), queue.Replace("other"),
		} {
			_, err := queue.Await[int](t.Context(), q, enqueue(t, q, 1, option)[0].ID)
			require.NoError(t, err)
		}
		require.NoError(t, errors.Join(tx.Commit(), waiting.Wait()))
		assert.Equal(t, queue.Receipt{ID: held.ID, Duplicate: true}, rival)
		awaitCount(t, q, queue.Succeeded, 5)
	})
}

func TestAWorkerBlockedByAnOpenTransactionKeepsItsLease(t *testing.T) {
	withAndWithoutSnapshots(t, aBlockedWorkerKeepsItsLease)
}

func aBlockedWorkerKeepsItsLease(t *testing.T, snapshotReads bool) {
	d := newDatabase(t, snapshotReads)
	q := d.node()
	const lease = 5 * time.Second
	started, finish := make(chan struct{}), make(chan struct{})
	receipt, err := task.Enqueue(t.Context(), q, 1)
	require.NoError(t, err)
	programtest.Serve(t, q, queue.WorkerConfig{Lease: lease}, func(_ context.Context, n int) error {
		if n == 1 {
			close(started)
			<-finish
		}
		return nil
	})
	<-started
	tx, err := d.SQL().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	child, err := task.EnqueueTx(t.Context(), q, tx, 2, queue.WaitFor(queue.OnSuccess, receipt.ID))
	require.NoError(t, err)
	close(finish)

	// Meanwhile the worker goes on with other jobs, for several leases.
	for began := time.Now(); time.Since(began) < 3*lease; <-time.After(glance) {
		_, err := queue.Await[int](t.Context(), q, enqueue(t, q, 1)[0].ID)
		require.NoError(t, err)
		age := d.number(
			`SELECT DATEDIFF_BIG(microsecond, CAST('1970-01-01' AS datetime2), SYSUTCDATETIME()) - at FROM jobmill.worker`)
		require.Less(t, age, lease.Microseconds(), "after %v", time.Since(began))
	}
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, counts.Unfinished(), "counts neither wait for the transaction nor see its job")
	require.NoError(t, tx.Commit())
	_, err = queue.Await[int](t.Context(), q, child.ID)
	require.NoError(t, err)
	requireNoRescue(t, q)
}

func TestACallersTransactionKeepsItsOptions(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	level := sql.LevelSerializable
	if env.SQLServer(t).IsBabelfish() {
		level = sql.LevelSnapshot // It has no SERIALIZABLE.
	}
	tx, err := d.SQL().BeginTx(t.Context(), &sql.TxOptions{Isolation: level})
	require.NoError(t, err)
	defer tx.Rollback()
	options := func() (all [4]int) {
		const query = `SELECT transaction_isolation_level, @@OPTIONS, @@LOCK_TIMEOUT, @@TRANCOUNT
			FROM sys.dm_exec_sessions WHERE session_id = @@SPID`
		require.NoError(t, tx.QueryRow(query).Scan(&all[0], &all[1], &all[2], &all[3]))
		return all
	}
	_, err = tx.Exec(`SET XACT_ABORT ON`)
	require.NoError(t, err)
	before := options()
	for _, duplicate := range []bool{false, true} {
		receipt, err := task.EnqueueTx(t.Context(), q, tx, 1, queue.Unique("twice"))
		require.NoError(t, err)
		assert.Equal(t, duplicate, receipt.Duplicate)
	}
	_, err = task.EnqueueTx(t.Context(), q, tx, 2, queue.Unique("k"), queue.WaitFor(queue.OnEnd, queue.NewID()))
	require.ErrorIs(t, err, queue.ErrNotFound)
	assert.Equal(t, before, options())
	require.NoError(t, tx.Commit())
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, counts.Unfinished())
}

func TestARowThatATransactionHoldsIsReportedAsLocked(t *testing.T) {
	d := newDatabase(t, true)
	store := d.open(sqlserverstore.Config{})
	put := &driver.Change{Version: 1, Records: []driver.RecordWrite{
		{Action: driver.Put, Record: driver.Record{RecordKey: driver.RecordKey{Type: "t", Name: "held"}}},
	}}
	_, err := store.In(d.begin()).Write(t.Context(), "", put)
	require.NoError(t, err)
	_, err = store.Write(t.Context(), "", put)
	require.ErrorIs(t, err, driver.ErrLocked)
}

func TestALaneStillWakesForAJobWhoseRemovalIsRolledBack(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d := newDatabase(t, snapshotReads)
		store := d.open(sqlserverstore.Config{})
		q := newQueue(t, store, quiet())
		due := time.Now().Add(time.Hour)
		enqueue(t, q, 1, queue.Replace("k"), queue.At(due))

		tx := d.begin()
		_, err := task.EnqueueTx(t.Context(), q, tx, 2, queue.Replace("k"), queue.At(due.Add(2*time.Hour)))
		require.NoError(t, err)
		enqueue(t, q, 1, queue.At(due.Add(time.Hour))) // This merges the lane's rows.
		require.NoError(t, tx.Rollback())

		rows, err := store.Read(t.Context(), "", &driver.Query{Waking: []driver.WakeQuery{{Until: driver.Never, Limit: 1}}})
		require.NoError(t, err)
		require.Len(t, rows.Waking[0], 1)
		assert.LessOrEqual(t, rows.Waking[0][0].Wake, driver.TimeOf(due))
	})
}

func TestRowsThatTransactionsAppendAreMergedInBoundedSteps(t *testing.T) {
	const appended, perWrite = 1500, 1000
	d := newDatabase(t, true)
	q := d.node()
	tx := d.begin()
	_, err := task.EnqueueTx(t.Context(), q, tx, 1)
	require.NoError(t, err)
	require.NoError(t, tx.Commit())
	// These stand for a long spell of such transactions.
	d.exec(`INSERT INTO jobmill.tally (appended, prefix, measure, item, queue, kind, amount, written)
		SELECT 1, '', 'jobs', 5, 'default', 'task', 1, 0 FROM OPENJSON('[0` + strings.Repeat(",0", appended-1) + `]')`)

	const left = `SELECT COUNT(*) FROM jobmill.tally WHERE appended = 1`
	before := d.number(left)
	enqueue(t, q, 1)
	assert.Equal(t, before-perWrite, d.number(left))
	enqueue(t, q, 1)
	assert.Zero(t, d.number(left))
	assert.EqualValues(t, 1, d.number(`SELECT COUNT(*) FROM jobmill.lane`))
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{3, appended}, []int{counts[queue.Ready], counts[queue.Succeeded]})
}

// holdRow makes an open transaction hold a job's row, by giving the job a child.
func holdRow(t *testing.T, q *queue.Queue, tx *sql.Tx, id queue.ID) {
	_, err := task.EnqueueTx(t.Context(), q, tx, 0, queue.WaitFor(queue.OnEnd, id))
	require.NoError(t, err)
}

func TestADuplicateOfAHeldJobStallsNoOtherEnqueue(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d := newDatabase(t, snapshotReads)
		q := d.node()
		holder := enqueue(t, q, 1, queue.Unique("held"))[0].ID
		tx := d.begin()
		holdRow(t, q, tx, holder)

		var rivals errgroup.Group
		for _, option := range []queue.Option{queue.Unique("held"), queue.Replace("held")} {
			rivals.Go(func() error {
				receipt, err := task.Enqueue(t.Context(), q, 1, option)
				assert.Equal(t, holder, receipt.ID)
				return err
			})
		}
		for n := range 20 {
			enqueue(t, q, 1, queue.Unique(fmt.Sprint(n)))
		}
		require.NoError(t, errors.Join(tx.Rollback(), rivals.Wait()))
	})
}

func TestADeadWorkersHeldJobStopsNoOtherUpkeep(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d := newDatabase(t, snapshotReads)
		direct, err := sqlserverstore.New(t.Context(), d.SQL(), sqlserverstore.Config{Telemetry: quiet()})
		require.NoError(t, err)
		t.Cleanup(func() { direct.Close() })
		q := newQueue(t, direct, quiet())
		jobs := enqueue(t, q, 2)
		for range jobs {
			programtest.Serve(t, d.node(), queue.WorkerConfig{Slots: 1, Lease: 5 * time.Second},
				func(context.Context, int) error {
					<-t.Context().Done()
					return nil
				})
		}
		awaitCount(t, q, queue.Running, len(jobs))
		tx := d.begin()
		holdRow(t, q, tx, jobs[0].ID)
		defer d.proxy.CutOff()()

		programtest.Serve(t, q, queue.WorkerConfig{Lease: 5 * time.Second}, nothing)
		_, err = queue.Await[int](t.Context(), q, jobs[1].ID)
		require.NoError(t, err, "the other worker is rescued")
		require.NoError(t, task.Recur(t.Context(), q, "beat", queue.Recurrence{Cron: "@every 1s"}, 0))
		awaitCount(t, q, queue.Succeeded, 3)
		require.NoError(t, tx.Rollback())
		_, err = queue.Await[int](t.Context(), q, jobs[0].ID)
		require.NoError(t, err)
	})
}
