package host

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// oneRunner returns a task that runs the job's loop only while this instance is the runner.
func (p *process) oneRunner(job *loop.Loop, cfg loop.Config) (task, error) {
	if p.newJob == nil {
		return nil, errors.New("-OneRunner is for a loop job, and this program has none; for a schedule, " +
			"set OneRunner in its section")
	}
	// A standby makes each Init without the job. That starts its services, and keeps it ready and its settings fresh.
	cfg.Grace = 0
	standby, err := loop.New(func(ctx context.Context) (loop.Job, error) { return nil, p.prepare(ctx) }, cfg)
	if err != nil {
		return nil, err
	}
	var seat *solo.Seat
	err = p.invoke(func(keepers solo.Keepers) (err error) {
		seat, err = keepers.Seat(p.core.Arguments.OneRunner, solo.Config{
			Name: p.name, Lease: time.Duration(p.core.Arguments.OneRunnerLeaseSeconds) * time.Second,
			Telemetry: p.core.Telemetry,
			Standby:   func(ctx context.Context) { _ = standby.Run(ctx) }, // Only a loop of one pass returns an error.
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	if cfg.Once {
		return func(ctx context.Context) error { return p.onceIfRunner(ctx, seat, job) }, nil
	}
	return func(ctx context.Context) error { return seat.Run(ctx, job.Run) }, nil
}

func (p *process) onceIfRunner(ctx context.Context, seat *solo.Seat, job *loop.Loop) error {
	err := seat.TryRun(ctx, job.Run)
	if errors.Is(err, solo.ErrStandby) {
		p.core.Telemetry.Log().InfoContext(ctx, "exiting without a pass, since another instance is the runner")
		return nil
	}
	return err
}
