//go:build integration

package sqlqueue

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

const task = queue.Kind[int]("task")

const patience, glance = 10 * time.Minute, 250 * time.Millisecond

func newQueue(t *testing.T, store queue.Store, telemetry work.Telemetry) *queue.Queue {
	q, err := queue.New(store, queue.Config{Telemetry: telemetry})
	require.NoError(t, err)
	return q
}

func (d *database) node() *queue.Queue {
	return newQueue(d.t, d.open(sqlserverstore.Config{}), quiet())
}

// serve runs a worker until the returned function is called, or the test ends.
func serve(t *testing.T, q *queue.Queue, cfg queue.WorkerConfig, handler work.Handler[int]) (stop func() error) {
	worker, err := queue.NewWorker(q, cfg)
	require.NoError(t, err)
	task.Handle(worker, handler)
	ctx, cancel := context.WithCancel(t.Context())
	var running errgroup.Group
	running.Go(func() error { return worker.Run(ctx) })
	t.Cleanup(func() { _ = running.Wait() })
	return func() error {
		cancel()
		return running.Wait()
	}
}

func nothing(context.Context, int) error { return nil }

func enqueue(t *testing.T, q *queue.Queue, count int, options ...queue.Option) []queue.Receipt {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	receipts, err := task.EnqueueMany(t.Context(), q, numbers, options...)
	require.NoError(t, err)
	return receipts
}

func awaitCount(t *testing.T, q *queue.Queue, state queue.State, count int) {
	t.Helper()
	require.Eventually(t, func() bool {
		counts, err := q.Counts(t.Context())
		return err == nil && counts[state] >= count
	}, patience, glance)
}

func TestEightNodesMigrateAtOnce(t *testing.T) {
	d := newDatabase(t, true)
	var nodes errgroup.Group
	for range 8 {
		nodes.Go(func() error {
			store, err := sqlserverstore.Open(t.Context(), d.proxied, sqlserverstore.Config{Telemetry: quiet()})
			if err != nil {
				return err
			}
			defer store.Close()
			_, err = task.Enqueue(t.Context(), newQueue(t, store, quiet()), 1)
			return err
		})
	}
	require.NoError(t, nodes.Wait())
	counts, err := d.node().Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 8, counts[queue.Ready])
}

func TestADBAMigratesAndTheProgramOnlyReadsAndWrites(t *testing.T) {
	server, login := env.SQLServer(t), testenv.UniqueName("app")
	const password = "Only-for-this-test-1"
	server.Admin(t, "CREATE LOGIN "+login+" WITH PASSWORD = '"+password+"'")
	server.DropLater(t, "LOGIN "+login)
	d := newDatabase(t, true)
	cfg := sqlserverstore.Config{Schema: "jobs", NoMigrate: true, Telemetry: quiet()}
	_, err := sqlserverstore.Open(t.Context(), d.proxied, cfg)
	require.ErrorIs(t, err, queue.ErrNoSchema)

	script, err := sqlserverstore.MigrationSQL("jobs")
	require.NoError(t, err)
	for _, batch := range []string{script, script, "CREATE USER " + login + " FOR LOGIN " + login, "GRANT SELECT, INSERT, UPDATE, DELETE ON SCHEMA::jobs TO " + login} {
		_, err := d.SQL().Exec(batch)
		require.NoError(t, err)
	}
	d.proxied += ";User ID=" + login + ";Password=" + password
	q := newQueue(t, d.open(sqlserverstore.Config{Schema: "jobs"}), quiet())
	require.NoError(t, q.SetLimit(t.Context(), queue.Scope{Group: "g"}, queue.Limit{Concurrency: 1}))
	batch := task.Batch(queue.OnSuccess, 0)
	_, err = q.Enqueue(t.Context(), batch, task.Job(1, queue.InBatch(batch.ID()), queue.Unique("k"), queue.LimitKey("g", "k")))
	require.NoError(t, err)
	stop := serve(t, q, queue.WorkerConfig{}, nothing)
	awaitCount(t, q, queue.Succeeded, 2)
	require.NoError(t, errors.Join(stop(), q.Delete(t.Context(), batch.ID())))

	_, err = d.SQL().Exec(`UPDATE jobs.store_format SET version = 99, usable_from = 99`)
	require.NoError(t, err)
	_, err = sqlserverstore.Open(t.Context(), d.proxied, cfg)
	require.ErrorIs(t, err, queue.ErrFormatTooNew)
}

func TestFormat1IsUpgradedWithItsJobs(t *testing.T) {
	d := newDatabase(t, true)
	enqueue(t, d.node(), 3)
	_, err := d.SQL().Exec(`ALTER TABLE jobmill.job DROP COLUMN moved; UPDATE jobmill.store_format SET version = 1;`)
	require.NoError(t, err)
	_, err = sqlserverstore.Open(t.Context(), d.proxied, sqlserverstore.Config{NoMigrate: true, Telemetry: quiet()})
	require.ErrorIs(t, err, queue.ErrFormatTooOld)

	q := d.node()
	page, err := q.List(t.Context(), queue.Filter{}, queue.Page{})
	require.NoError(t, err)
	require.Len(t, page.Jobs, 3)
	assert.Equal(t, page.Jobs[0].CreatedAt, page.Jobs[0].EnteredAt)
	stop := serve(t, q, queue.WorkerConfig{}, nothing)
	awaitCount(t, q, queue.Succeeded, 3)
	require.NoError(t, stop())
}

func TestAnEnqueueOfAnySizeIsOneRoundTrip(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	enqueue(t, q, 1)
	var specs []queue.Spec
	for i := range 3000 {
		specs = append(specs, task.Job(i, queue.Unique(strings.Repeat("k", 1+i%300))))
	}
	before := d.proxy.RoundTrips.Load()
	enqueue(t, q, 3000)
	_, err := q.Enqueue(t.Context(), specs...)
	require.NoError(t, err)
	assert.EqualValues(t, 2, d.proxy.RoundTrips.Load()-before)
}

func TestAnIdleNodeMakesAtMostFiveQueriesASecond(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	enqueue(t, q, 1)
	serve(t, q, queue.WorkerConfig{}, nothing)
	awaitCount(t, q, queue.Succeeded, 1)
	const seconds = 30
	before := d.proxy.RoundTrips.Load()
	<-time.After(seconds * time.Second)
	queries := d.proxy.RoundTrips.Load() - before
	t.Logf("%.2f queries a second", float64(queries)/seconds)
	assert.LessOrEqual(t, queries, int64(5*seconds))
}

func TestAnOpenTransactionStallsOnlyItsOwnKey(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d := newDatabase(t, snapshotReads)
		q := d.node()
		serve(t, q, queue.WorkerConfig{}, nothing)
		tx, err := d.SQL().BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer tx.Rollback()
		held, err := task.EnqueueTx(t.Context(), q, tx, 1, queue.Unique("held"), queue.OnDuplicate(queue.IgnoreDuplicate), queue.LimitKey("g", "k"))
		require.NoError(t, err)

		var rival queue.Receipt
		var waiting errgroup.Group
		waiting.Go(func() (err error) {
			rival, err = task.Enqueue(t.Context(), q, 2, queue.Unique("held"), queue.OnDuplicate(queue.IgnoreDuplicate))
			return err
		})
		for _, option := range []queue.Option{queue.Priority(0), queue.Unique("free"), queue.LimitKey("g", "k"), queue.Replace("other")} {
			_, err := queue.Await[int](t.Context(), q, enqueue(t, q, 1, option)[0].ID)
			require.NoError(t, err)
		}
		require.NoError(t, errors.Join(tx.Commit(), waiting.Wait()))
		assert.Equal(t, queue.Receipt{ID: held.ID, Duplicate: true}, rival)
		awaitCount(t, q, queue.Succeeded, 5)
	})
}

func TestAWorkerBlockedByAnOpenTransactionKeepsItsLease(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	started, finish := make(chan struct{}, 2), make(chan struct{})
	parent := enqueue(t, q, 1)[0].ID
	serve(t, q, queue.WorkerConfig{}, func(context.Context, int) error {
		started <- struct{}{}
		<-finish
		return nil
	})
	<-started
	tx, err := d.SQL().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	_, err = task.EnqueueTx(t.Context(), q, tx, 2, queue.WaitFor(queue.OnSuccess, parent))
	require.NoError(t, err)
	close(finish)

	// Four leases are long enough for the timeout of a blocked call to have outgrown one.
	for began, poll := time.Now(), time.Tick(200*time.Millisecond); time.Since(began) < time.Minute; <-poll {
		var left int64
		require.NoError(t, d.SQL().QueryRow(`SELECT MIN(expires) - DATEDIFF_BIG(microsecond, CAST('1970-01-01' AS datetime2), SYSUTCDATETIME()) FROM jobmill.worker`).Scan(&left))
		require.Positive(t, left, "after %v", time.Since(began))
	}
	require.NoError(t, tx.Commit())
	awaitCount(t, q, queue.Succeeded, 2)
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
		require.NoError(t, tx.QueryRow(`SELECT transaction_isolation_level, @@OPTIONS, @@LOCK_TIMEOUT, @@TRANCOUNT FROM sys.dm_exec_sessions WHERE session_id = @@SPID`).
			Scan(&all[0], &all[1], &all[2], &all[3]))
		return all
	}
	before := options()
	_, err = task.EnqueueTx(t.Context(), q, tx, 1)
	require.NoError(t, err)
	_, err = task.EnqueueTx(t.Context(), q, tx, 2, queue.Unique("k"), queue.WaitFor(queue.OnEnd, queue.NewID()))
	require.ErrorIs(t, err, queue.ErrNotFound)
	assert.Equal(t, before, options())
	require.NoError(t, tx.Commit())
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, counts.Unfinished())
}

func TestUnderTheHostWithAReplica(t *testing.T) {
	primary, replica := newDatabase(t, true), newDatabase(t, true) // Another database shows which one answers.
	enqueue(t, newQueue(t, replica.open(sqlserverstore.Config{Schema: "app"}), quiet()), 7)
	file := filepath.Join(t.TempDir(), "settings.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"QueueDb": {"Schema": "app"}}`), 0o600))
	variables := map[string]string{"QueueDb__ConnectionString": primary.proxied + ";Max Pool Size=3", "QueueReplicaDb__ConnectionString": replica.proxied}

	var log strings.Builder
	code := host.New(func(q *queue.Queue) loop.JobFunc {
		return func(ctx context.Context) error {
			_, err := queue.Await[int](ctx, q, enqueue(t, q, 1)[0].ID)
			counts, countErr := q.Counts(ctx)
			assert.Equal(t, 7, counts[queue.Ready])
			_, listErr := q.List(ctx, queue.Filter{}, queue.Page{})
			_, historyErr := q.History(ctx, time.Hour)
			return errors.Join(err, countErr, listErr, historyErr)
		}
	}, sqlfactory.Provide, sqlserverstore.Provide, queue.Provide, task.Provide(func(*slog.Logger) work.Handler[int] { return nothing })).
		Run(t.Context(), []string{"-Once", "-Configuration", file}, func(name string) string { return variables[name] }, io.Discard, &log)
	require.Zero(t, code, log.String())
	assert.Contains(t, log.String(), "handler_pool_size=3")
	assert.Contains(t, log.String(), "smaller than the worker's slot count")
}

func TestFilehashTakesAConnectionString(t *testing.T) {
	d, dir := newDatabase(t, true), t.TempDir()
	binary := filepath.Join(t.TempDir(), "filehash")
	output, err := exec.Command("go", "build", "-o", binary, "github.com/jobmill/jobmill/jobs/filehash").CombinedOutput()
	require.NoError(t, err, "%s", output)
	hashes := func(files map[string]string) {
		var want strings.Builder
		for _, name := range slices.Sorted(maps.Keys(files)) {
			require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(files[name]), 0o600))
			fmt.Fprintf(&want, "%x  %s\n", sha256.Sum256([]byte(files[name])), name)
		}
		manifest, err := exec.Command(binary, "-Directory", dir, "-Once", "-Database", d.proxied).Output()
		require.NoError(t, err)
		assert.Equal(t, want.String(), string(manifest))
	}
	hashes(map[string]string{"a": "1", "A": "2", "a b": "3", "é'": "4", "gone": "5"})
	require.NoError(t, os.Remove(filepath.Join(dir, "gone")))
	hashes(map[string]string{"a": "9", "A": "2", "a b": "3", "é'": "4"})
}
