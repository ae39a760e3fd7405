package worker

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/engine"
)

// idleRun ends a shift once there is nothing to do.
type idleRun struct {
	stop    context.CancelFunc
	swept   bool // All upkeep has been done since the last job started.
	nextDue time.Duration
	err     error
}

// RunUntilIdle is like [Run], but also returns once no job is running and none can start now.
// It returns how long until time alone may bring more work, or zero if nothing is coming.
func RunUntilIdle(ctx context.Context, e *engine.Engine, cfg Config) (next time.Duration, _ error) {
	s := newShift(e, cfg)
	if err := s.chores.finishAll(ctx); err != nil {
		return 0, err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	s.idle = &idleRun{stop: stop, swept: true}
	if err := errors.Join(s.run(running), s.idle.err); err != nil {
		return 0, err
	}
	survey, err := e.Survey(context.WithoutCancel(ctx), 0)
	if err != nil {
		return 0, err
	}
	return engine.Sooner(s.idle.nextDue, survey.NextDue), nil
}

// reached is called when no job runs and the last look found none. Upkeep may still bring some.
func (r *idleRun) reached(s *shift) {
	if r.swept {
		r.stop()
		return
	}
	r.swept, s.hungry = true, true
	if err := s.chores.finishAll(s.stop); err != nil && !s.stopping() {
		r.err = err
		r.stop()
	}
}
