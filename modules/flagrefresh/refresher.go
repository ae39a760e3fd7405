package flagrefresh

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"

	"github.com/jobmill/jobmill/modules/work"
)

const (
	// StalenessMetric is the gauge of the seconds since the last good fetch began.
	StalenessMetric = "FeatureFlagStalenessSeconds"
	// NeverFetched is the staleness before any good fetch: the longest TimeSpan, which dashboards know.
	NeverFetched = 922337203685.4775

	fetchTimeout = 2 * time.Minute
)

// Config tunes a [Refresher]. The zero value is ready to use.
type Config struct {
	Interval  time.Duration  // The pause between fetches. Zero means one minute.
	Telemetry work.Telemetry // Receives failures, warnings about the text, and [StalenessMetric].
}

// Refresher holds the last good flags of a [Source]. It is safe for concurrent use.
type Refresher struct {
	source    Source
	interval  func() time.Duration
	telemetry work.Telemetry

	flags     atomic.Pointer[Flags]
	fetchedAt atomic.Pointer[time.Time]
	hasSource atomic.Bool

	fetching chan struct{} // Held by the one refresh that may run, which owns version.
	version  string

	mu   sync.Mutex
	stop func()
}

// New returns a Refresher that knows no flag yet. With a nil source, it never will.
func New(source Source, cfg Config) (*Refresher, error) {
	if cfg.Interval < 0 {
		return nil, fmt.Errorf("flagrefresh: Interval is %v; set it above 0, or omit it for 1m", cfg.Interval)
	}
	if source == nil {
		source = func(context.Context, string) ([]byte, string, error) { return nil, "", ErrNoSource }
	}
	r := &Refresher{
		source: source, interval: func() time.Duration { return cfg.Interval }, telemetry: cfg.Telemetry,
		fetching: make(chan struct{}, 1),
	}
	if cfg.Telemetry.Metrics == nil {
		return r, nil
	}
	_, err := cfg.Telemetry.Metrics.Meter(work.Scope).Float64ObservableGauge(StalenessMetric,
		metric.WithDescription("Seconds since the last good fetch of the feature flags began."),
		metric.WithFloat64Callback(func(_ context.Context, gauge metric.Float64Observer) error {
			if r.hasSource.Load() {
				gauge.Observe(r.StalenessSeconds())
			}
			return nil
		}))
	if err != nil {
		return nil, fmt.Errorf("flagrefresh: create the metric: %w", err)
	}
	return r, nil
}

// Flags returns the current flags, for several checks that must agree. It is nil before the first load.
func (r *Refresher) Flags() *Flags { return r.flags.Load() }

// Enabled is [Flags.Enabled] on the current flags.
func (r *Refresher) Enabled(name string, fallback bool) bool {
	return r.Flags().Enabled(name, fallback)
}

// InFlight is [Flags.InFlight] on the current flags.
func (r *Refresher) InFlight(name string, user *User, fallback bool) bool {
	return r.Flags().InFlight(name, user, fallback)
}

// StalenessSeconds returns the time since the last good fetch began, or [NeverFetched].
func (r *Refresher) StalenessSeconds() float64 {
	if at := r.fetchedAt.Load(); at != nil {
		return time.Since(*at).Seconds()
	}
	return NeverFetched
}

// Refresh fetches the flags now, within 2 minutes. After a failure, the old ones stay in force.
func (r *Refresher) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	select {
	case r.fetching <- struct{}{}:
		defer func() { <-r.fetching }()
	case <-ctx.Done():
		return fmt.Errorf("flagrefresh: wait for another fetch: %w", ctx.Err())
	}
	began := time.Now()
	var text []byte
	var version string
	err := work.Isolate(func() (err error) {
		text, version, err = r.source(ctx, r.version)
		return err
	})
	absent := errors.Is(err, ErrNoSource)
	r.hasSource.Store(!absent)
	switch {
	case absent:
		return nil
	case err != nil:
		return fmt.Errorf("flagrefresh: fetch the flags: %w", err)
	case version == "" || version != r.version:
		flags, err := Parse(text)
		if err != nil {
			return fmt.Errorf("flagrefresh: read the flags: %w", err)
		}
		for _, warning := range flags.warnings {
			r.telemetry.Log().WarnContext(ctx, "the feature flags have a mistake", "problem", warning)
		}
		flags.inherit(r.Flags())
		r.flags.Store(flags)
		r.version = version
	}
	r.fetchedAt.Store(&began)
	return nil
}

// Load is [Refresher.Refresh] until flags have been loaded, and then does nothing.
func (r *Refresher) Load(ctx context.Context) error {
	if r.Flags() != nil {
		return nil
	}
	return r.Refresh(ctx)
}

// Run refreshes after each interval, logging failures, and returns nil once ctx has ended.
// Call [Refresher.Load] first.
func (r *Refresher) Run(ctx context.Context) error {
	for work.Sleep(ctx, cmp.Or(r.interval(), time.Minute)) == nil {
		if err := r.Refresh(ctx); err != nil && ctx.Err() == nil {
			r.telemetry.Log().WarnContext(ctx,
				"the feature flags could not be refreshed; the last good ones stay in use", r.telemetry.ErrorAttr(err))
		}
	}
	return nil
}

// Start loads the flags within ctx, then runs in the background until [Refresher.Stop].
// It does nothing if r is started already.
func (r *Refresher) Start(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stop != nil {
		return nil
	}
	if err := r.Refresh(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { _ = r.Run(ctx) })
	r.stop = func() {
		cancel()
		running.Wait()
	}
	return nil
}

// Stop ends what [Refresher.Start] began, if anything, and waits for it. The flags stay readable.
func (r *Refresher) Stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stop != nil {
		r.stop()
		r.stop = nil
	}
}
