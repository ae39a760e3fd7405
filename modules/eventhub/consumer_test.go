package eventhub

import (
	"context"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

func upTo(n int) (numbers []int) {
	for i := range n {
		numbers = append(numbers, i)
	}
	return numbers
}

func distinct(numbers []int) []int { return slices.Compact(slices.Sorted(slices.Values(numbers))) }

// slowly takes d for each event, and notes those that it finishes.
func slowly(d time.Duration, done *journal[int]) work.Handler[int] {
	return func(ctx context.Context, n int) error {
		if err := work.Sleep(ctx, d); err != nil {
			return err
		}
		partition, _ := strconv.Atoi(EventFrom(ctx).Partition)
		done.add(partition*1000 + n)
		return nil
	}
}

func TestOrderCheckpointsAndResume(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, done := newWorld(t, 1, 1000), &journal[int]{}
		first := start(w, New[int], Config{}, slowly(100*time.Millisecond, done))
		time.Sleep(21050 * time.Millisecond)
		assert.Equal(t, []PartitionStatus{{ID: "0", Lag: 790}}, first.Partitions())
		first.stop()
		assert.Equal(t, 210, w.checkpointed("0"), "the running event finishes, and shutdown writes it")
		assert.Equal(t, 5, w.saves)

		second := start(w, New[int], Config{}, slowly(100*time.Millisecond, done))
		second.losesReplies.Store(true)
		time.Sleep(time.Second)
		require.Len(t, second.Partitions(), 1, "a released partition is free at once")
		second.noHub.Store(true)
		time.Sleep(time.Minute)
		second.noHub.Store(false)
		time.Sleep(5 * time.Minute)
		assert.Equal(t, upTo(1000), done.all())
		assert.Equal(t, 999, w.checkpointed("0"))
	})
}

func TestAFailingEventHoldsItsPartitionUntilItIsSkipped(t *testing.T) {
	for name, bad := range map[string]string{
		"error": "-1", "permanent": "-2", "panic": "-3", "exit": "-4", "undecodable": "{",
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, reports, metrics := newWorld(t, 2, 1), &journal[time.Time]{}, sdkmetric.NewManualReader()
				w.send("0", bad, "2")
				w.send("1", "1", "2")
				var skip atomic.Bool
				began := time.Now()
				n := start(w, New[int], Config{
					Telemetry: work.Telemetry{Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(metrics))},
					Policy:    work.Policy{Backoff: work.Backoff{NoJitter: true}},
					OnError: func(_ context.Context, event *Event, err error) error {
						assert.Equal(t, bad, string(event.Body))
						reports.add(time.Now())
						if skip.Load() {
							return fmt.Errorf("parked: %w", Skip)
						}
						return []func() error{
							func() error { return nil },
							func() error { return err },
							func() error { panic("no") },
							func() error { runtime.Goexit(); return nil },
							func() error { return (*os.PathError)(nil) },
						}[len(reports.all())%5]()
					},
				}, func(_ context.Context, n int) error {
					if n == -3 {
						panic("no")
					}
					if n == -4 {
						runtime.Goexit()
					}
					return map[int]error{-1: errDown, -2: work.Permanent(errDown)}[n]
				})
				time.Sleep(time.Hour)
				assert.Equal(t, []PartitionStatus{{"0", 2, true}, {"1", 0, false}}, n.Partitions())
				assert.Equal(t, []int{0, 2}, []int{w.checkpointed("0"), w.checkpointed("1")})
				gauges := map[string]int64{
					"jobmill.eventhub.lag": 2, "jobmill.eventhub.stuck": 1, "jobmill.broker.failing": 0,
				}
				assert.Equal(t, gauges, gaugeSums(t, metrics))
				times := reports.all()
				assert.Equal(t, name != "permanent", times[0].Sub(began) == 7*time.Second, "after 4 attempts")
				assert.Equal(t, time.Minute, times[20].Sub(times[19]))

				skip.Store(true)
				time.Sleep(2 * time.Minute)
				assert.Equal(t, PartitionStatus{ID: "0"}, n.Partitions()[0])
				assert.Equal(t, 2, w.checkpointed("0"))
			})
		})
	}
}

func gaugeSums(t *testing.T, reader sdkmetric.Reader) map[string]int64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	sums := map[string]int64{}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if gauge, ok := m.Data.(metricdata.Gauge[int64]); ok {
			for _, point := range gauge.DataPoints {
				sums[m.Name] += point.Value
			}
		}
	}
	return sums
}

func TestABatchIsSplitAroundTheEventsAtFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, done, skipped := newWorld(t, 1, 100), &journal[int]{}, &journal[int64]{}
		w.bodies["0"][20] = "{"
		start(w, NewBatch[int], Config{MinBatchSize: 100, OnError: func(_ context.Context, event *Event, _ error) error {
			skipped.add(event.SequenceNumber)
			return Skip
		}}, func(ctx context.Context, items []int) error {
			assert.Len(t, distinctKeys(ctx), len(items))
			assert.EqualValues(t, items[0], EventsFrom(ctx)[0].SequenceNumber)
			if slices.Contains(items, 70) {
				clear(items)
				return errDown
			}
			for _, item := range items {
				done.add(item)
			}
			return nil
		})
		time.Sleep(time.Minute)
		assert.Equal(t, []int64{20, 70}, skipped.all())
		assert.Equal(t, slices.DeleteFunc(upTo(100), func(n int) bool { return n == 20 || n == 70 }), done.all())
		assert.Equal(t, 99, w.checkpointed("0"))
	})
}

func distinctKeys(ctx context.Context) []string {
	return slices.Compact(broker.DeliveryFrom(ctx).Keys())
}

func TestBatchesWaitOnlyForTheirMinimum(t *testing.T) {
	for minimum, want := range map[int][]string{0: {"1@0s"}, 4: {"1@10s"}} {
		synctest.Test(t, func(t *testing.T) {
			w, calls, began := newWorld(t, 1, 1), &journal[string]{}, time.Now()
			start(w, NewBatch[int], Config{BatchSize: 4, MinBatchSize: minimum},
				func(ctx context.Context, items []int) error {
					calls.add(fmt.Sprintf("%d@%v", len(items), time.Since(began)))
					return work.Sleep(ctx, 20*time.Second)
				})
			time.Sleep(15 * time.Second)
			assert.Equal(t, want, calls.all())
			w.send("0", "1", "2", "3", "4", "5")
			time.Sleep(20 * time.Second)
			assert.Regexp(t, "^4@", calls.all()[1])
		})
	}
}

func TestShutdownNeverPassesAnUnhandledEvent(t *testing.T) {
	for took, handler := range map[time.Duration]work.Handler[int]{
		0:                func(context.Context, int) error { return work.Snooze(time.Hour) },
		20 * time.Second: func(ctx context.Context, _ int) error { return work.Permanent(work.Sleep(ctx, time.Hour)) },
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 1, 3)
			n := start(w, New[int], Config{
				BalanceInterval: time.Second, OnError: func(context.Context, *Event, error) error { return Skip },
			}, handler)
			time.Sleep(time.Second)
			began := time.Now()
			n.stop()
			assert.Equal(t, took, time.Since(began), "ownership outlasts its expiry of 4 s")
			assert.Equal(t, -1, w.checkpointed("0"))
		})
	}
}

func TestTwoShareFourPartitionsAndOneDies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, done := newWorld(t, 4, 1000), &journal[int]{}
		a := start(w, New[int], Config{}, slowly(time.Second, done))
		b := start(w, New[int], Config{}, slowly(time.Second, done))
		time.Sleep(2 * time.Minute)
		require.Len(t, a.Partitions(), 2)
		require.Len(t, b.Partitions(), 2)
		a.noStore.Store(true)
		a.noHub.Store(true)
		a.stop()
		time.Sleep(3 * time.Minute)
		assert.Len(t, b.Partitions(), 4)
		time.Sleep(20 * time.Minute)
		assert.Equal(t, upTo(4000), distinct(done.all()))
		assert.Less(t, len(done.all()), 4200)

		w.send("4", "0")
		time.Sleep(6 * time.Minute)
		assert.Contains(t, done.all(), 4000, "a new partition is found")
	})
}

func TestS13ACutOffConsumerStopsAndLeavesTheCheckpoint(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, done, causes := newWorld(t, 1, 1000), &journal[int]{}, &journal[error]{}
		var handling atomic.Int32
		handler := func(ctx context.Context, n int) error {
			assert.EqualValues(t, 1, handling.Add(1), "two consumers handle the partition at once")
			defer handling.Add(-1)
			err := slowly(700*time.Millisecond, done)(ctx, n)
			if err != nil {
				causes.add(err)
			}
			return err
		}
		a := start(w, New[int], Config{}, handler)
		time.Sleep(10 * time.Second)
		a.noStore.Store(true)
		b := start(w, New[int], Config{}, handler)
		time.Sleep(3 * time.Minute)
		assert.Empty(t, a.Partitions())
		assert.Len(t, b.Partitions(), 1)
		require.Len(t, causes.all(), 1)
		require.ErrorIs(t, causes.all()[0], ErrPartitionLost)
		a.noStore.Store(false)
		time.Sleep(20 * time.Minute)
		assert.Equal(t, upTo(1000), distinct(done.all()))
		assert.Equal(t, 999, w.checkpointed("0"))
	})
}

func TestALateCheckpointLeavesANewerOne(t *testing.T) {
	for _, newer := range []position{{offset: "500", sequence: 500, hasSequence: true}, {offset: "500"}} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t, 1, 1000)
			n := start(w, New[int], Config{}, slowly(time.Second, &journal[int]{}))
			time.Sleep(7 * time.Second)
			w.change(func() { w.records["checkpoint0"] = record{at: newer, version: 100} })
			time.Sleep(10 * time.Second)
			n.stop()
			assert.Equal(t, newer, w.records["checkpoint0"].at)
		})
	}
}

func TestAHubThatWaitsForAStaleCheckpointIsReadFromItsStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, done := newWorld(t, 1, 3), &journal[int]{}
		w.records["checkpoint0"] = record{at: position{offset: "500", sequence: 500, hasSequence: true}, version: 1}
		start(w, New[int], Config{CheckpointInterval: time.Hour}, slowly(0, done))
		time.Sleep(time.Minute)
		assert.Equal(t, upTo(3), done.all())
		w.change(func() { delete(w.records, "checkpoint0") }) // The fake store lets no checkpoint move back.
	})
}

func TestATakenPartitionCancelsItsHandlerAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, causes := newWorld(t, 2, 3), make(chan error, 4)
		start(w, New[int], Config{}, func(ctx context.Context, _ int) error {
			causes <- work.Sleep(ctx, time.Hour)
			return ctx.Err()
		})
		time.Sleep(time.Second)
		began := time.Now()
		start(w, New[int], Config{}, func(context.Context, int) error { return nil })
		require.ErrorIs(t, <-causes, ErrPartitionLost)
		assert.Zero(t, time.Since(began))
	})
}

func TestSharesBecomeEvenAndStay(t *testing.T) {
	for partitions := 1; partitions <= 33; partitions += 2 {
		for consumers := 1; consumers <= 9; consumers++ {
			ids, owners := []string{}, map[string]ownership{}
			for p := range partitions {
				ids = append(ids, strconv.Itoa(p))
			}
			counts := make([]int, consumers)
			for round := range 8 {
				for c := range counts {
					me := strconv.Itoa(c)
					wanted := share(me, ids, owners, time.Minute)
					for _, id := range wanted {
						require.True(t, round < 7 || owners[id].owner == me, "%d over %d never settles",
							partitions, consumers)
						owners[id] = ownership{owner: me}
					}
					counts[c] = len(wanted)
				}
			}
			assert.Len(t, owners, partitions)
			assert.LessOrEqual(t, slices.Max(counts)-slices.Min(counts), 1)
		}
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	for cause, spoil := range map[string]func(*Config){
		"ConnectionString or Namespace": func(c *Config) { c.ConnectionString = "" },
		"set EventHubName":              func(c *Config) { c.EventHubName = "" },
		"EntityPath":                    func(c *Config) { c.ConnectionString += ";EntityPath=other" },
		"Checkpoints":                   func(c *Config) { c.Checkpoints = nil },
		"Prefetch":                      func(c *Config) { c.Prefetch = 5001 },
		"MinBatchSize":                  func(c *Config) { c.MinBatchSize = 301 },
		"negative":                      func(c *Config) { c.MaxWait = -1 },
		"at most 24h": func(c *Config) {
			c.BalanceInterval = math.MaxInt64 / 8
			c.OwnershipExpiry = math.MaxInt64
		},
		"OwnershipExpiry": func(c *Config) { c.OwnershipExpiry = time.Second },
	} {
		cfg := Config{
			Connection: broker.Connection{ConnectionString: keyed}, EventHubName: "orders",
			Checkpoints: &container.Client{},
		}
		spoil(&cfg)
		_, err := New(slowly(0, nil), cfg)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
