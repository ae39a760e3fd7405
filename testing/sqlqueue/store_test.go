//go:build integration

package sqlqueue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/programtest"
)

const task = programtest.Task

const patience, glance = 10 * time.Minute, 250 * time.Millisecond

func newQueue(t *testing.T, store queue.Store, telemetry work.Telemetry) *queue.Queue {
	q, err := queue.New(store, queue.Config{Telemetry: telemetry})
	require.NoError(t, err)
	return q
}

func (d *database) node() *queue.Queue {
	return newQueue(d.t, d.open(sqlserverstore.Config{}), quiet())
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

func TestAnEnqueueOfAnySizeIsOneRoundTrip(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	enqueue(t, q, 1)
	var specs []queue.Spec
	for i := range 3000 {
		specs = append(specs, task.Job(i, queue.Unique(fmt.Sprint(strings.Repeat("k", i%300), i))))
	}
	before := d.proxy.RoundTrips.Load()
	enqueue(t, q, 3000)
	_, err := q.Enqueue(t.Context(), specs...)
	require.NoError(t, err)
	assert.EqualValues(t, 2, d.proxy.RoundTrips.Load()-before)
}

func TestPayloadsAreStoredAsTheJSONThatWasGiven(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	for _, repeats := range []int{1, 1000} {
		payload := `{"text":"` + strings.Repeat("it's `~q` 100% é😀"+`\"\\\n`, repeats) + `"}`
		receipt, err := queue.Kind[json.RawMessage]("raw").Enqueue(t.Context(), q, json.RawMessage(payload))
		require.NoError(t, err)
		var stored string
		require.NoError(t,
			d.SQL().QueryRow(`SELECT payload FROM jobmill.job WHERE id = @p1`, receipt.ID.String()).Scan(&stored))
		assert.Equal(t, payload, stored)
	}
}

func TestEveryStatementCompilesAndSeeks(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		err := newDatabase(t, snapshotReads).open(sqlserverstore.Config{}).CheckPlans(t.Context())
		if env.SQLServer(t).IsBabelfish() {
			require.ErrorIs(t, err, errors.ErrUnsupported)
			t.Skip("Babelfish lacks SQL Server's plans")
		}
		require.NoError(t, err)
	})
}

func TestAStoreDescribesItsServerAndDropsOnlyItsOwnTables(t *testing.T) {
	d := newDatabase(t, true)
	store := d.open(sqlserverstore.Config{Schema: "trial"})
	facts, err := store.Describe(t.Context())
	require.NoError(t, err)
	assert.Contains(t, facts["version"], "SQL Server")
	assert.Equal(t, "ON", facts["read_committed_snapshot"])

	d.exec(`CREATE TABLE trial.theirs (n int)`)
	require.Error(t, store.DropSchema(t.Context()))
	enqueue(t, newQueue(t, store, quiet()), 1)
	d.exec(`DROP TABLE trial.theirs`)
	require.NoError(t, store.DropSchema(t.Context()))
	assert.Zero(t, d.number(`SELECT COUNT(*) FROM sys.schemas WHERE name = 'trial'`))
}

func TestAnIdleNodeMakesAtMostFiveQueriesASecond(t *testing.T) {
	d := newDatabase(t, true)
	q := d.node()
	enqueue(t, q, 1)
	programtest.Serve(t, q, queue.WorkerConfig{}, nothing)
	awaitCount(t, q, queue.Succeeded, 1)
	const seconds = 30
	before := d.proxy.RoundTrips.Load()
	<-time.After(seconds * time.Second)
	queries := d.proxy.RoundTrips.Load() - before
	t.Logf("%.2f queries a second", float64(queries)/seconds)
	assert.LessOrEqual(t, queries, int64(5*seconds))
}

func TestUnderTheHostWithAReplica(t *testing.T) {
	primary, replica := newDatabase(t, true), newDatabase(t, true) // Another database shows which one answers.
	enqueue(t, newQueue(t, replica.open(sqlserverstore.Config{Schema: "app"}), quiet()), 7)
	file := filepath.Join(t.TempDir(), "settings.json")
	require.NoError(t, os.WriteFile(file, []byte(`{"QueueDb": {"Schema": "app"}}`), 0o600))
	variables := map[string]string{
		"QueueDb__ConnectionString":        primary.proxied + ";Max Pool Size=3",
		"QueueReplicaDb__ConnectionString": replica.proxied,
	}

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
	}, sqlfactory.Provide, sqlserverstore.Provide, queue.Provide,
		task.Provide(func(*slog.Logger) work.Handler[int] { return nothing })).
		Run(t.Context(), []string{"-Once", "-Configuration", file},
			func(name string) string { return variables[name] }, io.Discard, &log)
	require.Zero(t, code, log.String())
	assert.Contains(t, log.String(), "handler_pool_size=3")
}
