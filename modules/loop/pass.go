package loop

import (
	"context"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// maxLoggedError keeps one enormous error from flooding a log.
const maxLoggedError = 16 << 10

// Outcome is how a pass ended. Its text is the message of the pass's log record.
type Outcome string

// These are the outcomes.
const (
	Succeeded          Outcome = "Job Succeeded"
	FailedToInitialize Outcome = "Job Failed to Initialize"
	FailedToRun        Outcome = "Job Failed to Run"
	Interrupted        Outcome = "Job Interrupted" // The loop was stopped before the pass could finish.
	Snoozed            Outcome = "Job Snoozed"
)

// Pass is the record of one pass.
type Pass struct {
	Outcome  Outcome
	Duration time.Duration // Of Init and Run together.
	Err      error         // Nil only with Succeeded.
}

// Failed reports whether Init or Run failed.
func (p Pass) Failed() bool { return p.Outcome == FailedToInitialize || p.Outcome == FailedToRun }

// PassError is the only pass of a loop, which did not succeed. It has been logged.
type PassError struct{ Pass }

func (e *PassError) Error() string { return string(e.Outcome) + ": " + e.Err.Error() }

// Unwrap returns the error of Init or Run.
func (e *PassError) Unwrap() error { return e.Err }

func outcomeOf(verdict work.Verdict, failure Outcome) Outcome {
	switch verdict {
	case work.Succeeded:
		return Succeeded
	case work.Interrupted:
		return Interrupted
	case work.Snoozed:
		return Snoozed
	default:
		return failure
	}
}

// report logs pass and hands it to OnPass. An idle pass had no job to run.
func (l *Loop) report(ctx context.Context, pass Pass, idle bool) {
	level := slog.LevelInfo
	switch {
	case pass.Failed():
		level = slog.LevelError
	case pass.Outcome == Interrupted && l.cfg.Once:
		level = slog.LevelWarn
	case idle && !l.cfg.Once:
		level = slog.LevelDebug
	}
	attrs := []slog.Attr{slog.Duration("duration", pass.Duration.Round(time.Microsecond))}
	if pass.Err != nil {
		attrs = append(attrs, slog.String("error", redact.Cut(l.cfg.Telemetry.ErrorText(pass.Err), maxLoggedError)))
	}
	if stack := work.Stack(pass.Err); stack != "" {
		attrs = append(attrs, slog.String("stack", stack))
	}
	l.cfg.Telemetry.Log().LogAttrs(ctx, level, string(pass.Outcome), attrs...)
	if l.cfg.OnPass != nil {
		l.notify(ctx, "OnPass", func() { l.cfg.OnPass(pass) })
	}
}
