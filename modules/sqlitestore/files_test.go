package sqlitestore_test

import (
	"context"
	"errors"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

// startWorker returns once a worker runs, with a channel for the error of its Run.
func startWorker(t *testing.T, q *queue.Queue) <-chan error {
	const ping = queue.Kind[int]("ping")
	worker := must(queue.NewWorker(q, queue.WorkerConfig{}))
	ping.Handle(worker, func(context.Context, int) error { return nil })
	stopped, returned := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(returned)
		stopped <- worker.Run(t.Context())
	}()
	t.Cleanup(func() { <-returned })
	must(q.Wait(t.Context(), must(ping.Enqueue(t.Context(), q, 0)).ID))
	return stopped
}

func skipWhereOpenFilesStay(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows does not let an open file be deleted or renamed")
	}
}

func TestNoJobIsAcceptedIntoAFileThatTheNextStartWillNotOpen(t *testing.T) {
	skipWhereOpenFilesStay(t)
	for name, c := range map[string]struct {
		harm    func(path string) error
		says    string
		keptIn  string // The suffix of the file that must still have the jobs that came before. "-" means none.
		wasKept int
	}{
		"all are deleted": {says: "jobs.db has been deleted", keptIn: "-", harm: func(path string) error {
			return errors.Join(os.Remove(path), os.Remove(path+"-wal"), os.Remove(path+"-shm"))
		}},
		"the index is deleted": {says: "-shm has been deleted", wasKept: 20, harm: func(path string) error {
			return os.Remove(path + "-shm")
		}},
		"the log is deleted": {says: "-wal has been deleted", wasKept: 20, harm: func(path string) error {
			return os.Remove(path + "-wal")
		}},
		"the log is replaced": {says: "-wal has been replaced", keptIn: "-", harm: func(path string) error {
			return os.Rename(path+".copy", path+"-wal")
		}},
		"it is renamed": {says: "deleted or renamed", keptIn: ".moved", wasKept: 20, harm: func(path string) error {
			return os.Rename(path, path+".moved")
		}},
		"a copy is moved over it": {says: "has been replaced", harm: func(path string) error { return os.Rename(path+".copy", path) }},
		"a copy is written over it": {says: "something other than SQLite", keptIn: "-", harm: func(path string) error {
			err := os.WriteFile(path, must(os.ReadFile(path+".copy")), 0o600)
			return errors.Join(err, os.Chtimes(path, time.Time{}, time.Now().Add(time.Second))) // A file's time is coarse.
		}},
	} {
		t.Run(name, func(t *testing.T) {
			path, ctx := newPath(t), t.Context()
			store := open(t, path)
			must(store.DB().Exec(`VACUUM INTO ?`, path+".copy"))
			q := newQueue(t, store)
			stopped := startWorker(t, q)
			must(SendMail.EnqueueMany(ctx, q, make([]Mail, 20)))

			require.NoError(t, c.harm(path))
			_, err := SendMail.Enqueue(ctx, q, Mail{})
			require.ErrorIs(t, err, queue.ErrUnusable)
			require.ErrorContains(t, <-stopped, c.says)
			require.NoError(t, store.Close())
			if c.keptIn != "-" {
				assert.Equal(t, c.wasKept, must(newQueue(t, open(t, path+c.keptIn)).Counts(ctx))[queue.Ready])
			}
		})
	}
}

func TestEnqueueTxChecksTheFilesToo(t *testing.T) {
	skipWhereOpenFilesStay(t)
	store := open(t, newPath(t))
	tx := must(store.DB().Begin())
	defer tx.Rollback()
	require.NoError(t, os.Remove(store.Path()))
	_, err := SendMail.EnqueueTx(t.Context(), newQueue(t, store), tx, Mail{})
	require.ErrorIs(t, err, queue.ErrUnusable)
}

func TestCheckpointsOfOthersRaiseNoAlarm(t *testing.T) {
	path := newPath(t)
	q, other := newQueue(t, open(t, path)), open(t, path).DB()
	ctx, stop := context.WithCancel(t.Context())
	checkpointed := make(chan error)
	go func() {
		var err error
		for round := 0; err == nil && ctx.Err() == nil; round++ {
			_, err = other.Exec([]string{`PRAGMA wal_checkpoint(PASSIVE)`, `PRAGMA wal_checkpoint(TRUNCATE)`}[round%2])
		}
		checkpointed <- err
	}()
	var err error
	for round := 0; round < 200 && err == nil; round++ {
		_, err = SendMail.Enqueue(ctx, q, Mail{})
	}
	stop()
	require.NoError(t, errors.Join(err, <-checkpointed))
}

func TestAHostHearsOfALostFileWithoutAWorker(t *testing.T) {
	skipWhereOpenFilesStay(t)
	c := dig.New()
	require.NoError(t, errors.Join(sqlitestore.Provide(c), c.Provide(func() (*argparse.Args, error) {
		return argparse.Parse([]string{"-" + sqlitestore.ArgDatabase, newPath(t)})
	})))
	type roots struct {
		dig.In
		Store   *sqlitestore.Store
		Support []func(context.Context) error `group:"support"`
	}
	require.ErrorIs(t, c.Invoke(func(in roots) error {
		defer in.Store.Close()
		require.NoError(t, os.Remove(in.Store.Path()))
		return in.Support[0](t.Context())
	}), queue.ErrUnusable)
}
