package channel_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/channel"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

var (
	quiet   = work.Telemetry{Logger: slog.New(slog.DiscardHandler)}
	errDown = errors.New("down")
)

// rig is a running channel that records attempts as "item#attempt@time", and what OnError gets.
type rig struct {
	*channel.Channel[int]
	stop func() time.Duration // Returns how long the shutdown took.

	mu       sync.Mutex
	attempts []string
	failed   map[int]error
}

func start(t *testing.T, cfg channel.Config[int], handler work.Handler[int], items ...int) *rig {
	r, began := &rig{failed: map[int]error{}}, time.Now()
	cfg.Telemetry = quiet
	cfg.OnError = func(ctx context.Context, item int, err error) {
		r.mu.Lock()
		defer r.mu.Unlock()
		assert.NotContains(t, r.failed, item)
		assert.NoError(t, ctx.Err()) //nolint:testifylint // This is not the test's goroutine.
		r.failed[item] = err
		if item%2 == 0 {
			runtime.Goexit()
		}
		panic("a callback's panic stops nothing")
	}
	var err error
	r.Channel, err = channel.New(func(ctx context.Context, item int) error {
		r.mu.Lock()
		r.attempts = append(r.attempts, fmt.Sprintf("%d#%d@%v", item, work.Attempt(ctx), time.Since(began)))
		r.mu.Unlock()
		return handler(ctx, item)
	}, cfg)
	require.NoError(t, err)
	for _, item := range items {
		require.NoError(t, r.Write(t.Context(), item))
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- r.Run(ctx) }()
	synctest.Wait()
	r.stop = func() time.Duration {
		asked := time.Now()
		cancel()
		require.ErrorIs(t, r.Write(t.Context(), -1), channel.ErrClosed)
		require.NoError(t, <-done)
		return time.Since(asked)
	}
	return r
}

func sleeping(d time.Duration) work.Handler[int] {
	return func(ctx context.Context, _ int) error { return work.Sleep(ctx, d) }
}

func TestRetriesHoldUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		snoozed := false
		r := start(t, channel.Config[int]{}, func(_ context.Context, item int) error {
			switch {
			case item == 1:
				panic(errDown)
			case item == 2:
				return work.Permanent(errDown)
			case !snoozed:
				snoozed = true
				return work.Snooze(time.Second)
			}
			return nil
		}, 1, 2, 3)
		assert.Equal(t, 2, r.Len())
		time.Sleep(time.Hour)
		assert.Zero(t, r.stop())
		assert.Equal(t, []string{"1#1@0s", "2#1@0s", "3#1@0s", "3#1@1s", "1#2@30s", "1#3@1m0s", "1#4@1m30s"}, r.attempts)
		require.Len(t, r.failed, 2)
		require.ErrorIs(t, r.failed[1], errDown)
		require.ErrorContains(t, r.Run(t.Context()), "twice")
	})
}

func TestDefaultTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, channel.Config[int]{Policy: work.Policy{MaxAttempts: 1}}, sleeping(time.Hour), 1, 2)
		time.Sleep(33 * time.Minute)
		r.stop()
		assert.Equal(t, []string{"1#1@0s", "2#1@32m0s"}, r.attempts)
		require.ErrorIs(t, r.failed[1], work.ErrTimeout)
	})
}

func TestWriterWaitsAtCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, began := start(t, channel.Config[int]{Capacity: 1}, sleeping(5*time.Second), 1), time.Now()
		require.NoError(t, r.Write(t.Context(), 2))
		impatient, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, r.Write(impatient, 99), context.DeadlineExceeded)
		require.NoError(t, r.Write(t.Context(), 3))
		assert.Equal(t, 5*time.Second, time.Since(began))
		go func() { assert.ErrorIs(t, r.Write(t.Context(), 99), channel.ErrClosed) }()
		synctest.Wait()
		r.stop()
		assert.Equal(t, []string{"1#1@0s", "2#1@5s", "3#1@10s"}, r.attempts)
	})
}

func TestShutdown(t *testing.T) {
	failsOnce := func(ctx context.Context, _ int) error {
		if work.Attempt(ctx) == 1 {
			return errDown
		}
		return nil
	}
	ignoresContext := func(context.Context, int) error { time.Sleep(time.Minute); return nil }
	for name, c := range map[string]struct {
		cfg     channel.Config[int]
		handler work.Handler[int]
		took    time.Duration
		undone  int
	}{
		"drains":               {channel.Config[int]{}, sleeping(time.Second), 4 * time.Second, 0},
		"with several workers": {channel.Config[int]{Workers: 2}, sleeping(time.Second), 2 * time.Second, 0},
		"until the grace ends": {channel.Config[int]{}, sleeping(15 * time.Second), 20 * time.Second, 3},
		"without a drain":      {channel.Config[int]{NoDrain: true}, sleeping(time.Second), time.Second, 3},
		"makes a near retry": {
			channel.Config[int]{Workers: 3, Policy: work.Policy{Backoff: work.Constant(time.Second)}},
			failsOnce, time.Second, 0,
		},
		"waits for no far retry":    {channel.Config[int]{}, failsOnce, 0, 4},
		"leaves a deaf handler too": {channel.Config[int]{}, ignoresContext, 20250 * time.Millisecond, 4},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := start(t, c.cfg, c.handler, 1, 2, 3, 4)
				assert.Equal(t, c.took, r.stop())
				assert.Len(t, r.failed, c.undone)
				for _, err := range r.failed {
					require.ErrorIs(t, err, work.ErrShutdown)
				}
				time.Sleep(time.Minute)
			})
		})
	}
}

func TestEveryAcceptedItemEndsExactlyOnce(t *testing.T) {
	for seed := range uint64(40) {
		synctest.Test(t, func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			var ends [600]atomic.Int32
			var accepted [600]int32
			r := start(t, channel.Config[int]{
				Workers: 1 + random.IntN(8), Capacity: random.IntN(3) * 70, NoDrain: seed%5 == 0,
				Grace:  time.Duration(1+random.IntN(50)) * time.Millisecond,
				Policy: work.Policy{Backoff: work.Constant(10 * time.Millisecond)},
			}, func(ctx context.Context, item int) error {
				if work.Sleep(ctx, time.Duration(item%3)*time.Millisecond) != nil || work.Attempt(ctx) <= item%6 {
					return errDown
				}
				ends[item].Add(1)
				return nil
			})
			var writers sync.WaitGroup
			for item := range accepted {
				writers.Go(func() {
					time.Sleep(time.Duration(item/4) * time.Millisecond)
					if r.Write(t.Context(), item) == nil {
						accepted[item] = 1
					}
				})
			}
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			r.stop()
			writers.Wait()
			for item := range r.failed {
				ends[item].Add(1)
			}
			for item, want := range accepted {
				require.Equal(t, want, ends[item].Load(), "seed %d, item %d", seed, item)
			}
		})
	}
}

func TestMemoryReturnsAfterABurst(t *testing.T) {
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	synctest.Test(t, func(t *testing.T) {
		before, next := heap(), 0
		c, err := channel.New(func(_ context.Context, item [64]int) error {
			if item[0] == next {
				next++
			}
			return nil
		}, channel.Config[[64]int]{})
		require.NoError(t, err)
		for i := range 40_000 {
			require.NoError(t, c.Write(t.Context(), [64]int{i}))
		}
		assert.Greater(t, heap()-before, int64(16<<20))
		go func() { assert.NoError(t, c.Run(t.Context())) }()
		synctest.Wait()
		assert.Less(t, heap()-before, int64(1<<20))
		assert.Equal(t, 40_000, next, "in order")
	})
}

func TestNewNamesTheBadField(t *testing.T) {
	for field, cfg := range map[string]channel.Config[int]{
		"Capacity": {Capacity: -1}, "Workers": {Workers: -1}, "Grace": {Grace: -1},
		"Timeout": {Policy: work.Policy{Timeout: -1}},
	} {
		_, err := channel.New(sleeping(0), cfg)
		assert.ErrorContains(t, err, field)
	}
}

func TestProvideSeveral(t *testing.T) {
	type parts struct {
		dig.In
		Runs   []func(context.Context) error `group:"channels"`
		Second *channel.Writer[int]          `name:"B"`
		Only   *channel.Writer[string]
	}
	synctest.Test(t, func(t *testing.T) {
		source, err := settings.Open("", settings.Config{Getenv: func(name string) string {
			return map[string]string{"B__Policy__MaxAttempts": "1"}[name]
		}})
		require.NoError(t, err)
		c, seen := dig.New(), make(chan string)
		require.NoError(t, c.Provide(func() (*settings.Settings, work.Telemetry) {
			return settings.New(source, nil), quiet
		}))
		for _, name := range []string{"A", "B", "C"} {
			require.NoError(t, channel.Provide(name, channel.Config[int]{}, func() (work.Handler[int], channel.OnError[int]) {
				return func(context.Context, int) error { return errDown },
					func(_ context.Context, item int, err error) { seen <- fmt.Sprint(name, item, err) }
			})(c))
		}
		require.NoError(t,
			channel.Provide("Own", channel.Config[string]{}, func(own *channel.Writer[string]) work.Handler[string] {
				return func(ctx context.Context, item string) error {
					if item == "first" {
						return own.Write(ctx, "second")
					}
					seen <- item
					return nil
				}
			})(c))
		require.NoError(t, c.Invoke(func(in parts) {
			began := time.Now()
			for _, run := range in.Runs {
				go func() { assert.NoError(t, run(t.Context())) }()
			}
			require.NoError(t, in.Second.Write(t.Context(), 7))
			assert.Equal(t, "B7 down", <-seen)
			require.NoError(t, in.Only.Write(t.Context(), "first"))
			assert.Equal(t, "second", <-seen)
			assert.Zero(t, time.Since(began))
		}))
		assert.ErrorContains(t, c.Invoke(func(*channel.Writer[int]) {}), "several channels")
	})
}

func TestAHandlerThatGoesWrongFailsOnlyItsAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, channel.Config[int]{Policy: work.Policy{MaxAttempts: 2}}, func(_ context.Context, item int) error {
			switch item {
			case 0:
				runtime.Goexit()
			case 1:
				return (*os.PathError)(nil)
			case 2:
				return work.Snooze(math.MaxInt64)
			}
			return nil
		}, 0, 1, 2, 3)
		time.Sleep(time.Hour)
		assert.Zero(t, r.stop())
		assert.ElementsMatch(t, []string{"0#1@0s", "1#1@0s", "2#1@0s", "3#1@0s", "0#2@30s", "1#2@30s"}, r.attempts)
		require.ErrorIs(t, r.failed[0], work.ErrGoexit)
		require.ErrorContains(t, r.failed[1], "a nil *fs.PathError")
		assert.ErrorIs(t, r.failed[2], work.ErrShutdown)
	})
}
