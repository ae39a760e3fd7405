package rules

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/cron"
	"github.com/jobmill/jobmill/modules/queue/driver"
)

// MaxCatchUp is the most ticks that are made up for.
const MaxCatchUp = 1000

// Recurrence says when a recurring job runs. Package queue documents its fields.
type Recurrence struct {
	Cron     string `json:"cron"`
	Seconds  bool   `json:"seconds,omitempty"`
	TimeZone string `json:"time_zone,omitempty"`
	Overlap  bool   `json:"overlap,omitempty"`
	CatchUp  int    `json:"catch_up,omitempty"`
}

// Times parses the recurrence.
func (r Recurrence) Times() (*cron.Schedule, error) {
	location, err := loadZone(r.TimeZone)
	if err != nil {
		return nil, err
	}
	if r.Seconds {
		return cron.Parse(r.Cron, location, cron.WithSeconds())
	}
	return cron.Parse(r.Cron, location)
}

// Schedule is a recurring job. Its JSON is stored, in a record that is due at NextAt.
type Schedule struct {
	Name string `json:"name"`
	Recurrence
	Kind        string          `json:"kind"`
	Queue       string          `json:"queue"`
	Payload     json.RawMessage `json:"payload"`
	Priority    int             `json:"priority,omitempty"`
	MaxAttempts int             `json:"max_attempts"`
	LimitKey    string          `json:"limit_key,omitempty"`
	Order       Order           `json:"order,omitempty"`
	Version     int             `json:"version,omitempty"`
	StartWithin time.Duration   `json:"start_within_ns,omitempty"`

	Paused        bool        `json:"paused"`
	NextAt        time.Time   `json:"next_at,omitzero"`
	LastAt        time.Time   `json:"last_at,omitzero"`
	LastJob       driver.ID   `json:"last_job,omitzero"`
	Skipped       int         `json:"skipped"`
	SkippedInARow int         `json:"skipped_in_a_row"`
	Missed        int         `json:"missed"`
	Open          []driver.ID `json:"open,omitempty"` // Its runs that may be unfinished.
}

// ScheduleKey names the record of a recurring job.
func ScheduleKey(name string) driver.RecordKey {
	return driver.RecordKey{Type: TypeSchedule, Name: name}
}

// DecodeSchedule reads a recurring job's record.
func DecodeSchedule(record *driver.Record) (*Schedule, error) {
	schedule := &Schedule{}
	if err := json.Unmarshal(record.Data, schedule); err != nil {
		return nil, fmt.Errorf("its stored form is unreadable; delete it and register it again: %w", err)
	}
	return schedule, nil
}

// Schedule returns a recurring job, or [ErrNotFound]. If a clock that was ahead wrote it, its next tick counts from now.
func (u *Unit) Schedule(name string) (*Schedule, error) {
	record := u.Record(ScheduleKey(name))
	if record == nil {
		return nil, ErrNotFound
	}
	schedule, err := DecodeSchedule(record)
	if err == nil && !schedule.Paused && FromWrongClock(record.At, u.Now()) {
		err = schedule.Restart(u.Now())
	}
	return schedule, err
}

// Restart makes the next tick the first after now.
func (s *Schedule) Restart(now driver.Time) error {
	times, err := s.Times()
	if err == nil {
		s.NextAt = times.Next(now.UTC()).UTC()
	}
	return err
}

// PutSchedule stores a recurring job.
func (u *Unit) PutSchedule(schedule *Schedule) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // The payload stays as it was given.
	_ = encoder.Encode(schedule) // The payload was checked when it was encoded.
	u.Put(driver.Record{RecordKey: ScheduleKey(schedule.Name), Due: driver.TimeOf(schedule.NextAt), Data: data.Bytes()})
}

// RunSchedule enqueues a run that is no tick. A repeat with the same id adds nothing.
func (u *Unit) RunSchedule(schedule *Schedule, id driver.ID) error {
	if u.Job(id) != nil {
		return nil
	}
	u.forgetFinishedRuns(schedule)
	return u.addRun(schedule, id, u.Now().UTC())
}

// addRun enqueues the job of one tick. Unless overlap is allowed, it waits for the latest run that is open.
func (u *Unit) addRun(s *Schedule, id driver.ID, tick time.Time) error {
	job := NewJob{
		ID: id, Kind: s.Kind, Queue: s.Queue, Payload: s.Payload,
		Meta:     Meta{Recurring: s.Name, Tick: tick.UTC(), Version: s.Version}.Encode(),
		Priority: s.Priority, MaxAttempts: s.MaxAttempts, LimitKey: s.LimitKey, Order: s.Order, Deadline: Moment{In: s.StartWithin},
	}
	if !s.Overlap {
		if len(s.Open) > 0 {
			job.Parents = []Wait{{ID: s.Open[len(s.Open)-1], When: OnEnd}}
		}
		s.Open = append(s.Open[max(len(s.Open)-MaxCatchUp, 0):], id)
	}
	s.LastAt, s.LastJob, s.SkippedInARow = u.Now().UTC(), id, 0
	u.AssumeNew = true
	_, err := u.Insert([]NewJob{job})
	return err
}

// forgetFinishedRuns leaves Open empty, or ending in the latest run that is unfinished.
func (u *Unit) forgetFinishedRuns(s *Schedule) {
	for i, id := range slices.Backward(s.Open) {
		if job := u.Job(id); job != nil && !job.State.Finished() {
			return
		}
		s.Open = s.Open[:i]
	}
}

// Meta is what travels with a job besides its payload. Its JSON is stored.
type Meta struct {
	Trace     map[string]string `json:"trace,omitempty"`
	Recurring string            `json:"recurring,omitempty"`
	Tick      time.Time         `json:"tick,omitzero"`
	Version   int               `json:"version,omitempty"` // That of the payload. Zero means 1.
}

// Encode returns nil if there is nothing to keep.
func (m Meta) Encode() []byte {
	if m.Trace == nil && m.Recurring == "" && m.Version == 0 {
		return nil
	}
	return encode(m)
}

// DecodeMeta never fails: a job runs even if its trace is unreadable.
func DecodeMeta(data []byte) Meta {
	if len(data) == 0 {
		return Meta{}
	}
	var meta Meta
	_ = json.Unmarshal(data, &meta)
	return meta
}
