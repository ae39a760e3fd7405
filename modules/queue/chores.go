package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// chorePause separates the batches of a long purge, so that it leaves room for other writers.
const chorePause = 5 * time.Millisecond

// doChores runs the store's upkeep beside the shift until ctx ends.
func (s *shift) doChores(ctx context.Context) {
	var rescuer sync.WaitGroup
	defer rescuer.Wait()
	rescuing := make(chan struct{}, 1)
	interval := min(s.cfg.Lease/3, max(20*s.q.store.PollInterval(), time.Second))
	alarm := time.NewTimer(0)
	defer alarm.Stop()

	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-alarm.C:
		case <-s.choresWoken:
		}
		chores, err := s.maintain(ctx)
		next := Sooner(interval, chores.NextDue)
		if err == nil {
			if failures = 0; chores.More {
				next = chorePause
			}
		} else {
			if failures++; failures == 1 && ctx.Err() == nil {
				s.q.log.Warn("the queue's upkeep failed, and will be tried again", s.q.cfg.Telemetry.ErrorAttr(err))
			}
			next = min(next, storeRetryDelay(failures))
		}
		alarm.Reset(next)
		if len(chores.Orphans) > 0 && len(rescuing) == 0 {
			rescuing <- struct{}{}
			rescuer.Go(func() {
				s.rescue(ctx, chores.Orphans)
				<-rescuing
			})
		}
	}
}

// maintain does one round of upkeep. Its Chores is never nil.
func (s *shift) maintain(ctx context.Context) (*Chores, error) {
	chores, err := read(ctx, s.q, "upkeep", s.q.store.Maintain)
	if err != nil {
		return &Chores{}, err
	}
	if chores.Expired > 0 {
		s.q.wakeWorkers()
	}
	for _, row := range chores.Schedules {
		next, tickErr := s.q.tick(ctx, row, chores.Now)
		chores.NextDue, err = Sooner(chores.NextDue, next), errors.Join(err, tickErr)
	}
	return chores, err
}

// finishChores does upkeep until none is left, and returns how long until there is more.
func (s *shift) finishChores(ctx context.Context) (time.Duration, error) {
	for {
		chores, err := s.maintain(ctx)
		s.evict(ctx, slices.DeleteFunc(chores.Orphans, func(orphan Orphan) bool { return !orphan.Dead }))
		if err != nil || !chores.More {
			return chores.NextDue, err
		}
	}
}
