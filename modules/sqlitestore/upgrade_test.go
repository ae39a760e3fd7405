package sqlitestore_test

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

func TestReleasedMigrationsNeverChange(t *testing.T) {
	for file, want := range map[string]string{
		"001.sql": "03b57dead5223c37b6e2b0336a62ec6519fde0710c67e436abd96d85b001b030",
		"002.sql": "c5d26b9a0916a28e0dbeadd3d3ab8b987a7b228b8608bcf2418c09a83cf4b5e6",
	} {
		script, err := os.ReadFile("migrations/" + file)
		require.NoError(t, err)
		assert.Equal(t, want, fmt.Sprintf("%x", sha256.Sum256(script)), "put the change in a new migration, and not in %s", file)
	}
}

// everything is all that the API shows of one prefix. The release that wrote the varied sample also wrote its JSON.
type everything struct {
	Jobs      []*queue.Job
	Streams   []queue.Stream
	Settings  *queue.Settings
	Recurring []queue.Recurring
	History   []queue.Minute
	Failures  []queue.FailureGroup
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readEverything(ctx context.Context, q *queue.Queue) everything {
	all := everything{
		Streams: must(q.Streams(ctx)), Settings: must(q.Settings(ctx)), Recurring: must(q.Recurring(ctx)),
		History: must(q.History(ctx, 2*time.Minute)), Failures: must(q.Failures(ctx, 10)),
	}
	for _, job := range must(q.List(ctx, queue.Filter{}, queue.Page{Size: queue.MaxPage})).Jobs {
		all.Jobs = append(all.Jobs, must(q.Job(ctx, job.ID)))
	}
	return all
}

// asInFormat2 drops what that release did not show, or showed wrongly.
func (e everything) asInFormat2(now time.Time) string {
	jobs := slices.Clone(e.Jobs)
	for _, group := range e.Failures {
		jobs = append(jobs, group.Latest)
	}
	for _, job := range jobs {
		job.ErrorCount, job.Held = 0, ""
		for i := range job.Errors {
			job.Errors[i].Number = 0
		}
		if job.State == queue.Scheduled && !job.At.After(now) {
			job.State, job.EnteredAt = queue.Ready, job.At
		}
	}
	for i := range e.Streams {
		counts := e.Streams[i].Counts
		counts[queue.Ready], counts[queue.Scheduled] = counts[queue.Ready]+counts[queue.Scheduled], 0
	}
	return string(must(json.Marshal(e)))
}

func TestFormat2MigratesWhole(t *testing.T) {
	now := sampleTime().Add(8 * time.Second)
	store := open(t, copySample(t, "2-varied"), sqlitestore.Clock(func() time.Time { return now }))
	var want map[string]everything
	require.NoError(t, json.Unmarshal(must(os.ReadFile("testdata/format2-varied.json")), &want))
	require.Len(t, want, 2)
	ctx := t.Context()
	for prefix, before := range want {
		q := must(queue.New(store, queue.Config{Prefix: prefix}))
		assert.JSONEq(t, before.asInFormat2(now), readEverything(ctx, q).asInFormat2(now))
	}

	q := must(queue.New(store, queue.Config{}))
	assert.True(t, must(step.Enqueue(ctx, q, "", queue.Unique("lost key"))).Duplicate)
	failed := queue.Filter{States: []queue.State{queue.Failed}}
	assert.Equal(t, 1, must(q.ApplyAll(ctx, queue.Retry, failed)), "the other has lost its key")
	var ran []string
	worker := must(queue.NewWorker(q, queue.WorkerConfig{Slots: 1, Queues: []string{"default", "later"}}))
	step.Handle(worker, func(ctx context.Context, name string) error {
		for _, parent := range must(queue.Parents(ctx)) {
			name += " after " + must(queue.ParentResult[string](ctx, parent.ID))[:len("ok gone")]
		}
		ran = append(ran, name)
		return nil
	})
	now = now.Add(time.Minute)
	must(worker.RunUntilIdle(ctx))
	wantRan := []string{"retrying", "fails in batch", "ok shut batch", "ok late member", "ok open batch", "orphan after ok gone"}
	assert.ElementsMatch(t, wantRan, ran)
}

// openBare opens a file as another program would.
func openBare(t *testing.T, path string) *sql.DB {
	db := sqlite.NewDB(func(ctx context.Context) (*sqlite.Conn, error) {
		return sqlite.Open(ctx, path, sqlite3.OPEN_READWRITE, "")
	})
	t.Cleanup(func() { assert.NoError(t, db.Close()) })
	return db
}

func TestAnInterruptedMigrationLosesNothing(t *testing.T) {
	path := copySample(t, "2")
	db := openBare(t, path)
	must(db.Exec(`ALTER TABLE jobmill_history RENAME COLUMN waited TO broken`)) // The last step of the migration will fail.
	later := sqlitestore.Clock(func() time.Time { return sampleTime().Add(time.Hour) })
	_, err := sqlitestore.Open(t.Context(), path, later)
	require.ErrorContains(t, err, "waited")

	must(db.Exec(`ALTER TABLE jobmill_history RENAME COLUMN broken TO waited`))
	finishSample(t, path)
}

func TestAMigrationRefusesWhileAnOlderWorkerLives(t *testing.T) {
	path := copySample(t, "2")
	must(openBare(t, path).Exec(`UPDATE jobmill_worker SET profile = '{"name": "mailer:42"}'`))
	migrateAt := func(after time.Duration) error {
		store, err := sqlitestore.Open(t.Context(), path, sqlitestore.Clock(func() time.Time { return sampleTime().Add(after) }))
		if err == nil {
			err = store.Close()
		}
		return err
	}
	err := migrateAt(time.Second)
	require.ErrorIs(t, err, queue.ErrOlderWorkers, "its lease has not run out")
	require.ErrorContains(t, err, "mailer:42")

	lock := flock.New(path + sqlitestore.WorkerFileInfix + "4000000000000000")
	require.NoError(t, lock.Lock())
	require.ErrorIs(t, migrateAt(time.Hour), queue.ErrOlderWorkers, "it is only frozen")
	require.NoError(t, lock.Close())
	require.NoError(t, migrateAt(time.Second), "it is dead")
}

func TestAProcessStopsWhenTheFormatIsRaisedUnderIt(t *testing.T) {
	store := open(t, newPath(t))
	q := newQueue(t, store)
	stopped := startWorker(t, q)
	must(store.DB().Exec(`UPDATE jobmill_schema SET version = 99, usable_from = 99`))
	require.ErrorIs(t, <-stopped, queue.ErrFormatTooNew)
	_, err := SendMail.Enqueue(t.Context(), q, Mail{})
	require.ErrorContains(t, err, "upgrade the program")
}
