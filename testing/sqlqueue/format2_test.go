//go:build integration

package sqlqueue

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
)

// shown is what the release of format 2 showed of the rows that it had written.
type shown struct {
	Now       time.Time
	Jobs      map[string]*queue.Job
	Settings  *queue.Settings
	Recurring []queue.Recurring
	History   []queue.Minute
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// newOldDatabase returns a database of format 2, whose worker has died while it ran a job.
func newOldDatabase(t *testing.T) (d *database, before shown) {
	d = newDatabase(t, true)
	d.exec(readFile(t, "../../modules/sqlserverstore/testdata/format2.sql"), readFile(t, "testdata/format2_rows.sql"))
	d.exec(`UPDATE jobmill.worker SET expires = 1`)
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "testdata/format2.json")), &before))
	return d, before
}

// config sets a store's clock to just after the rows were written.
func (s shown) config() sqlserverstore.Config {
	offset := time.Until(s.Now.Add(time.Second))
	return sqlserverstore.Config{ClockOffset: func() time.Duration { return offset }, Telemetry: quiet()}
}

func appQueue(t *testing.T, store queue.Store) *queue.Queue {
	q, err := queue.New(store, queue.Config{Prefix: "app", Telemetry: quiet()})
	require.NoError(t, err)
	return q
}

func assertSameJSON(t *testing.T, want, got any, what string) {
	t.Helper()
	wanted, err := json.Marshal(want)
	require.NoError(t, err)
	found, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, string(wanted), string(found), what)
}

const oldTables = `SELECT COUNT(*) FROM sys.tables WHERE name LIKE 'format2%'`

func TestFormat2MigratesWhole(t *testing.T) {
	d, before := newOldDatabase(t)
	store := d.open(before.config())
	q := appQueue(t, store)
	assert.Zero(t, d.number(oldTables))

	for name, want := range before.Jobs {
		got, err := q.Job(t.Context(), want.ID)
		require.NoError(t, err, name)
		if name == "running" { // It goes back in line, as after a rescue.
			require.Len(t, got.Errors, 1)
			want.State = queue.Ready
			want.Crashes = 1
			want.Errors = got.Errors
			want.At = got.At
			want.EnteredAt = got.EnteredAt
		}
		want.ErrorCount = len(want.Errors) // Format 2 neither counted nor numbered them.
		got.Held = ""                      // Nor did it say why a job waits.
		for i := range want.Errors {
			want.Errors[i].Number = i + 1
		}
		assertSameJSON(t, want, got, name)
	}
	settings, err := q.Settings(t.Context())
	require.NoError(t, err)
	assertSameJSON(t, before.Settings, settings, "the settings")
	recurring, err := q.Recurring(t.Context())
	require.NoError(t, err)
	assertSameJSON(t, before.Recurring, recurring, "the recurring jobs")
	history, err := q.History(t.Context(), time.Hour)
	require.NoError(t, err)
	for _, minute := range before.History {
		at := slices.IndexFunc(history, func(found queue.Minute) bool { return found.At.Equal(minute.At) })
		require.GreaterOrEqual(t, at, 0)
		assert.InDelta(t, minute.Waited, history[at].Waited, float64(time.Millisecond))
		minute.Waited = history[at].Waited
		assertSameJSON(t, minute, history[at], "the history")
	}
	counts, err := newQueue(t, store, quiet()).Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 1, counts[queue.Ready], "the job of the other prefix")

	migratedJobsGoOn(t, q, before.Jobs)
}

func migratedJobsGoOn(t *testing.T, q *queue.Queue, jobs map[string]*queue.Job) {
	const text = queue.Kind[string]("task")
	receipt, err := text.Enqueue(t.Context(), q, "", queue.Unique("ready"))
	require.NoError(t, err)
	assert.Equal(t, queue.Receipt{ID: jobs["ready"].ID, Duplicate: true}, receipt)
	require.NoError(t, q.Resume(t.Context(), "held"))
	require.NoError(t, q.Retry(t.Context(), jobs["failed"].ID))
	require.NoError(t, q.RunNow(t.Context(), jobs["scheduled"].ID))

	worker, err := queue.NewWorker(q, queue.WorkerConfig{Queues: []string{"default", "held"}})
	require.NoError(t, err)
	text.Handle(worker, func(ctx context.Context, name string) error {
		if name != "orphan" {
			return nil
		}
		result, err := queue.ParentResult[string](ctx, jobs[name].Parents[0].ID)
		assert.Equal(t, "gone 'result'", result)
		return err
	})
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)
	for state, names := range map[queue.State][]string{
		queue.Succeeded: {
			"failed", "revivable", "scheduled", "waiting", "held member", "batch", "orphan", "running", "ready",
		},
		queue.Scheduled: {"retrying"},
		queue.Ready:     {"limited"}, // Its key's one start a day was spent in format 2.
	} {
		for _, name := range names {
			job, err := q.Job(t.Context(), jobs[name].ID)
			require.NoError(t, err)
			assert.Equal(t, state, job.State, name)
		}
	}
}

func TestFormat1IsUpgradedWithItsJobs(t *testing.T) {
	d, before := newOldDatabase(t)
	d.exec(`ALTER TABLE jobmill.job DROP COLUMN moved; UPDATE jobmill.store_format SET version = 1;`)
	_, err := sqlserverstore.Open(t.Context(), d.proxied, sqlserverstore.Config{NoMigrate: true, Telemetry: quiet()})
	require.ErrorIs(t, err, driver.ErrFormatTooOld)

	page, err := appQueue(t, d.open(before.config())).List(t.Context(), queue.Filter{}, queue.Page{})
	require.NoError(t, err)
	assert.Len(t, page.Jobs, len(before.Jobs))
}

func TestAMigrationRefusesWhileAnOlderWorkerLives(t *testing.T) {
	d, _ := newOldDatabase(t)
	d.exec(`UPDATE jobmill.worker SET expires = CAST(9000000000000000000 AS bigint)`)
	_, err := sqlserverstore.Open(t.Context(), d.proxied, sqlserverstore.Config{Telemetry: quiet()})
	require.ErrorIs(t, err, driver.ErrOlderWorkers)
	require.ErrorContains(t, err, `"old-node"`)

	script, err := sqlserverstore.MigrationSQL("")
	require.NoError(t, err)
	_, err = d.SQL().Exec(script)
	require.ErrorContains(t, err, "Workers of an older release are running: old-node.")
	assert.EqualValues(t, 2, d.number(`SELECT version FROM jobmill.store_format`))
	assert.Zero(t, d.number(oldTables))
}

func TestNodesThatOnlyReadAndWriteFinishAnInterruptedCopyTogether(t *testing.T) {
	const extra = 1600
	login := newLogin(t)
	d, before := newOldDatabase(t)
	d.exec(`INSERT INTO jobmill.job (id, prefix, queue, kind, state, since, priority, max_attempts, created,
			key_hash, key_group, payload)
		SELECT LOWER(CAST(NEWID() AS char(36))), '', 'default', 'task', 3, 5, 0, 1, 5, '', '', N'0'
		FROM OPENJSON('[0` + strings.Repeat(",0", extra-1) + `]')`)
	script, err := sqlserverstore.MigrationSQL("")
	require.NoError(t, err)
	d.exec(script, script)
	d.logInAs(login, "jobmill")
	_, err = d.SQL().Exec(`INSERT INTO jobmill.job (id, prefix, queue, kind, state, since) VALUES ('', '', '', '', 3, 0)`)
	require.Error(t, err, "an enqueue of the older release")

	// A store reads its clock for each batch, which gives a place to stop it.
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	const copied = `SELECT COUNT(*) FROM jobmill.job`
	_, err = sqlserverstore.Open(ctx, d.proxied,
		sqlserverstore.Config{Telemetry: quiet(), ClockOffset: func() time.Duration {
			if d.number(copied) > 0 {
				interrupt()
			}
			return 0
		}})
	require.ErrorIs(t, err, context.Canceled)
	assert.Less(t, d.number(copied), int64(extra))
	_, err = sqlserverstore.Open(t.Context(), d.proxied, sqlserverstore.Config{ReadOnly: true, Telemetry: quiet()})
	require.ErrorIs(t, err, driver.ErrFormatTooOld)

	var nodes errgroup.Group
	for range 4 {
		nodes.Go(func() error {
			store, err := sqlserverstore.Open(t.Context(), d.proxied, before.config())
			if err != nil {
				return err
			}
			defer store.Close()
			counts, err := newQueue(t, store, quiet()).Counts(t.Context())
			assert.Equal(t, extra+1, counts[queue.Ready], "no node starts before the copy has ended")
			return err
		})
	}
	require.NoError(t, nodes.Wait())
	assert.EqualValues(t, extra+1+len(before.Jobs), d.number(copied))
	assert.Positive(t, d.number(oldTables))
	d.exec(script)
	assert.Zero(t, d.number(oldTables))
}
