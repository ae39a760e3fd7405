package queue

import (
	"context"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
)

// Info describes the job that a handler is running.
type Info struct {
	ID                   ID
	Kind, Queue          string
	Attempt, MaxAttempts int
	Recurring            string    // This names the recurring job that it is a run of, if any.
	Tick                 time.Time // This is the time that such a run is for.
}

// Current returns the job whose handler received ctx. Outside a handler, its second result is false.
func Current(ctx context.Context) (Info, bool) {
	e := worker.Current(ctx)
	if e == nil {
		return Info{}, false
	}
	claim := e.Claim()
	meta := rules.DecodeMeta(claim.Row.Meta)
	return Info{
		ID: claim.Job, Kind: claim.Kind, Queue: claim.Queue, Attempt: claim.Attempt(), MaxAttempts: claim.Row.MaxAttempts,
		Recurring: meta.Recurring, Tick: meta.Tick,
	}, true
}

// describe returns what identifies the running job in logs and spans.
func describe(ctx context.Context) []slog.Attr {
	job, _ := Current(ctx)
	return []slog.Attr{slog.String("job", job.ID.String()), slog.String("queue", job.Queue)}
}
