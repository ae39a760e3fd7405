package solo_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/solo"
)

const lease, poll = solo.DefaultLease, 500 * time.Millisecond

// server keeps one lock.
type server struct {
	mu      sync.Mutex
	holder  *instance
	expires time.Time
}

// instance is a replica whose job has an hour of grace, and its handle on the lock.
type instance struct {
	server     *server
	down, hung atomic.Bool
	running    atomic.Bool
	standing   atomic.Bool
	ended      chan error // The cause of each end of the job.
	finish     chan struct{}
	health     work.Health
	metrics    *sdkmetric.ManualReader
	stop       func()
}

func (i *instance) call(allowed func(*server) bool, term time.Duration) (bool, error) {
	if i.hung.Load() {
		time.Sleep(time.Minute) // It ignores its context.
	}
	if i.down.Load() {
		return false, errors.New("no route")
	}
	i.server.mu.Lock()
	defer i.server.mu.Unlock()
	if !allowed(i.server) {
		return false, nil
	}
	i.server.holder, i.server.expires = i, time.Now().Add(term)
	return true, nil
}

func (i *instance) holds(s *server) bool { return s.holder == i }

func (i *instance) Acquire(context.Context) (bool, error) {
	return i.call(func(s *server) bool { return !time.Now().Before(s.expires) }, lease)
}

func (i *instance) Renew(context.Context) (bool, error) { return i.call(i.holds, lease) }

func (i *instance) Release(context.Context) error {
	_, err := i.call(i.holds, 0)
	return err
}

func (i *instance) job(ctx context.Context) error {
	ctx, release := work.WithGrace(ctx, time.Hour)
	defer release()
	i.running.Store(!i.standing.Load())
	defer i.running.Store(false)
	select {
	case <-ctx.Done():
	case <-i.finish:
	}
	i.ended <- context.Cause(ctx)
	return nil
}

func (i *instance) standby(ctx context.Context) {
	i.standing.Store(true)
	<-ctx.Done()
	i.standing.Store(false)
}

func (i *instance) gauge(t *testing.T) int64 {
	var collected metricdata.ResourceMetrics
	require.NoError(t, i.metrics.Collect(t.Context(), &collected))
	gauge := collected.ScopeMetrics[0].Metrics[0]
	assert.Equal(t, "jobmill.runner.active", gauge.Name)
	return gauge.Data.(metricdata.Gauge[int64]).DataPoints[0].Value
}

func (s *server) start(t *testing.T) *instance {
	i := &instance{
		server: s, ended: make(chan error, 10), finish: make(chan struct{}, 1), metrics: sdkmetric.NewManualReader(),
	}
	telemetry := work.Telemetry{
		Logger: slog.New(slog.DiscardHandler), Health: &i.health,
		Metrics: sdkmetric.NewMeterProvider(sdkmetric.WithReader(i.metrics)),
	}
	locks := func(string, time.Duration) (solo.Lock, error) { return i, nil }
	seat, err := solo.New(locks, solo.Config{Name: "mail", Standby: i.standby, Telemetry: telemetry})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	i.stop = stop
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, seat.Run(ctx, i.job)) })
	t.Cleanup(running.Wait)
	pass(time.Minute)
	return i
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func withTwo(t *testing.T, test func(t *testing.T, runner, standby *instance)) {
	synctest.Test(t, func(t *testing.T) {
		s := &server{}
		runner, standby := s.start(t), s.start(t)
		require.True(t, runner.running.Load())
		require.True(t, standby.standing.Load())
		test(t, runner, standby)
	})
}

func TestAStandbyTakesOverOnceTheRunnersJobHasReturned(t *testing.T) {
	withTwo(t, func(t *testing.T, runner, standby *instance) {
		assert.Equal(t, []int64{1, 0}, []int64{runner.gauge(t), standby.gauge(t)})
		assert.Zero(t, standby.health.Failing())
		runner.stop()
		pass(10 * lease)
		assert.False(t, standby.running.Load(), "the runner keeps its place during its grace")
		runner.finish <- struct{}{}
		pass(poll)
		assert.True(t, standby.running.Load())
		assert.EqualValues(t, 1, standby.gauge(t))
	})
}

func TestARunnerWhoseRenewalHangsIsCancelledFirstAndWithoutGrace(t *testing.T) {
	withTwo(t, func(t *testing.T, runner, standby *instance) {
		runner.hung.Store(true)
		pass(lease * 3 / 5)
		require.Len(t, runner.ended, 1)
		require.ErrorIs(t, <-runner.ended, solo.ErrLost)
		assert.Zero(t, runner.gauge(t))
		assert.False(t, standby.running.Load())
		pass(lease*2/5 + poll)
		assert.True(t, standby.running.Load())

		runner.hung.Store(false)
		pass(2 * time.Minute)
		assert.True(t, runner.standing.Load())
	})
}

func TestAShortOutageCostsNothingAndALongOneIsUnhealthy(t *testing.T) {
	withTwo(t, func(t *testing.T, runner, standby *instance) {
		outage := func(d time.Duration) (failing int) {
			runner.down.Store(true)
			standby.down.Store(true)
			pass(d)
			failing = runner.health.Failing() + standby.health.Failing()
			runner.down.Store(false)
			standby.down.Store(false)
			pass(lease)
			return failing
		}
		assert.Zero(t, outage(lease/3))
		assert.Empty(t, runner.ended)
		assert.Equal(t, 2, outage(3*lease))
		assert.Zero(t, runner.health.Failing()+standby.health.Failing())
		assert.NotEqual(t, runner.running.Load(), standby.running.Load())
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	locks := func(string, time.Duration) (solo.Lock, error) { return &instance{}, nil }
	_, err := solo.New(locks, solo.Config{})
	require.ErrorContains(t, err, "give the job a name")
	_, err = solo.New(locks, solo.Config{Name: "mail", Lease: time.Millisecond})
	require.ErrorContains(t, err, "from 1s to 1h")
	_, err = solo.Keepers{}.Seat("Password=hunter2", solo.Config{Name: "mail"})
	require.ErrorContains(t, err, "queue.Provide")
	assert.NotContains(t, err.Error(), "hunter2")
}
