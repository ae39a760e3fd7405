package queue

import (
	"context"
	"log/slog"
	"math"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// Progress is how far a job has said that it is.
type Progress struct {
	Fraction float64 `json:"fraction"` // It runs from 0 to 1.
	Message  string  `json:"message,omitempty"`
}

// SetProgress reports how far the running job is, from 0 to 1. It does not block, so call it freely:
// the latest report is stored within a quarter of a second. Outside a handler it does nothing.
func SetProgress(ctx context.Context, fraction float64, message string) {
	e, err := worker.Running(ctx, "SetProgress")
	if err != nil {
		return
	}
	if math.IsNaN(fraction) {
		fraction = 0
	}
	e.SetProgress(rules.Progress{Fraction: min(max(fraction, 0), 1), Message: clean(e, message)})
}

// These are the bounds of a job's log.
const (
	MaxLogLines    = rules.MaxLogLines // A job keeps its latest lines.
	MaxLogLineSize = 2048              // A longer line, or progress message, is cut.
)

// LogLine is a line of a job's log. Its time is the worker's.
type LogLine struct {
	Attempt int        `json:"attempt"`
	At      time.Time  `json:"at"`
	Level   slog.Level `json:"level"`
	Text    string     `json:"text"`
}

// Log returns a logger whose lines, from Info up, are kept with the running job, with secrets masked.
// They also go to the queue's own logger. Outside a handler it returns slog.Default().
func Log(ctx context.Context) *slog.Logger {
	e := worker.Current(ctx)
	if e == nil {
		return slog.Default()
	}
	return slog.New(slog.NewMultiHandler(e.Log().Handler(), jobLog{
		e: e, extend: func(h slog.Handler) slog.Handler { return h },
	}))
}

// jobLog turns records into a job's log lines.
type jobLog struct {
	e      *worker.Execution
	extend func(slog.Handler) slog.Handler // It adds the logger's attributes and groups.
}

func (jobLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }

func (l jobLog) WithAttrs(attrs []slog.Attr) slog.Handler {
	return jobLog{l.e, func(h slog.Handler) slog.Handler { return l.extend(h).WithAttrs(attrs) }}
}

func (l jobLog) WithGroup(name string) slog.Handler {
	return jobLog{l.e, func(h slog.Handler) slog.Handler { return l.extend(h).WithGroup(name) }}
}

func (l jobLog) Handle(ctx context.Context, record slog.Record) error {
	line := rules.LogLine{Attempt: l.e.Claim().Attempt(), At: record.Time.UTC(), Level: record.Level}
	message := record.Message
	record.Time, record.Level, record.Message = time.Time{}, slog.LevelInfo, ""
	var rendered strings.Builder
	if err := l.extend(slog.NewTextHandler(&rendered, nil)).Handle(ctx, record); err != nil {
		return err
	}
	line.Text = clean(l.e, message+strings.TrimSuffix(strings.TrimPrefix(rendered.String(), `level=INFO msg=""`), "\n"))
	l.e.AddLine(line)
	return nil
}

// maskedLength is how much of a line is masked. It reaches well past the cut, to find a secret that straddles that.
const maskedLength = 16 * MaxLogLineSize

func clean(e *worker.Execution, text string) string {
	return redact.Cut(e.Config().Telemetry.Secrets.Mask(text[:min(len(text), maskedLength)]), MaxLogLineSize)
}

// SaveCheckpoint stores state, as JSON, for [LoadCheckpoint] in a later attempt, and returns once it is
// on disk. It has the same limit as a payload, and is dropped when the job succeeds.
// It also works once ctx has ended, so that a handler can save its place at shutdown or when it is cancelled.
func SaveCheckpoint[T any](ctx context.Context, state T) error {
	e, err := worker.Running(ctx, "SaveCheckpoint")
	if err != nil {
		return err
	}
	data, err := encodeBounded(e, "checkpoint", state)
	if err != nil {
		return err
	}
	return failed("save the checkpoint", e.SaveCheckpoint(data))
}

// LoadCheckpoint returns what the running job last saved, in this attempt or an earlier one,
// or the zero T if it has saved nothing.
func LoadCheckpoint[T any](ctx context.Context) (state T, _ error) {
	e, err := worker.Running(ctx, "LoadCheckpoint")
	if err != nil {
		return state, err
	}
	return readStored[T](ctx, e.Engine(), "checkpoint", rules.CheckpointKey(e.Claim().Job))
}
