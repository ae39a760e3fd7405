//go:build integration

package sqlqueue

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/testing/programtest"
	"github.com/jobmill/jobmill/testing/testenv"
)

const password = "Only-for-this-test-1"

// newLogin must come before the database in which the login gets a user, so that it is dropped after it.
func newLogin(t *testing.T) string {
	server, login := env.SQLServer(t), testenv.UniqueName("app")
	server.Admin(t, "CREATE LOGIN "+login+" WITH PASSWORD = '"+password+"'")
	server.DropLater(t, "LOGIN "+login)
	return login
}

// logInAs makes later stores use a login that may only read and write the schema's rows.
func (d *database) logInAs(login, schema string) {
	d.exec("CREATE USER "+login+" FOR LOGIN "+login, "GRANT SELECT, INSERT, UPDATE, DELETE ON SCHEMA::"+schema+" TO "+login)
	d.proxied += ";User ID=" + login + ";Password=" + password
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
	login := newLogin(t)
	d := newDatabase(t, true)
	cfg := sqlserverstore.Config{Schema: "jobs", NoMigrate: true, Telemetry: quiet()}
	_, err := sqlserverstore.Open(t.Context(), d.proxied, cfg)
	require.ErrorIs(t, err, queue.ErrNoSchema)

	script, err := sqlserverstore.MigrationSQL("jobs")
	require.NoError(t, err)
	d.exec(script, script)
	d.logInAs(login, "jobs")
	q := newQueue(t, d.open(sqlserverstore.Config{Schema: "jobs"}), quiet())
	require.NoError(t, q.SetLimit(t.Context(), queue.Scope{Group: "g"}, queue.Limit{Concurrency: 1}))
	batch := task.Batch(queue.OnSuccess, 0)
	_, err = q.Enqueue(t.Context(), batch,
		task.Job(1, queue.InBatch(batch.ID()), queue.Unique("k"), queue.LimitKey("g", "k")))
	require.NoError(t, err)
	stop := programtest.Serve(t, q, queue.WorkerConfig{}, nothing)
	awaitCount(t, q, queue.Succeeded, 2)
	require.NoError(t, errors.Join(stop(), q.Delete(t.Context(), batch.ID())))
}

func TestARunningNodeStopsWhenTheFormatIsRaised(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	enqueue(t, q, 1)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	task.Handle(worker, nothing)
	var running errgroup.Group
	running.Go(func() error { return worker.Run(t.Context()) })
	awaitCount(t, q, queue.Succeeded, 1)

	d.exec(`UPDATE jobmill.store_format SET version = 99, usable_from = 99`)
	_, enqueueErr := task.Enqueue(t.Context(), q, 1)
	_, txErr := task.EnqueueTx(t.Context(), q, d.begin(), 1)
	for _, err := range []error{running.Wait(), enqueueErr, txErr} {
		require.ErrorIs(t, err, driver.ErrFormatTooNew)
		require.ErrorIs(t, err, driver.ErrUnusable)
	}
	_, err = sqlserverstore.Open(t.Context(), d.proxied, sqlserverstore.Config{Telemetry: quiet()})
	require.ErrorIs(t, err, driver.ErrFormatTooNew)
}
