package cron_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/cron"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

var quiet = work.Telemetry{Logger: slog.New(slog.DiscardHandler)}

// runFor runs a trigger for d, and returns each run as "tick@start".
func runFor(t *testing.T, d time.Duration, cfg cron.Config, handler work.Handler[time.Time]) (runs []string) {
	var mu sync.Mutex
	cfg.Telemetry = quiet
	trigger, err := cron.New(func(ctx context.Context, tick time.Time) error {
		mu.Lock()
		runs = append(runs, tick.UTC().Format("15:04@")+time.Now().UTC().Format("15:04:05"))
		mu.Unlock()
		return handler(ctx, tick)
	}, cfg)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	require.NoError(t, trigger.Run(ctx))
	return runs
}

func TestS12DailyRunsOnceOnTheShortDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2027, 3, 13, 5, 0, 0, 0, time.UTC)))
		runs := runFor(t, 71*time.Hour, cron.Config{Schedule: "0 2 * * *", TimeZone: "America/New_York"},
			func(context.Context, time.Time) error { return nil })
		assert.Equal(t, []string{"07:00@07:00:00", "07:00@07:00:00", "06:00@06:00:00"}, runs)
	})
}

func TestMissedTicksCollapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := runFor(t, 330*time.Second, cron.Config{Schedule: "* * * * *"},
			func(ctx context.Context, tick time.Time) error {
				if tick.Minute() == 1 {
					return work.Sleep(ctx, 210*time.Second)
				}
				return nil
			})
		assert.Equal(t, []string{"00:01@00:01:00", "00:04@00:04:30", "00:05@00:05:00"}, runs)
	})
}

func TestShutdownWaitsForOverlappingRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ends := make(chan error, 3)
		runs := runFor(t, 190*time.Second, cron.Config{Schedule: "@every 1m", Overlap: true},
			func(ctx context.Context, _ time.Time) error {
				ends <- work.Sleep(ctx, 80*time.Second)
				return nil
			})
		assert.Equal(t, []string{"00:01@00:01:00", "00:02@00:02:00", "00:03@00:03:00"}, runs)
		require.Len(t, ends, 3)
		assert.Equal(t, []error{nil, nil, work.ErrShutdown}, []error{<-ends, <-ends, <-ends})
	})
}

func TestFailuresDoNotStopTheSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		runs := runFor(t, 61*time.Minute, cron.Config{Schedule: "1,2,3,4 0 * * *"},
			func(ctx context.Context, tick time.Time) error {
				switch tick.Minute() {
				case 1:
					return errors.New("no")
				case 2:
					panic("no")
				}
				return work.Sleep(ctx, time.Hour)
			})
		assert.Equal(t, []string{"00:01@00:01:00", "00:02@00:02:00", "00:03@00:03:00", "00:04@00:36:00"}, runs,
			"the timeout is 33 min")
	})
}

func TestProvideSeveral(t *testing.T) {
	type sources struct {
		dig.In
		Runs []func(context.Context) error `group:"sources"`
	}
	synctest.Test(t, func(t *testing.T) {
		ticks := make(chan string, 10)
		container := func(env map[string]string) *dig.Container {
			source, err := settings.Open("", settings.Config{Getenv: func(name string) string { return env[name] }})
			require.NoError(t, err)
			c := dig.New()
			require.NoError(t, c.Provide(func() (*settings.Settings, work.Telemetry) {
				return settings.New(source, nil), quiet
			}))
			for _, name := range []string{"A", "B"} {
				require.NoError(t, cron.Provide(name, cron.Config{Schedule: "1 * * * *"}, func() work.Handler[time.Time] {
					return func(_ context.Context, tick time.Time) error {
						ticks <- name + tick.Format(" 04:05")
						return nil
					}
				})(c))
			}
			return c
		}
		require.NoError(t,
			container(map[string]string{"B__Schedule": "30 2 * * * *", "B__Seconds": "true"}).Invoke(func(in sources) {
				for _, run := range in.Runs {
					go func() { assert.NoError(t, run(t.Context())) }()
				}
			}))
		assert.Equal(t, []string{"A 01:00", "B 02:30"}, []string{<-ticks, <-ticks})

		err := container(map[string]string{"B__Schedule": "0 0 30 2 *"}).Invoke(func(sources) {})
		assert.ErrorContains(t, err, `section B: cron: "0 0 30 2 *": it can never fire`)
	})
}
