package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// longestSpan bounds the span of a rate, a breaker's probes and the hold of a key.
const longestSpan = 31 * 24 * time.Hour

// Breaker holds back the jobs of a [Scope], on all nodes, while they keep failing.
type Breaker struct {
	Failures int           `json:"failures"` // It opens after this many failed attempts in a row.
	Probe    time.Duration `json:"probe_ns"` // While it is open, it lets one job through this often. A success closes it.
}

func (b Breaker) String() string {
	return fmt.Sprintf("opens after %d failures, probes every %v", b.Failures, b.Probe)
}

// SetBreaker stores a breaker, or removes it if breaker is zero. On a group, each key has a breaker of its own.
// A job that is held back holds no slot and loses no attempt. A probe is an ordinary attempt.
func (q *Queue) SetBreaker(ctx context.Context, scope Scope, breaker Breaker) error {
	var invalid error
	if breaker != (Breaker{}) {
		invalid = cmp.Or(checkRange("Failures", breaker.Failures, 1, maxFailures),
			checkRange("Probe", breaker.Probe, time.Millisecond, longestSpan), checkSpaces(scope, true))
	}
	return q.configure(ctx, "set a breaker", scope, invalid, func(s *rules.Setting) { s.Breaker = rules.Breaker(breaker) })
}

// Window is the hours in which jobs may start, by the wall clock of a time zone.
type Window struct {
	Days     []time.Weekday `json:"days,omitempty"`      // It opens on these days. Empty means every day.
	From     string         `json:"from,omitempty"`      // It opens at this time, such as "09:00". Empty means midnight.
	To       string         `json:"to,omitempty"`        // It closes at this time. One that is not after From is on the next day.
	TimeZone string         `json:"time_zone,omitempty"` // This is an IANA or Windows name. Empty means UTC.
}

// IsZero reports whether w is the zero value, which stands for no window.
func (w Window) IsZero() bool { return rules.Window(w).IsZero() }

func (w Window) String() string { return rules.Window(w).String() }

// SetWindow lets the jobs of a queue or a kind start only within a window. The zero Window removes it.
// A job outside its window stays Ready and holds no slot. One that runs when it closes goes on.
func (q *Queue) SetWindow(ctx context.Context, scope Scope, window Window) error {
	invalid := rules.CheckWindow(rules.Window(window))
	if scope.Group != "" {
		invalid = errors.New("a window is for a queue or a kind, and not for keys")
	}
	return q.configure(ctx, "set a window", scope, invalid, func(s *rules.Setting) { s.Window = rules.Window(window) })
}
