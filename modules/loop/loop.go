// Package loop runs a job again and again: Init if due, Run, report the outcome, pause.
//
// Failures never end a continuous loop. A failed Init skips Run and is tried again at the next pass.
package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// DefaultPause is the wait between passes when none is set.
const DefaultPause = 5 * time.Second

// Job is the work of one pass. If it also has a Close method (see [Close]), that is called before the
// next Init and when the loop ends.
type Job interface {
	// Run makes one pass, and should return soon after ctx ends.
	// A [work.Snooze] repeats the pass after its delay, and is no failure.
	Run(ctx context.Context) error
}

// JobFunc makes a [Job] of a function.
type JobFunc func(ctx context.Context) error

// Run calls f.
func (f JobFunc) Run(ctx context.Context) error { return f(ctx) }

// Init builds the job. Its context lasts until that job is closed or the loop stops.
// With a nil Job, passes consist of Init alone.
type Init func(ctx context.Context) (Job, error)

// Config tunes a [Loop]. The zero value is ready to use.
type Config struct {
	Name              string        // Labels spans and metrics. Empty means "job".
	Once              bool          // Stops after one pass.
	Pause             time.Duration // From the end of a pass to the start of the next. Zero means 5 s.
	ReinitializeAfter time.Duration // How long a good Init serves. Zero means Init at every pass.
	Timeout           time.Duration // Ends the context of a Run. Zero means no timeout.
	Grace             time.Duration // How long a pass may go on once the loop is stopped. Zero ends its context at once.
	Telemetry         work.Telemetry

	// OnInit and OnPass are called after each Init and each pass, and the loop waits for them.
	// A panic in one is logged. Nil is fine.
	OnInit func(err error)
	OnPass func(Pass)
}

// Loop makes the passes of one job.
type Loop struct {
	cfg    Config
	inits  *work.Runner[*instance]
	passes *work.Runner[Job]
}

// instance is what one Init made.
type instance struct {
	job     Job
	readyAt time.Time
	release context.CancelFunc
}

// New checks cfg and returns an idle Loop. Nothing happens until [Loop.Run].
func New(init Init, cfg Config) (*Loop, error) {
	if init == nil {
		return nil, errors.New("loop: init is nil; pass a function that builds the job")
	}
	for name, d := range map[string]time.Duration{
		"Pause": cfg.Pause, "ReinitializeAfter": cfg.ReinitializeAfter, "Timeout": cfg.Timeout, "Grace": cfg.Grace,
	} {
		if d < 0 {
			return nil, fmt.Errorf("loop: %s is %v; set it above 0, or omit it for the default", name, d)
		}
	}
	cfg.Name, cfg.Pause = cmp.Or(cfg.Name, "job"), cmp.Or(cfg.Pause, DefaultPause)

	// The loop logs outcomes itself, in the words that existing dashboards look for.
	silent := work.Telemetry{Logger: slog.New(slog.DiscardHandler)}.Or(cfg.Telemetry)
	inits, initErr := work.NewRunner(func(ctx context.Context, into *instance) error {
		job, err := init(ctx)
		into.job = job
		return err
	}, work.Config{Trigger: "init", Name: cfg.Name, Telemetry: silent})
	passes, passErr := work.NewRunner(func(ctx context.Context, job Job) error { return job.Run(ctx) },
		work.Config{Trigger: "loop", Name: cfg.Name, Telemetry: silent, Policy: work.Policy{Timeout: cfg.Timeout}})
	if err := cmp.Or(initErr, passErr); err != nil {
		return nil, fmt.Errorf("loop: %w", err)
	}
	return &Loop{cfg: cfg, inits: inits, passes: passes}, nil
}

// Run makes passes until ctx ends, waits for the current one, closes the job and returns nil.
// With [Config.Once] it makes one pass, and returns a *[PassError] unless that succeeded.
func (l *Loop) Run(ctx context.Context) error {
	passCtx, release := work.WithGrace(ctx, l.cfg.Grace)
	defer release()
	var current *instance
	defer func() { l.close(passCtx, current) }()

	for ctx.Err() == nil {
		started := time.Now()
		var result work.Result
		if current == nil || l.cfg.ReinitializeAfter == 0 || time.Since(current.readyAt) > l.cfg.ReinitializeAfter {
			l.close(passCtx, current)
			current, result = l.initialize(passCtx)
		}
		failure := FailedToInitialize
		if current != nil && current.job != nil {
			failure = FailedToRun
			if ctx.Err() != nil {
				break
			}
			result = l.passes.Attempt(passCtx, current.job, 1)
		}
		pass := Pass{Outcome: outcomeOf(result.Verdict, failure), Duration: time.Since(started), Err: result.Err}
		l.report(passCtx, pass, current != nil && current.job == nil)

		pause := l.cfg.Pause
		switch {
		case pass.Outcome == Snoozed:
			pause = result.Delay
		case l.cfg.Once && pass.Outcome == Succeeded:
			return nil
		case l.cfg.Once:
			return &PassError{pass}
		}
		_ = work.Sleep(ctx, pause) // If the sleep is cut short, the loop's condition sees why.
	}
	if l.cfg.Once {
		pass := Pass{Outcome: Interrupted, Err: context.Cause(ctx)}
		l.report(passCtx, pass, false)
		return &PassError{pass}
	}
	return nil
}

// initialize returns a nil instance unless Init succeeded.
func (l *Loop) initialize(ctx context.Context) (*instance, work.Result) {
	next := &instance{}
	ctx, next.release = context.WithCancel(ctx)
	result := l.inits.Attempt(ctx, next, 1)
	if l.cfg.OnInit != nil {
		l.notify(ctx, "OnInit", func() { l.cfg.OnInit(result.Err) })
	}
	if result.Verdict != work.Succeeded {
		next.release()
		return nil, result
	}
	next.readyAt = time.Now()
	return next, result
}

// notify calls one of the Config's callbacks, which cannot end the loop.
func (l *Loop) notify(ctx context.Context, name string, callback func()) {
	err := work.Isolate(func() error {
		callback()
		return nil
	})
	if err != nil {
		l.cfg.Telemetry.Log().ErrorContext(ctx, name+" failed", l.cfg.Telemetry.ErrorAttr(err), "stack", work.Stack(err))
	}
}

func (l *Loop) close(ctx context.Context, old *instance) {
	if old == nil {
		return
	}
	old.release()
	if err := Close(context.WithoutCancel(ctx), old.job); err != nil {
		l.cfg.Telemetry.Log().WarnContext(ctx, "the job did not close cleanly", l.cfg.Telemetry.ErrorAttr(err))
	}
}

// Close calls value's method Close(), Close() error or Close(context.Context) error, if it has one.
// A panic is returned as an error.
func Close(ctx context.Context, value any) error {
	return work.Isolate(func() error {
		switch closer := value.(type) {
		case interface{ Close(context.Context) error }:
			return closer.Close(ctx)
		case interface{ Close() error }:
			return closer.Close()
		case interface{ Close() }:
			closer.Close()
		}
		return nil
	})
}
