package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

func newQueue(t *testing.T, store queue.Store) *queue.Queue {
	t.Helper()
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	return q
}

func requireRefusedUntouched(t *testing.T, path, want string) {
	t.Helper()
	before, err := os.ReadFile(path)
	require.NoError(t, err)
	_, err = sqlitestore.Open(t.Context(), path)
	require.ErrorContains(t, err, want)
	require.ErrorContains(t, err, path)
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, before, after)
	beside, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, beside, 1)
}

func TestAFileThatIsNoDatabaseIsRefusedUntouched(t *testing.T) {
	for _, content := range []string{"\n", "hi", "SQLite format 3", strings.Repeat("a line of notes\n", 1000)} {
		path := newPath(t)
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
		requireRefusedUntouched(t, path, "not a SQLite database")
	}
}

func TestANewerFormatOpensOnlyIfItSaysThatItCan(t *testing.T) {
	path := newPath(t)
	upgrade := func(statement string) {
		store := open(t, path)
		_, err := store.DB().Exec(statement)
		require.NoError(t, errors.Join(err, store.Close()))
	}
	upgrade(`UPDATE jobmill_schema SET version = 99`)
	upgrade(`UPDATE jobmill_schema SET usable_from = 99`)
	requireRefusedUntouched(t, path, "upgrade the program")
}

func TestBadPathsAreExplained(t *testing.T) {
	for path, want := range map[string]string{
		"": "not a file's path", ":memory:": "not a file's path", "file:jobs.db?mode=memory": "not a file's path",
		"Server=db;Password=hunter2": "looks like a connection string",
		t.TempDir():                  "not a SQLite database", filepath.Join(t.TempDir(), "missing", "jobs.db"): "directory must exist",
	} {
		_, err := sqlitestore.Open(t.Context(), path)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	odd := filepath.Join(t.TempDir(), "a b#c%20é&.db")
	open(t, odd)
	assert.FileExists(t, odd)
}

func TestEveryConnectionIsDurable(t *testing.T) {
	store := open(t, newPath(t))
	check := func(tx *sql.Tx) error {
		var mode string
		var synchronous int
		err := tx.QueryRow(`SELECT * FROM pragma_journal_mode, pragma_synchronous`).Scan(&mode, &synchronous)
		assert.Equal(t, []any{"wal", 2}, []any{mode, synchronous})
		return err
	}
	tx, err := store.DB().Begin()
	require.NoError(t, err)
	require.NoError(t, errors.Join(check(tx), tx.Rollback()))
	require.NoError(t, completeOne(t, newQueue(t, store), check))
}

// completeOne runs one job that calls Complete, and returns Complete's error.
func completeOne(t *testing.T, q *queue.Queue, effect func(*sql.Tx) error) (result error) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	_, err := SendMail.Enqueue(ctx, q, Mail{}, queue.MaxAttempts(1))
	require.NoError(t, err)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	SendMail.Handle(worker, func(ctx context.Context, _ Mail) error {
		defer stop()
		result = queue.Complete(ctx, effect)
		return result
	})
	require.NoError(t, worker.Run(ctx))
	return result
}

func TestAnEffectCannotCommitOrOutliveItsTransaction(t *testing.T) {
	store := open(t, newPath(t))
	q := newQueue(t, store)
	_, err := store.DB().Exec(`CREATE TABLE effect (n INTEGER PRIMARY KEY, parent REFERENCES effect DEFERRABLE INITIALLY DEFERRED)`)
	require.NoError(t, err)
	for _, statement := range []string{`COMMIT`, `INSERT OR ROLLBACK INTO effect (n) VALUES (1)`, `INSERT INTO effect VALUES (5, 6)`} {
		require.Error(t, completeOne(t, q, func(tx *sql.Tx) error {
			for _, each := range []string{`INSERT INTO effect (n) VALUES (1)`, statement, `INSERT INTO effect (n) VALUES (2)`} {
				_, _ = tx.Exec(each)
			}
			return nil
		}), statement)
	}
	var rows int
	require.NoError(t, store.DB().QueryRow(`SELECT count(*) FROM effect`).Scan(&rows))
	assert.Zero(t, rows)
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 3, counts[queue.Failed])
}

func TestATransactionOnAnotherDatabaseIsRefused(t *testing.T) {
	tx, err := open(t, newPath(t)).DB().Begin()
	require.NoError(t, err)
	defer tx.Rollback()
	_, err = SendMail.EnqueueTx(t.Context(), newQueue(t, open(t, newPath(t))), tx, Mail{})
	require.ErrorContains(t, err, "another database")
}

func TestAClosedStoreSaysSo(t *testing.T) {
	store := open(t, newPath(t))
	q := newQueue(t, store)
	require.NoError(t, store.Close())
	_, err := SendMail.Enqueue(t.Context(), q, Mail{})
	require.ErrorIs(t, err, sqlitestore.ErrClosed)
	_, err = q.Counts(t.Context())
	require.ErrorIs(t, err, sqlitestore.ErrClosed)
}

func TestWorkerMistakesAreErrors(t *testing.T) {
	q := newQueue(t, open(t, newPath(t)))
	for want, cfg := range map[string]queue.WorkerConfig{
		"Slots is -1": {Slots: -1}, "Lease is 15ns": {Lease: 15}, "Timeout is": {Timeout: -1},
		"invalid name": {Queues: []string{"a b"}}, "twice": {Queues: []string{"a", "a"}},
	} {
		_, err := queue.NewWorker(q, cfg)
		require.ErrorContains(t, err, want)
	}
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	require.ErrorContains(t, worker.Run(t.Context()), "no handlers")
	for range 2 {
		SendMail.Handle(worker, func(context.Context, Mail) error { return nil })
	}
	require.ErrorContains(t, worker.Run(t.Context()), "two handlers")
}

func TestWiringOnAPlainContainer(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	const SendReminder = queue.Kind[Mail]("reminder")
	var sent []string
	sender := func(label string) any {
		return func(*sqlitestore.Store) work.Handler[Mail] {
			return func(context.Context, Mail) error {
				sent = append(sent, label)
				if len(sent) == 2 {
					stop()
				}
				return nil
			}
		}
	}
	c := dig.New()
	require.NoError(t, errors.Join(
		c.Provide(func() (*argparse.Args, error) {
			return argparse.Parse([]string{"-" + sqlitestore.ArgDatabase, newPath(t)})
		}),
		c.Provide(func() *queue.WorkerConfig { return &queue.WorkerConfig{Slots: 1} }),
		sqlitestore.Provide(c), queue.Provide(c), SendMail.Provide(sender("mail"))(c), SendReminder.Provide(sender("reminder"))(c),
		SendMail.ProvideRecurring("digest", queue.Recurrence{Cron: "0 0 1 1 *"}, Mail{})(c),
	))
	type roots struct {
		dig.In
		Queue   *queue.Queue
		Checks  []func(context.Context) error `group:"checks"`
		Workers []func(context.Context) error `group:"workers"`
		Closers []func(context.Context) error `group:"closers"`
	}
	require.NoError(t, c.Invoke(func(in roots) error {
		for _, check := range in.Checks {
			require.NoError(t, check(ctx))
		}
		recurring, err := in.Queue.Recurring(ctx)
		require.NoError(t, err)
		assert.Len(t, recurring, 1)
		_, err = in.Queue.Enqueue(ctx, SendMail.Job(Mail{}, queue.Priority(1)), SendReminder.Job(Mail{}))
		return errors.Join(err, in.Workers[0](ctx), in.Closers[0](ctx))
	}))
	assert.Equal(t, []string{"mail", "reminder"}, sent)
}
