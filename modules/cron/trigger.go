// Package cron runs a handler on a schedule. [Parse] and [Schedule.Next] also stand alone.
//
// Each process runs its own schedule, and keeps no record of it. For once in a cluster,
// or to catch up after a restart, use the durable queue's recurring jobs.
package cron

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// Config describes a [Trigger]. Only Schedule is required.
type Config struct {
	Name      string        // Labels logs, spans and metrics. Empty means the schedule.
	Schedule  string        // An expression, as for [Parse].
	Seconds   bool          // Schedule has six fields, seconds first.
	TimeZone  string        // An IANA or a Windows name. Empty means UTC.
	Overlap   bool          // Start a run at each tick. By default a run waits for the previous one.
	Policy    work.Policy   // By default one attempt, with a timeout of 33 min.
	Grace     time.Duration // How long runs may go on at shutdown. Zero means 20 s.
	Telemetry work.Telemetry
}

// Trigger calls a handler at each tick of a schedule. The handler's item is the time of the tick.
type Trigger struct {
	cfg      Config
	schedule *Schedule
	runner   *work.Runner[time.Time]
	log      *slog.Logger
}

// New checks cfg and returns an idle Trigger. Nothing happens until [Trigger.Run].
func New(handler work.Handler[time.Time], cfg Config) (*Trigger, error) {
	location, err := LoadLocation(cfg.TimeZone)
	if err != nil {
		return nil, err
	}
	schedule, err := Parse(cfg.Schedule, location, func(s *syntax) { s.seconds = cfg.Seconds })
	if err != nil {
		return nil, err
	}
	if cfg.Grace < 0 {
		return nil, fmt.Errorf("cron: Grace is %v; set it above 0, or omit it for 20s", cfg.Grace)
	}
	cfg.Name, cfg.Grace = cmp.Or(cfg.Name, schedule.String()), cmp.Or(cfg.Grace, 20*time.Second)
	runner, err := work.NewRunner(handler, work.Config{
		Trigger: "cron", Name: cfg.Name, Telemetry: cfg.Telemetry,
		Policy: cfg.Policy.Or(work.Policy{Timeout: 33 * time.Minute, MaxAttempts: 1}),
	})
	if err != nil {
		return nil, fmt.Errorf("cron: %w", err)
	}
	return &Trigger{cfg, schedule, runner, cfg.Telemetry.Log().With("trigger", "cron", "handler", cfg.Name)}, nil
}

// Run follows the schedule until ctx ends, waits for the runs in progress, and returns nil.
// Ticks that pass during a run, or while the machine sleeps, collapse into one run for the latest.
func (t *Trigger) Run(ctx context.Context) error {
	handlers, release := work.WithGrace(ctx, t.cfg.Grace)
	defer release()
	var running sync.WaitGroup
	defer running.Wait()

	next := t.schedule.Next(time.Now())
	t.log.InfoContext(ctx, "schedule started", "schedule", t.schedule.String(), "zone", t.schedule.Location().String(), "next", next)
	for sleepUntil(ctx, next) {
		tick, missed, now := next, 0, time.Now()
		for next = t.schedule.Next(tick); !next.IsZero() && !next.After(now); next = t.schedule.Next(tick) {
			tick, missed = next, missed+1
		}
		if missed > 0 {
			t.log.WarnContext(ctx, "missed ticks collapse into one run", "missed", missed, "tick", tick)
		}
		if t.cfg.Overlap {
			running.Go(func() { t.runner.Do(handlers, tick) })
		} else {
			t.runner.Do(handlers, tick)
		}
	}
	return nil
}

// sleepUntil reports whether the clock reached at before ctx ended. It sleeps in short steps,
// because a timer notices neither a clock that is set nor a machine that is suspended.
func sleepUntil(ctx context.Context, at time.Time) bool {
	if at.IsZero() {
		<-ctx.Done()
	}
	for ctx.Err() == nil && time.Now().Before(at) {
		_ = work.Sleep(ctx, min(time.Until(at), 15*time.Second)) // The loop's condition sees why it ended.
	}
	return ctx.Err() == nil
}
