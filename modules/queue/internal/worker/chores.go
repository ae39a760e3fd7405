package worker

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

const (
	// chorePause separates the batches of a long chore, so that it leaves room for other writers.
	chorePause = 2 * time.Millisecond
	// lockedPause is how long a chore waits for a row that an open transaction holds.
	lockedPause = 250 * time.Millisecond
)

// chore is one kind of upkeep. Each has its own goroutine, so that none depends on another's success.
type chore struct {
	name string
	// do does some of the work, and returns when to go on. Zero means when it is next woken.
	do    func(context.Context) (again time.Duration, _ error)
	woken chan struct{}
}

func (c *chore) wake() { engine.Signal(c.woken) }

// chores is a shift's upkeep. The survey finds what is due, and wakes the chore for it.
type chores struct {
	shift *shift
	began time.Time

	survey, promote, ticks, strayNotes, purge, retime, rescue *chore
	// These two finish what the shift's own outcomes have begun, so they go on while it drains.
	ownNotes, settle *chore

	latest atomic.Pointer[engine.Survey]
	noted  atomic.Bool // The shift has left notes at some time.
	// unchangedSince has when the rescue first saw each version of a worker's row that is dated in the future.
	unchangedSince map[driver.Version]time.Time
}

func (c *chores) init(s *shift) {
	add := func(name string, do func(context.Context) (time.Duration, error)) *chore {
		return &chore{name: name, do: do, woken: make(chan struct{}, 1)}
	}
	c.shift, c.began = s, time.Now()
	c.survey = add("look for upkeep", c.doSurvey)
	c.promote = add("make due jobs ready", inBatches(s.engine.Promote))
	c.ticks = add("fire recurring jobs", inBatches(c.fire))
	c.purge = add("purge old jobs", inBatches(s.engine.Purge))
	c.rescue = add("rescue the jobs of lost workers", c.doRescue)
	c.settle = add("store outcomes", s.settleBlocked)
	c.ownNotes = add("tell waiting jobs", c.applyOwnNotes)
	c.strayNotes = add("tell waiting jobs after a crash", func(ctx context.Context) (time.Duration, error) {
		return 0, s.engine.ApplyStrayNotes(ctx, false)
	})
	c.retime = add("mend times from a wrong clock", func(ctx context.Context) (time.Duration, error) {
		return 0, c.doRetime(ctx, c.latest.Load())
	})
}

// inBatches makes a chore of a call that reports whether it has more to do.
func inBatches(batch func(context.Context) (more bool, _ error)) func(context.Context) (time.Duration, error) {
	return func(ctx context.Context) (time.Duration, error) {
		more, err := batch(ctx)
		if !more {
			return 0, err
		}
		return chorePause, err
	}
}

func (c *chores) start(helpers *sync.WaitGroup) {
	for _, one := range []*chore{c.survey, c.promote, c.ticks, c.strayNotes, c.purge, c.retime, c.rescue} {
		helpers.Go(func() { c.keepDoing(c.shift.stop, one) })
	}
	for _, one := range []*chore{c.ownNotes, c.settle} {
		helpers.Go(func() { c.keepDoing(c.shift.calls, one) })
	}
	c.survey.wake()
}

func (c *chores) keepDoing(ctx context.Context, one *chore) {
	var alarm <-chan time.Time
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-alarm:
		case <-one.woken:
		}
		again, err := one.do(ctx)
		if err == nil {
			failures = 0
		} else {
			failures++
			again = max(again, engine.RetryDelay(failures))
		}
		if failures == 1 && ctx.Err() == nil {
			c.shift.log.Warn("the queue's upkeep failed, and will be tried again", "chore", one.name, c.shift.cfg.Telemetry.ErrorAttr(err))
		}
		alarm = nil
		if again > 0 {
			alarm = time.After(again)
		}
	}
}

func (c *chores) doSurvey(ctx context.Context) (again time.Duration, _ error) {
	var previous driver.Time
	if latest := c.latest.Load(); latest != nil {
		previous = latest.Now
	}
	survey, err := c.shift.engine.Survey(ctx, previous)
	if err != nil {
		return 0, err
	}
	c.latest.Store(survey)
	for one, due := range map[*chore]bool{
		c.promote: survey.Promote, c.ticks: survey.Ticks, c.strayNotes: survey.Notes,
		c.purge: survey.Purge, c.retime: survey.Retime, c.rescue: len(survey.Workers) > 0,
	} {
		if due {
			one.wake()
		}
	}
	interval := min(c.shift.cfg.Lease/3, max(20*c.shift.engine.Store.PollInterval(), time.Second))
	return engine.Sooner(interval, survey.NextDue), nil
}

// followUp has the notes of the shift's own outcomes applied.
func (c *chores) followUp() {
	c.noted.Store(true)
	c.ownNotes.wake()
}

func (c *chores) applyOwnNotes(ctx context.Context) (again time.Duration, _ error) {
	err := c.shift.engine.ApplyNotes(ctx, c.shift.cause)
	if errors.Is(err, driver.ErrLocked) {
		return lockedPause, nil
	}
	return 0, err
}

func (c *chores) fire(ctx context.Context) (more bool, _ error) {
	fired, more, err := c.shift.engine.Fire(ctx)
	for _, result := range fired {
		c.reportTicks(ctx, result)
		if result.Err != nil {
			err = errors.Join(err, fmt.Errorf("queue: recurring job %s: %w", result.Name, result.Err))
		}
	}
	if more {
		c.survey.wake() // It works out when the next tick is.
	}
	return more, err
}

func (c *chores) reportTicks(ctx context.Context, result rules.Fired) {
	log, metrics := c.shift.log, c.shift.cfg.Metrics
	if result.Skipped > 0 {
		log.Warn("a recurring job skipped a tick, because its previous run is unfinished",
			"recurring", result.Name, "ticks", result.Skipped, "previous", result.Previous.String())
		metrics.recordSkipped(ctx, result.Name, "overlap", result.Skipped)
	}
	if result.Missed > 0 {
		log.Warn("a recurring job missed ticks while no worker ran",
			"recurring", result.Name, "ticks", result.Missed, "made_up_for", result.Jobs)
		metrics.recordSkipped(ctx, result.Name, "missed", result.Missed)
	}
}

func (c *chores) doRetime(ctx context.Context, survey *engine.Survey) error {
	if !survey.Retime {
		return nil
	}
	c.shift.log.Warn("the database's clock has been ahead; delays and ticks that were stored then now count from the present")
	return c.shift.engine.Retime(ctx, survey.Now)
}

// finishAll does every chore until none is left. Of the lost workers, it rescues only those that are known to be dead.
func (c *chores) finishAll(ctx context.Context) error {
	e := c.shift.engine
	survey, err := e.Survey(ctx, 0)
	if err != nil {
		return fmt.Errorf("queue: upkeep: %w", err)
	}
	err = c.doRetime(ctx, survey)
	for _, worker := range survey.Workers {
		if e.Dead(worker.ID) {
			err = errors.Join(err, c.evict(ctx, worker))
		}
	}
	finish := func(due bool, batch func(context.Context) (bool, error)) {
		for more := due; more && err == nil; {
			more, err = batch(ctx)
		}
	}
	err = errors.Join(err, e.ApplyStrayNotes(ctx, true))
	finish(true, e.Promote)
	finish(survey.Ticks || survey.Retime, c.fire)
	finish(survey.Purge, e.Purge)
	if err != nil {
		return fmt.Errorf("queue: upkeep: %w", err)
	}
	return nil
}
