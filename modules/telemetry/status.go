package telemetry

import (
	"context"
	"log/slog"
	"strconv"
	"sync/atomic"

	"go.opentelemetry.io/otel/metric"

	"github.com/jobmill/jobmill/modules/work"
)

// HeartbeatMessage is the message of a heartbeat's log record, which carries [JobLoopExitCode],
// and [FailingServices] if there are any.
const HeartbeatMessage = "Heartbeat"

// Status is what a job says of itself. It is safe for concurrent use.
type Status struct {
	exitCode    atomic.Int64
	initialized atomic.Bool
	stopping    atomic.Bool
	health      work.Health
}

// SetExitCode records the last pass's code, which is 0 until then. Only 0 is healthy.
func (s *Status) SetExitCode(code int) { s.exitCode.Store(int64(code)) }

// SetInitialized records whether the last Init succeeded.
func (s *Status) SetInitialized(ok bool) { s.initialized.Store(ok) }

// SetStopping records that shutdown has begun.
func (s *Status) SetStopping() { s.stopping.Store(true) }

// Ready reports whether the last Init succeeded, no service is failing, and shutdown has not begun.
func (s *Status) Ready() bool {
	return s.initialized.Load() && s.health.Failing() == 0 && !s.stopping.Load()
}

func (s *Status) observe(meter metric.Meter) error {
	_, err := meter.Int64ObservableGauge(JobLoopExitCode,
		metric.WithDescription("The exit code of the job's last pass; 0 is healthy."),
		metric.WithInt64Callback(func(_ context.Context, o metric.Int64Observer) error {
			o.Observe(s.exitCode.Load())
			return nil
		}))
	return err
}

// RunHeartbeat beats now and then at each interval, until ctx ends. It returns nil.
func (p *Pipeline) RunHeartbeat(ctx context.Context) error {
	for {
		p.beat(ctx)
		if work.Sleep(ctx, p.cfg.HeartbeatInterval) != nil {
			return nil
		}
	}
}

func (p *Pipeline) beat(ctx context.Context) {
	attrs := []any{slog.String(JobLoopExitCode, strconv.FormatInt(p.status.exitCode.Load(), 10))}
	if failing := p.status.health.Failing(); failing > 0 {
		attrs = append(attrs, slog.Int(FailingServices, failing))
	}
	p.console.DebugContext(ctx, HeartbeatMessage, attrs...)
	if p.export != nil {
		p.export.logger.InfoContext(ctx, HeartbeatMessage, attrs...)
	}
}
