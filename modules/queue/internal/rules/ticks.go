package rules

import (
	"cmp"
	"time"

	"github.com/jobmill/jobmill/modules/cron"
	"github.com/jobmill/jobmill/modules/queue/driver"
)

// lateness is how long no worker may have fired ticks before those that are overdue count as missed.
// Up to then, as after a failed write or a quick restart, each tick still makes its job.
const lateness = 10 * time.Second

// brokenScheduleRest is how long a recurring job that cannot be read is kept out of the others' way.
const brokenScheduleRest = time.Minute

// jobsAtOnce bounds the jobs after which a unit fires no further recurring job.
const jobsAtOnce = 2000

// Fired is what became of the due ticks of one recurring job.
type Fired struct {
	Name                  string
	Jobs, Skipped, Missed int
	Previous              driver.ID // The run that made ticks be skipped.
	Err                   error
}

// Fire makes the jobs of those recurring jobs that are due. Each tick makes one job,
// since the change is guarded by the record that has its time.
func (u *Unit) Fire(names []string) (fired []Fired) {
	awakeSince := u.keepStreak()
	for _, name := range names {
		record := u.Record(ScheduleKey(name))
		if record == nil || record.Due == 0 || record.Due > u.Now() || len(u.jobOrder) > jobsAtOnce+len(names) {
			continue
		}
		result := u.fire(name, awakeSince)
		if result.Err != nil {
			u.Put(driver.Record{RecordKey: record.RecordKey, Due: driver.Now.Add(brokenScheduleRest), Data: record.Data})
		}
		fired = append(fired, result)
	}
	return fired
}

// keepStreak returns since when workers have been firing ticks without a break. However far behind
// they are with that, it is no outage.
func (u *Unit) keepStreak() (since driver.Time) {
	since = u.Now()
	record := u.Record(TickStreak)
	if record != nil && u.Now().Sub(record.At) <= lateness && !FromWrongClock(record.At, u.Now()) {
		u.decode("streak of ticks", record.Data, &since)
	}
	u.Put(driver.Record{RecordKey: TickStreak, Data: encode(since)})
	return since
}

func (u *Unit) fire(name string, awakeSince driver.Time) Fired {
	result := Fired{Name: name}
	s, err := u.Schedule(name)
	if err != nil {
		return Fired{Name: name, Err: err}
	}
	times, err := s.Times()
	if err != nil {
		return Fired{Name: name, Err: err}
	}
	u.forgetFinishedRuns(s)

	keep := MaxCatchUp
	wasDown := awakeSince.UTC().Sub(s.NextAt) > lateness
	if wasDown {
		keep = max(cmp.Or(s.CatchUp, 1), 0)
	}
	ticks, missed, next := dueTicks(times, s.NextAt, u.Now().UTC(), keep)
	catchingUp := wasDown && len(s.Open) == 0
	for _, tick := range ticks {
		if s.Overlap || catchingUp || len(s.Open) == 0 {
			result.Err = cmp.Or(result.Err, u.addRun(s, driver.NewID(), tick))
			result.Jobs++
		}
	}
	result.Skipped, result.Missed, result.Previous = len(ticks)-result.Jobs, missed, s.LastJob
	s.NextAt = next.UTC()
	s.Missed += result.Missed
	s.Skipped += result.Skipped
	s.SkippedInARow += result.Skipped
	u.PutSchedule(s)
	return result
}

// dueTicks returns the last keep ticks from first up to now, how many came before those, and the tick after now.
// Of an enormous backlog it walks only the two ends, and estimates the count in between.
func dueTicks(times *cron.Schedule, first, now time.Time, keep int) (ticks []time.Time, dropped int, next time.Time) {
	const longestWalk = 1 << 16
	next = first
	for walked := 1; !next.IsZero() && !next.After(now); walked++ {
		ticks = append(ticks, next)
		if len(ticks) > keep {
			ticks = ticks[1:]
			dropped++
		}
		next = times.Next(next)
		stride := next.Sub(first)
		if walked == longestWalk && now.Sub(next) > 2*stride {
			strides := now.Sub(next)/stride - 1
			next = times.Next(next.Add(strides * stride))
			dropped += int(strides)*longestWalk + 1
		}
	}
	return ticks, dropped, next
}
