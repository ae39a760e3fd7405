package flow

import (
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// Option sets something about one step or compensation.
type Option func(*settings)

// UndoOption is an [Option], or [Undoes].
type UndoOption interface{ applyTo(*settings) }

type settings struct {
	policy work.Policy
	undoes string
}

func (o Option) applyTo(s *settings) { o(s) }

func settingsOf[O UndoOption](options []O) settings {
	if len(options) == 0 { // This spares an allocation.
		return settings{}
	}
	var s settings
	for _, option := range options {
		option.applyTo(&s)
	}
	return s
}

// Attempts gives a step attempts of its own. Between them the flow is suspended, at no cost to the job's attempts.
// After the last the step has failed for good. Zero leaves retrying to the job, or means 10 for a compensation.
func Attempts(n int) Option { return func(s *settings) { s.policy.MaxAttempts = n } }

// Backoff spaces a step's own attempts, in place of the job's backoff. Without [Attempts] it has as many as the job.
func Backoff(backoff work.Backoff) Option { return func(s *settings) { s.policy.Backoff = backoff } }

// Timeout ends the context of each run of a step's function after d. Zero means no timeout.
func Timeout(d time.Duration) Option { return func(s *settings) { s.policy.Timeout = d } }

type undoes string

func (step undoes) applyTo(s *settings) { s.undoes = string(step) }

// Undoes names the step that a compensation takes back, or the first of several. Without it, that is the latest
// step or child before the call of [Undo]. A retry of the job goes back to that step.
func Undoes(step string) UndoOption { return undoes(step) }
