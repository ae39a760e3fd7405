package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Recurrence says when a recurring job runs.
type Recurrence struct {
	Cron     string `json:"cron"`                // It has five fields, or is a descriptor such as "@daily" or "@every 90s".
	Seconds  bool   `json:"seconds,omitempty"`   // It means that Cron has six fields, with the seconds first.
	TimeZone string `json:"time_zone,omitempty"` // This is an IANA name. Empty means UTC.
	// Overlap makes a job at each tick even while the previous one is unfinished. By default that tick is skipped.
	Overlap bool `json:"overlap,omitempty"`
	// CatchUp is how many of the ticks that passed while no worker ran are made up for, the latest ones.
	// Zero means 1; [NoCatchUp] means none; at most 1,000. Without Overlap they run one after another.
	CatchUp int `json:"catch_up,omitempty"`
}

// NoCatchUp is the [Recurrence.CatchUp] that drops every missed tick.
const NoCatchUp = -1

// Recurring is a stored recurring job.
type Recurring struct {
	Name string `json:"name"`
	Recurrence
	Kind    string          `json:"kind"`
	Queue   string          `json:"queue"`
	Payload json.RawMessage `json:"payload"`

	Paused  bool      `json:"paused"`
	NextAt  time.Time `json:"next_at,omitzero"` // Zero while it is paused.
	LastAt  time.Time `json:"last_at,omitzero"` // This is when it last made a job.
	LastJob ID        `json:"last_job,omitzero"`

	Skipped       int `json:"skipped"`          // These ticks made no job, because the previous one was unfinished.
	SkippedInARow int `json:"skipped_in_a_row"` // This many of those came since the last job.
	Missed        int `json:"missed"`           // It counts the ticks that passed while no worker ran, and were not made up for.
}

// Recur stores a recurring job under a name, which has the form of a kind's. At each tick exactly one of
// the running workers enqueues a job with the payload and options; of those, [On], [Priority],
// [MaxAttempts], [LimitKey], [Ordered] and [StartWithin] apply.
//
// Call it at every start. It keeps an operator's pause, and the next due time unless the schedule has changed.
func (k Kind[T]) Recur(
	ctx context.Context, q *Queue, name string, recurrence Recurrence, payload T, options ...Option,
) error {
	jobs, err := q.admit(ctx, []Spec{k.Job(payload, options...)})
	if err != nil {
		return err
	}
	job := jobs[0]
	_, err = rules.Recurrence(recurrence).Times()
	if !job.Due.IsZero() || !job.Deadline.At.IsZero() || job.UniqueKey != "" || job.Linked() {
		err = errors.New("its runs cannot have a delay, a fixed deadline, a unique key, parents or a batch; remove that option")
	}
	err = cmp.Or(err, checkRange("CatchUp", recurrence.CatchUp, NoCatchUp, rules.MaxCatchUp))
	if err != nil {
		return fmt.Errorf("queue: recurring job %.120q: %w", name, err)
	}
	return q.changeSchedule(ctx, name, func(u *rules.Unit) error {
		s, err := u.Schedule(name)
		if errors.Is(err, ErrNotFound) {
			s, err = &rules.Schedule{Name: name}, nil
		}
		if err != nil {
			return err
		}
		sameTimes := s.Cron == recurrence.Cron && s.Seconds == recurrence.Seconds && s.TimeZone == recurrence.TimeZone
		s.Recurrence, s.Kind, s.Queue, s.Payload = rules.Recurrence(recurrence), job.Kind, job.Queue, job.Payload
		s.Priority, s.MaxAttempts, s.LimitKey, s.StartWithin = job.Priority, job.MaxAttempts, job.LimitKey, job.Deadline.In
		s.Order, s.Version = job.Order, rules.DecodeMeta(job.Meta).Version
		if !s.Paused && !sameTimes {
			err = s.Restart(u.Now())
		}
		u.PutSchedule(s)
		return err
	})
}

// Recurring returns the recurring jobs, sorted by name.
func (q *Queue) Recurring(ctx context.Context) ([]Recurring, error) {
	records, _, err := q.engine.Schedules(ctx)
	list := make([]Recurring, len(records))
	for i := range records {
		s, err := rules.DecodeSchedule(&records[i])
		if err != nil {
			list[i].Name = records[i].Name // An unreadable one is still listed, so that it can be deleted.
			continue
		}
		list[i] = Recurring{
			Name: s.Name, Recurrence: Recurrence(s.Recurrence), Kind: s.Kind, Queue: s.Queue, Payload: s.Payload,
			Paused: s.Paused, NextAt: s.NextAt, LastAt: s.LastAt, LastJob: s.LastJob,
			Skipped: s.Skipped, SkippedInARow: s.SkippedInARow, Missed: s.Missed,
		}
	}
	return list, failed("list recurring jobs", err)
}

// PauseRecurring stops a recurring job's ticks, also across restarts.
func (q *Queue) PauseRecurring(ctx context.Context, name string) error {
	return q.editSchedule(ctx, name, func(_ *rules.Unit, s *rules.Schedule) error {
		s.Paused, s.NextAt = true, time.Time{}
		return nil
	})
}

// ResumeRecurring starts them again with the next tick from now; those in between are not made up for.
func (q *Queue) ResumeRecurring(ctx context.Context, name string) error {
	return q.editSchedule(ctx, name, func(u *rules.Unit, s *rules.Schedule) error {
		if !s.Paused {
			return nil
		}
		s.Paused = false
		return s.Restart(u.Now())
	})
}

// RunRecurring enqueues a run now, even if the recurring job is paused, and leaves its ticks as they are.
// Unless overlap is allowed, the run waits for any that are unfinished.
func (q *Queue) RunRecurring(ctx context.Context, name string) (Receipt, error) {
	id := NewID()
	err := q.editSchedule(ctx, name, func(u *rules.Unit, s *rules.Schedule) error { return u.RunSchedule(s, id) })
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{ID: id}, nil
}

// DeleteRecurring removes a recurring job, but not the jobs that it has made.
func (q *Queue) DeleteRecurring(ctx context.Context, name string) error {
	existed := false // It is also gone after a first try whose reply was lost.
	return q.changeSchedule(ctx, name, func(u *rules.Unit) error {
		existed = u.Record(rules.ScheduleKey(name)) != nil || existed
		if !existed {
			return ErrNotFound
		}
		u.Drop(rules.ScheduleKey(name))
		return nil
	})
}

// PruneRecurring deletes every recurring job but the named ones, and returns the names that it deleted.
// Call it after [Kind.Recur] to clean up schedules that the code no longer has.
func (q *Queue) PruneRecurring(ctx context.Context, keep ...string) (deleted []string, err error) {
	list, err := q.Recurring(ctx)
	for _, recurring := range list {
		if slices.Contains(keep, recurring.Name) {
			continue
		}
		if err := q.DeleteRecurring(ctx, recurring.Name); err == nil {
			deleted = append(deleted, recurring.Name)
		} else if !errors.Is(err, ErrNotFound) {
			return deleted, err
		}
	}
	return deleted, err
}

// editSchedule edits a recurring job that exists.
func (q *Queue) editSchedule(ctx context.Context, name string, edit func(*rules.Unit, *rules.Schedule) error) error {
	return q.changeSchedule(ctx, name, func(u *rules.Unit) error {
		s, err := u.Schedule(name)
		if err != nil {
			return err
		}
		err = edit(u, s)
		u.PutSchedule(s)
		return err
	})
}

func (q *Queue) changeSchedule(ctx context.Context, name string, rule engine.Rule) error {
	if err := checkName("recurring job", name, kindPunctuation); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	err := mayWrite(ctx)
	if err == nil {
		err = q.engine.Update(ctx, rule)
		q.engine.Reconfigured()
	}
	return failed("recurring job "+name, err)
}
