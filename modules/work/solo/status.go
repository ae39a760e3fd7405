package solo

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/jobmill/jobmill/modules/work"
)

// observe exports the gauge jobmill.runner.active until stop is called.
func (s *Seat) observe() (stop func(), _ error) {
	if s.cfg.Telemetry.Metrics == nil {
		return func() {}, nil
	}
	meter := s.cfg.Telemetry.Metrics.Meter(work.Scope)
	gauge, err := meter.Int64ObservableGauge("jobmill.runner.active",
		metric.WithDescription("1 on the runner, and 0 on a standby."))
	if err != nil {
		return nil, fmt.Errorf("solo: create the metrics: %w", err)
	}
	registration, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		var active int64
		if s.running.Load() {
			active = 1
		}
		o.ObserveInt64(gauge, active, metric.WithAttributes(attribute.String("jobmill.runner", s.cfg.Name)))
		return nil
	}, gauge)
	if err != nil {
		return nil, fmt.Errorf("solo: create the metrics: %w", err)
	}
	return func() { _ = registration.Unregister() }, nil // A provider that has shut down needs none.
}

// outage is a time in which a standby cannot reach the lock. One that lasts a lease makes the process unhealthy,
// since it may be that no instance runs the job.
type outage struct {
	seat    *Seat
	since   time.Time
	failing bool
}

func (o *outage) note(ctx context.Context, err error) {
	cfg, log := o.seat.cfg, o.seat.log
	switch {
	case o.since.IsZero():
		o.since = time.Now()
		log.WarnContext(ctx, "the runner's lock is out of reach", cfg.Telemetry.ErrorAttr(err))
	case !o.failing && time.Since(o.since) >= cfg.Lease:
		o.failing = true
		cfg.Telemetry.Health.Fail()
		log.ErrorContext(ctx, "the runner's lock is still out of reach, so the job cannot run here",
			cfg.Telemetry.ErrorAttr(err))
	}
}

func (o *outage) end() {
	if o.failing {
		o.seat.cfg.Telemetry.Health.Recover()
	}
	o.since, o.failing = time.Time{}, false
}
