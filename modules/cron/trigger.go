// Package cron runs a handler on a schedule. [Parse] and [Schedule.Next] also stand alone.
//
// Each process runs its own schedule, and keeps no record of it. For one instance at a time, see
// [Config.OneRunner]. To catch up after a restart, use the durable queue's recurring jobs.
package cron

import (
	"cmp"
	"context"
	"errors"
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

	// OneRunner makes [Provide] follow the schedule on one instance at a time, by a lock in "queue", "blob:SECTION"
	// or "sql:SECTION". Without a container, pass [Trigger.Run] to a solo.Seat.
	OneRunner string
	Lease     time.Duration // How long a runner that has crashed keeps its place. Zero means 15 s.
}

// Trigger calls a handler at each tick of a schedule. The handler's item is the time of the tick.
type Trigger struct {
	cfg      Config
	schedule *Schedule
	runner   *work.Runner[time.Time]
	log      *slog.Logger
	now      func() time.Time // The wall clock.
}

// These are the defaults of [Config].
const defaultGrace, defaultTimeout = 20 * time.Second, 33 * time.Minute

// New checks cfg and returns an idle Trigger. Nothing happens until [Trigger.Run].
func New(handler work.Handler[time.Time], cfg Config) (*Trigger, error) {
	if cfg.OneRunner != "" {
		return nil, errors.New("cron: OneRunner needs cron.Provide; without it, pass the trigger's Run to a solo.Seat")
	}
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
	cfg.Name, cfg.Grace = cmp.Or(cfg.Name, schedule.String()), cmp.Or(cfg.Grace, defaultGrace)
	runner, err := work.NewRunner(handler, work.Config{
		Trigger: "cron", Name: cfg.Name, Telemetry: cfg.Telemetry,
		Policy: cfg.Policy.Or(work.Policy{Timeout: defaultTimeout, MaxAttempts: 1}),
	})
	if err != nil {
		return nil, fmt.Errorf("cron: %w", err)
	}
	log := cfg.Telemetry.Log().With("trigger", "cron", "handler", cfg.Name)
	return &Trigger{cfg: cfg, schedule: schedule, runner: runner, log: log, now: time.Now}, nil
}

// Run follows the schedule until ctx ends, waits for the runs in progress, and returns nil.
// Ticks that pass during a run, or while the machine sleeps, collapse into one run for the latest.
func (t *Trigger) Run(ctx context.Context) error {
	handlers, release := work.WithGrace(ctx, t.cfg.Grace)
	defer release()
	var running sync.WaitGroup
	defer running.Wait()

	last := t.now()
	t.log.InfoContext(ctx, "schedule started",
		"schedule", t.schedule.String(), "zone", t.schedule.Location().String(), "next", t.schedule.Next(last))
	for {
		tick, ok := t.awaitTick(ctx, last)
		if !ok {
			return nil
		}
		tick = t.latestTick(ctx, tick)
		last = tick
		if t.cfg.Overlap {
			running.Go(func() { t.runner.Do(handlers, tick) })
		} else {
			t.runner.Do(handlers, tick)
		}
	}
}

// clockCorrection is how far back the clock must be set for the schedule to start over. A smaller step is sat out,
// so that no tick runs twice.
const clockCorrection = 3 * time.Hour

// longestSleep is how soon a schedule notices that the clock has been set.
const longestSleep = 15 * time.Second

// awaitTick waits for the first tick after last, and returns false if ctx ends first. It sleeps in short steps,
// because a timer notices neither a clock that is set nor a machine that is suspended.
func (t *Trigger) awaitTick(ctx context.Context, last time.Time) (tick time.Time, ok bool) {
	last = last.Round(0) // Without its monotonic reading, it is compared by the wall clock.
	tick = t.schedule.Next(last)
	for ctx.Err() == nil {
		now := t.now()
		switch {
		case last.Sub(now) > clockCorrection:
			t.log.WarnContext(ctx, "the clock was set back, so the schedule starts over", "from", last)
			last = now.Round(0)
			tick = t.schedule.Next(last)
		case tick.IsZero():
			<-ctx.Done()
		case !now.Before(tick):
			return tick, true
		default:
			_ = work.Sleep(ctx, min(tick.Sub(now), longestSleep)) // If the sleep is cut short, the loop's condition sees why.
		}
	}
	return tick, false
}

// latestTick returns the last tick that is due, counting from one that is.
func (t *Trigger) latestTick(ctx context.Context, tick time.Time) time.Time {
	missed, now := 0, t.now()
	for next := t.schedule.Next(tick); !next.IsZero() && !next.After(now); next = t.schedule.Next(tick) {
		tick = next
		missed++
	}
	if missed > 0 {
		t.log.WarnContext(ctx, "missed ticks collapse into one run", "missed", missed, "tick", tick)
	}
	return tick
}
