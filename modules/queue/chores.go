package queue

import (
	"context"
	"sync"
	"time"
)

// doChores runs the store's upkeep beside the shift until ctx ends.
func (s *shift) doChores(ctx context.Context) {
	var rescuer sync.WaitGroup
	defer rescuer.Wait()
	rescuing := make(chan struct{}, 1)
	interval := min(s.cfg.Lease/3, max(20*s.q.store.PollInterval(), time.Second))
	alarm := time.NewTimer(0)
	defer alarm.Stop()

	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-alarm.C:
		}
		alarm.Reset(interval)
		chores, err := persist(ctx, s.q.store.Maintain)
		if err != nil && !failing && ctx.Err() == nil {
			s.q.log.Warn("the queue's upkeep failed, and will be tried again", s.q.cfg.Telemetry.ErrorAttr(err))
		}
		if failing = err != nil; failing {
			continue
		}
		if chores.NextDue > 0 && chores.NextDue < interval {
			alarm.Reset(chores.NextDue)
		}
		if len(chores.Orphans) > 0 && len(rescuing) == 0 {
			rescuing <- struct{}{}
			rescuer.Go(func() {
				s.rescue(ctx, chores.Orphans)
				<-rescuing
			})
		}
	}
}
