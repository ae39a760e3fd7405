package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/cron"
)

// Recurrence says when a recurring job runs.
type Recurrence struct {
	Cron     string `json:"cron"`                // Five fields, or a descriptor such as "@daily" or "@every 90s".
	Seconds  bool   `json:"seconds,omitempty"`   // Cron has six fields, seconds first.
	TimeZone string `json:"time_zone,omitempty"` // An IANA name. Empty means UTC.
	// Overlap makes a job at each tick even while the previous one is unfinished. By default that tick is skipped.
	Overlap bool `json:"overlap,omitempty"`
	// CatchUp is how many of the ticks that passed while no worker ran are made up for, the latest ones.
	// Zero means 1; [NoCatchUp] means none; at most 1,000. Without Overlap they run one after another.
	CatchUp int `json:"catch_up,omitempty"`
}

// NoCatchUp is the [Recurrence.CatchUp] that drops every missed tick.
const NoCatchUp = -1

const maxCatchUp = 1000

func (r Recurrence) schedule() (*cron.Schedule, error) {
	if r.TimeZone == "Local" {
		return nil, errors.New(`the time zone "Local" differs between nodes; name one, such as Europe/Oslo`)
	}
	location, err := cron.LoadLocation(cmp.Or(r.TimeZone, "UTC"))
	if err != nil {
		return nil, err
	}
	if r.Seconds {
		return cron.Parse(r.Cron, location, cron.WithSeconds())
	}
	return cron.Parse(r.Cron, location)
}

// Recurring is a stored recurring job.
type Recurring struct {
	Name string `json:"name"`
	Recurrence
	Kind    string          `json:"kind"`
	Queue   string          `json:"queue"`
	Payload json.RawMessage `json:"payload"`

	Paused  bool      `json:"paused"`
	NextAt  time.Time `json:"next_at,omitzero"` // Zero while it is paused.
	LastAt  time.Time `json:"last_at,omitzero"` // When it last made a job,
	LastJob ID        `json:"last_job,omitzero"`

	Skipped       int `json:"skipped"`          // Ticks that made no job because the previous one was unfinished,
	SkippedInARow int `json:"skipped_in_a_row"` // and how many of those came since the last job.
	Missed        int `json:"missed"`           // Ticks that passed while no worker ran, and were not made up for.
}

// schedule is the data of a [ScheduleRow]. Its JSON is a stored format.
type schedule struct {
	Recurring
	Priority    int           `json:"priority,omitempty"`
	MaxAttempts int           `json:"max_attempts"`
	LimitKey    string        `json:"limit_key,omitempty"`
	StartWithin time.Duration `json:"start_within_ns,omitempty"`
	Open        []ID          `json:"open,omitempty"` // Runs that may be unfinished.
}

func decodeSchedule(row ScheduleRow) (*schedule, error) {
	s := &schedule{}
	if err := json.Unmarshal(row.Data, s); err != nil {
		return nil, fmt.Errorf("its stored form is unreadable; delete it and register it again: %w", err)
	}
	return s, nil
}

// Recur stores a recurring job under a name, which has the form of a kind's. At each tick exactly one of
// the running workers enqueues a job with the payload and options; of those, [On], [Priority],
// [MaxAttempts], [LimitKey] and [StartWithin] apply.
//
// Call it at every start. It keeps an operator's pause, and the next due time unless the schedule has changed.
func (k Kind[T]) Recur(ctx context.Context, q *Queue, name string, recurrence Recurrence, payload T, options ...Option) error {
	jobs, err := q.admit(ctx, []Spec{k.Job(payload, options...)})
	if err != nil {
		return err
	}
	job := jobs[0]
	times, err := recurrence.schedule()
	if !job.Due.IsZero() || !job.Deadline.At.IsZero() || job.UniqueKey != "" || job.linked() {
		err = errors.New("its runs cannot have a delay, a fixed deadline, a unique key, parents or a batch; remove that option")
	}
	if err = cmp.Or(err, checkRange("CatchUp", recurrence.CatchUp, NoCatchUp, maxCatchUp)); err != nil {
		return fmt.Errorf("queue: recurring job %.120q: %w", name, err)
	}
	return q.editSchedule(ctx, name, true, func(s *schedule, now time.Time) ([]NewJob, error) {
		if !s.Paused && (s.Cron != recurrence.Cron || s.Seconds != recurrence.Seconds || s.TimeZone != recurrence.TimeZone) {
			s.NextAt = times.Next(now).UTC()
		}
		s.Recurrence, s.Kind, s.Queue, s.Payload = recurrence, job.Kind, job.Queue, job.Payload
		s.Priority, s.MaxAttempts, s.LimitKey, s.StartWithin = job.Priority, job.MaxAttempts, job.LimitKey, job.Deadline.In
		return nil, nil
	})
}

// Recurring returns the recurring jobs, sorted by name.
func (q *Queue) Recurring(ctx context.Context) ([]Recurring, error) {
	return read(ctx, q, "list recurring jobs", func(ctx context.Context, prefix string) ([]Recurring, error) {
		rows, _, err := q.store.Schedules(ctx, prefix, "")
		list := make([]Recurring, len(rows))
		for i, row := range rows {
			list[i].Name = row.Name // An unreadable one is still listed, so that it can be deleted.
			if s, err := decodeSchedule(row); err == nil {
				list[i] = s.Recurring
			}
		}
		return list, err
	})
}

// PauseRecurring stops a recurring job's ticks, also across restarts.
func (q *Queue) PauseRecurring(ctx context.Context, name string) error {
	return q.editSchedule(ctx, name, false, func(s *schedule, _ time.Time) ([]NewJob, error) {
		s.Paused, s.NextAt = true, time.Time{}
		return nil, nil
	})
}

// ResumeRecurring starts them again with the next tick from now; those in between are not made up for.
func (q *Queue) ResumeRecurring(ctx context.Context, name string) error {
	return q.editSchedule(ctx, name, false, func(s *schedule, now time.Time) ([]NewJob, error) {
		times, err := s.schedule()
		if err == nil && s.Paused {
			s.Paused, s.NextAt = false, times.Next(now).UTC()
		}
		return nil, err
	})
}

// RunRecurring enqueues a run now, even if the recurring job is paused, and leaves its ticks as they are.
// Unless overlap is allowed, the run waits for any that are unfinished.
func (q *Queue) RunRecurring(ctx context.Context, name string) (Receipt, error) {
	id := NewID()
	err := q.editSchedule(ctx, name, false, func(s *schedule, now time.Time) ([]NewJob, error) {
		if err := q.forgetFinishedRuns(ctx, s); err != nil {
			return nil, err
		}
		return []NewJob{s.run(id, now, now)}, nil
	})
	if err != nil {
		return Receipt{}, err
	}
	return Receipt{ID: id}, nil
}

// DeleteRecurring removes a recurring job, but not the jobs that it has made.
func (q *Queue) DeleteRecurring(ctx context.Context, name string) error {
	return q.editSchedule(ctx, name, false, nil)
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

// editSchedule reads a schedule, edits and saves it, and starts again if another node saved it meanwhile.
// A nil edit deletes it.
func (q *Queue) editSchedule(ctx context.Context, name string, create bool, edit func(*schedule, time.Time) ([]NewJob, error)) error {
	if err := checkName("recurring job", name, kindPunctuation); err != nil {
		return fmt.Errorf("queue: %w", err)
	}
	defer q.wakeChores()
	for saved := false; !saved; {
		var err error
		saved, err = change(ctx, q, "recurring job "+name, func(ctx context.Context, prefix string) (bool, error) {
			rows, now, err := q.store.Schedules(ctx, prefix, name)
			switch {
			case err != nil:
				return false, err
			case len(rows) == 0 && !create:
				return false, ErrNotFound
			case len(rows) == 0:
				rows = []ScheduleRow{{Name: name, Data: []byte("{}")}}
			}
			if edit == nil {
				return q.saveSchedule(ctx, rows[0], nil, nil)
			}
			s, err := decodeSchedule(rows[0])
			if err != nil {
				return false, err
			}
			s.Name = name
			jobs, err := edit(s, now)
			if err != nil {
				return false, err
			}
			return q.saveSchedule(ctx, rows[0], s, jobs)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// saveSchedule reports false if the row has changed since it was read. A nil s deletes it.
func (q *Queue) saveSchedule(ctx context.Context, previous ScheduleRow, s *schedule, jobs []NewJob) (saved bool, err error) {
	row := ScheduleRow{Name: previous.Name, Version: rand.Int64() | 1}
	if s != nil {
		row.NextAt = s.NextAt
		if row.Data, err = encode(s); err != nil {
			return false, err
		}
	}
	saved, err = persist(ctx, func(ctx context.Context) (bool, error) {
		return q.store.SaveSchedule(ctx, q.cfg.Prefix, row, previous.Version, jobs)
	})
	if _, purged := errors.AsType[*MissingError](err); purged {
		return false, nil // A run that the new one waits for has just been deleted.
	}
	return saved, err
}
