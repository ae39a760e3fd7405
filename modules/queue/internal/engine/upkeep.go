package engine

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// batchSize bounds the jobs of one transaction of upkeep, so that none holds the database for long.
const batchSize = 1000

// Survey is what upkeep has to do. Each chore stands alone, so that none depends on another's success.
type Survey struct {
	Now     driver.Time
	Workers []*rules.Worker

	Promote, Notes, Ticks, Purge, Retime bool
	// NextDue is how long until the next tick, due time, deadline or end of a lease. Zero means that none is coming.
	NextDue time.Duration
}

// Survey reads what is due, in one round trip. Pass the Now of the previous survey, or zero.
func (e *Engine) Survey(ctx context.Context, previous driver.Time) (*Survey, error) {
	query := &driver.Query{
		Records: []driver.RecordKey{rules.NextPurge},
		Due: []driver.DueQuery{
			{Type: rules.TypeNote, Until: driver.Now, Limit: 1},
			{Type: rules.TypeSchedule, Until: driver.Now, Limit: 1},
			{Type: rules.TypeSchedule, After: driver.Now, Until: driver.Never, Limit: 1},
		},
		Workers: true,
		Waking:  []driver.WakeQuery{{Until: driver.Now, Limit: 1}, {After: driver.Now, Until: driver.Never, Limit: 1}},
	}
	if previous != 0 {
		query.Tallies = []driver.TallyQuery{futureHistory(rules.MeasureWrites, previous)}
	}
	rows, err := e.Read(ctx, e.Store, query)
	if err != nil {
		return nil, err
	}
	if previous == 0 || rows.Now < previous.Add(-time.Minute) { // The query did not reach back to the present.
		return e.Survey(ctx, rows.Now)
	}

	purge := recordOf(rows, rules.NextPurge)
	survey := &Survey{
		Now: rows.Now, Notes: len(rows.Due[0]) > 0, Ticks: len(rows.Due[1]) > 0, Promote: len(rows.Waking[0]) > 0,
		Purge:  purge == nil || purge.Due <= rows.Now,
		Retime: purge != nil && rules.FromWrongClock(purge.At, rows.Now),
	}
	for _, tally := range rows.Tallies[0] {
		survey.Retime = survey.Retime || tally.Item >= futureHistory("", rows.Now).From
	}
	for _, schedule := range rows.Due[2] {
		survey.NextDue = until(schedule.Due, rows.Now)
	}
	for _, lane := range rows.Waking[1] {
		survey.NextDue = Sooner(survey.NextDue, until(lane.Wake, rows.Now))
	}
	for _, row := range rows.Workers {
		worker := rules.DecodeWorker(row)
		survey.Workers = append(survey.Workers, worker)
		if worker.Expires() > rows.Now {
			survey.NextDue = Sooner(survey.NextDue, until(worker.Expires(), rows.Now))
		}
	}
	return survey, nil
}

// futureHistory is the minutes of a measure that only a clock which was ahead can have written.
func futureHistory(measure string, now driver.Time) driver.TallyQuery {
	return driver.TallyQuery{Measure: measure, From: now.Minute() + 2, To: int64(driver.Never)}
}

// Promote makes one batch of due jobs ready, expires late ones, and opens the parked lanes that are due.
// Every lane that is due gets a share, so that a burst in one delays no other. It reports whether it did anything.
func (e *Engine) Promote(ctx context.Context) (progress bool, _ error) {
	rows, err := e.Read(ctx, e.Store, &driver.Query{Waking: []driver.WakeQuery{{Until: driver.Now, Limit: batchSize}}})
	if err != nil || len(rows.Waking[0]) == 0 {
		return false, err
	}
	lanes := map[driver.LaneID]driver.Lane{}
	query := &driver.Query{}
	for _, lane := range rows.Waking[0] {
		if _, seen := lanes[lane.ID]; !seen && rules.IsTimer(lane.Class) {
			query.Places = append(query.Places, driver.PlaceQuery{Lane: lane.ID, Before: driver.Position{At: rows.Now + 1}})
		}
		lanes[lane.ID] = lane.Lane
	}
	for i := range query.Places {
		query.Places[i].Limit = batchSize / len(query.Places)
	}
	rows, err = e.Read(ctx, e.Store, query)
	if err != nil {
		return false, err
	}

	var due []driver.ID
	for i, positions := range rows.Places {
		for _, position := range positions {
			due = append(due, position.Job)
			delete(lanes, query.Places[i].Lane) // The job's move refreshes its lane.
		}
	}
	blocked, err := e.forEachJob(ctx, due, (*rules.Unit).Age)
	refreshErr := e.commit(ctx, &decision{rule: func(u *rules.Unit) error {
		for _, lane := range lanes {
			u.Refresh(lane)
		}
		return nil
	}})
	return len(blocked) < len(due), unlessYielded(errors.Join(err, refreshErr))
}

// forEachJob applies a rule to some jobs, and follows it up. It returns the jobs that have to wait for a row.
func (e *Engine) forEachJob(ctx context.Context, jobs []driver.ID, rule func(*rules.Unit, driver.ID)) (blocked []driver.ID, _ error) {
	return aroundLocks(jobs, func(some []driver.ID) error {
		d := &decision{rule: func(u *rules.Unit) error {
			for _, id := range some {
				rule(u, id)
			}
			return nil
		}}
		err := e.commit(ctx, d)
		e.applyOwnNotes(ctx, d)
		return err
	})
}

// ticksAtOnce is how many recurring jobs one transaction fires.
const ticksAtOnce = 500

// Fire makes the jobs of one batch of recurring jobs that are due, and reports whether more may be.
func (e *Engine) Fire(ctx context.Context) (fired []rules.Fired, more bool, _ error) {
	due := driver.DueQuery{Type: rules.TypeSchedule, Until: driver.Now, Limit: ticksAtOnce}
	rows, err := e.Read(ctx, e.Store, &driver.Query{Due: []driver.DueQuery{due}})
	if err != nil {
		return nil, false, err
	}
	var names []string
	for _, record := range rows.Due[0] {
		names = append(names, record.Name)
	}
	blocked, err := aroundLocks(names, func(some []string) error {
		var results []rules.Fired
		d := &decision{yields: true, known: rules.NewSnapshot(0), rule: func(u *rules.Unit) error {
			results = u.Fire(some)
			return nil
		}}
		d.known.AddRecords(rows.Due[0])
		err := e.commit(ctx, d)
		if err == nil {
			fired = append(fired, results...)
		}
		return err
	})
	return fired, len(blocked) < len(names), unlessYielded(err)
}

// Dead reports whether the store knows that a worker's process is gone.
func (e *Engine) Dead(worker driver.WorkerID) bool {
	coroner, knows := e.Store.(driver.Coroner)
	return knows && coroner.Dead(worker)
}

// Rescue removes a worker and releases its jobs, and returns how many there were. If the worker has written
// since it was read, it is alive, and the error is [rules.ErrLeaseLost].
func (e *Engine) Rescue(ctx context.Context, worker *rules.Worker, hookAttempts int) (rescued int, _ error) {
	d := &decision{rule: func(u *rules.Unit) error {
		if !u.Evict(worker) {
			return rules.ErrLeaseLost
		}
		rescued = u.Rescue(worker, hookAttempts)
		u.RememberLost(worker, rescued)
		return nil
	}}
	err := e.commit(ctx, d)
	e.WakeWorkers() // A limit may have room again.
	e.applyOwnNotes(ctx, d)
	return rescued, err
}
