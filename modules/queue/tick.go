package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/cron"
)

// lateness is how overdue a schedule may be before its ticks count as missed. Up to then,
// as after a failed write or a quick restart, each tick still makes its job.
const lateness = 10 * time.Second

// tick makes the jobs of a schedule that is due, unless another node does so first,
// and returns how long until it is due again.
func (q *Queue) tick(ctx context.Context, row ScheduleRow, now time.Time) (next time.Duration, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("queue: recurring job %s: %w", row.Name, err)
		}
	}()
	s, err := decodeSchedule(row)
	if err != nil {
		return 0, err
	}
	times, err := s.schedule()
	if err = cmp.Or(err, q.forgetFinishedRuns(ctx, s)); err != nil {
		return 0, err
	}

	keep, wasDown := maxCatchUp, now.Sub(s.NextAt) > lateness
	if wasDown {
		keep = max(cmp.Or(s.CatchUp, 1), 0)
	}
	ticks, missed, nextAt := dueTicks(times, s.NextAt, now, keep)
	var jobs []NewJob
	catchingUp := wasDown && len(s.Open) == 0
	for _, tick := range ticks {
		if s.Overlap || catchingUp || len(s.Open) == 0 {
			jobs = append(jobs, s.run(NewID(), tick, now))
		}
	}
	skipped := len(ticks) - len(jobs)
	s.NextAt, s.Missed, s.Skipped, s.SkippedInARow = nextAt.UTC(), s.Missed+missed, s.Skipped+skipped, s.SkippedInARow+skipped

	saved, err := q.saveSchedule(ctx, row, s, jobs)
	if err != nil || !saved {
		return chorePause, err
	}
	if len(jobs) > 0 {
		q.wakeWorkers()
	}
	if skipped > 0 {
		q.log.Warn("a recurring job skipped a tick, because its previous run is unfinished", "recurring", s.Name, "ticks", skipped, "previous", s.LastJob.String())
		q.metrics.recordSkipped(ctx, s.Name, "overlap", skipped)
	}
	if missed > 0 {
		q.log.Warn("a recurring job missed ticks while no worker ran", "recurring", s.Name, "ticks", missed, "made_up_for", len(jobs))
		q.metrics.recordSkipped(ctx, s.Name, "missed", missed)
	}
	return nextAt.Sub(now), nil
}

// dueTicks returns the last keep ticks from first up to now, how many came before those, and the tick after now.
// Of an enormous backlog it walks only the two ends, and estimates the count in between.
func dueTicks(times *cron.Schedule, first, now time.Time, keep int) (ticks []time.Time, dropped int, next time.Time) {
	const longestWalk = 1 << 16
	next = first
	for walked := 1; !next.IsZero() && !next.After(now); walked++ {
		if ticks = append(ticks, next); len(ticks) > keep {
			ticks, dropped = ticks[1:], dropped+1
		}
		next = times.Next(next)
		if walked != longestWalk {
			continue
		}
		if stride := next.Sub(first); now.Sub(next) > 2*stride {
			strides := now.Sub(next)/stride - 1
			next, dropped = times.Next(next.Add(strides*stride)), dropped+int(strides)*longestWalk+1
		}
	}
	return ticks, dropped, next
}

// run returns the job for one tick. Unless overlap is allowed, it waits for the latest open run.
func (s *schedule) run(id ID, tick, now time.Time) NewJob {
	job := NewJob{
		ID: id, Kind: s.Kind, Queue: s.Queue, Payload: s.Payload, Meta: meta{Recurring: s.Name, Tick: tick.UTC()}.encode(),
		Priority: s.Priority, MaxAttempts: s.MaxAttempts, LimitKey: s.LimitKey, Deadline: Moment{In: s.StartWithin},
	}
	if !s.Overlap {
		if len(s.Open) > 0 {
			job.Parents = []Parent{{ID: s.Open[len(s.Open)-1], When: OnEnd}}
		}
		s.Open = append(s.Open[max(len(s.Open)-maxCatchUp, 0):], id)
	}
	s.LastAt, s.LastJob, s.SkippedInARow = now.UTC(), id, 0
	return job
}

// forgetFinishedRuns leaves Open empty, or ending in the latest run that is unfinished.
func (q *Queue) forgetFinishedRuns(ctx context.Context, s *schedule) error {
	for i, id := range slices.Backward(s.Open) {
		job, err := q.brief(ctx, id)
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if err == nil && !job.State.Finished() {
			return nil
		}
		s.Open = s.Open[:i]
	}
	return nil
}
