package bridge_test

import (
	"context"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const note = queue.Kind[string]("note")

type keys []string

func (k keys) Keys() []string { return k }

func delivered(ctx context.Context, k ...string) context.Context {
	return broker.WithDelivery(ctx, keys(k))
}

func open(t *testing.T) (*queue.Queue, *sqlitestore.Store) {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	q, err := queue.New(store, queue.Config{MaxPayload: 100})
	require.NoError(t, err)
	return q, store
}

func TestARedeliveryMakesNoJobEvenAfterTheFirstHasFinished(t *testing.T) {
	q, _ := open(t)
	long := strings.Repeat("x", 500)
	ids, items := []string{"a", "a", long + "1", long + "2", "\x00\xff"}, []string{"1", "1", "2", "3", "4"}
	store := bridge.BatchTo(note)(q)
	require.NoError(t, store(delivered(t.Context(), ids...), items))

	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: 1})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var handled []string
	note.Handle(worker, func(_ context.Context, item string) error {
		handled = append(handled, item)
		if len(handled) == 4 {
			stop()
		}
		return nil
	})
	require.NoError(t, worker.Run(ctx))
	assert.Equal(t, []string{"1", "2", "3", "4"}, handled)

	require.NoError(t, store(delivered(t.Context(), append(ids, "new")...), append(items, "5")))
	require.NoError(t, bridge.To(note)(q)(delivered(t.Context(), "a"), "1"))
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []int{4, 1}, []int{counts[queue.Succeeded], counts[queue.Ready]})
}

func TestWhatIsNotStoredIsAnError(t *testing.T) {
	q, store := open(t)
	handler := bridge.New(q, note)
	require.ErrorContains(t, handler(t.Context(), "1"), "broker's consumer")
	assert.True(t, work.IsPermanent(handler(delivered(t.Context(), "a"), strings.Repeat("x", 200))))

	require.NoError(t, store.Close())
	err := handler(delivered(t.Context(), "b"), "1")
	require.Error(t, err)
	assert.False(t, work.IsPermanent(err))
}

func TestDuplicatesAreCountedAndLogged(t *testing.T) {
	q, _ := open(t)
	var logs strings.Builder
	reader := sdkmetric.NewManualReader()
	monitor, err := broker.NewMonitor(work.Telemetry{
		Logger:  slog.New(slog.NewTextHandler(&logs, nil)),
		Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
	}, "servicebus", "orders")
	require.NoError(t, err)
	ctx := delivered(monitor.Attach(t.Context()), "a", "b", "b", "a")
	require.NoError(t, bridge.NewBatch(q, note)(ctx, []string{"1", "2", "2", "1"}))

	assert.Contains(t, logs.String(), "handler=orders count=2 first=b")
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	counter := collected.ScopeMetrics[0].Metrics[0]
	assert.Equal(t, "jobmill.broker.duplicates", counter.Name)
	assert.EqualValues(t, 2, counter.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
}
