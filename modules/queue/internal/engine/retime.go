package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Retime mends what was stored while the database's clock was ahead, so that nothing waits for that time
// to come again. Last it drops the history of that time, which is what showed the fault.
func (e *Engine) Retime(ctx context.Context, now driver.Time) error {
	err := errors.Join(e.retimeSchedules(ctx), e.retimeJobs(ctx, now), e.openParkedLanes(ctx), e.ApplyStrayNotes(ctx, true))
	if err != nil {
		return err
	}
	defer e.Reconfigured()
	return e.Update(ctx, func(u *rules.Unit) error {
		future := futureHistory("", now)
		u.DropHistory(future.From, future.To)
		u.Drop(rules.NextPurge)
		return nil
	})
}

// Schedules returns the records of all recurring jobs, in the order of their names.
func (e *Engine) Schedules(ctx context.Context) (_ []driver.Record, now driver.Time, _ error) {
	all := driver.RangeQuery{RecordRange: rules.All(rules.TypeSchedule), Limit: everything}
	rows, err := e.Read(ctx, e.Store, &driver.Query{Ranges: []driver.RangeQuery{all}})
	if err != nil {
		return nil, 0, err
	}
	return rows.Ranges[0], rows.Now, nil
}

func (e *Engine) retimeSchedules(ctx context.Context) error {
	records, now, err := e.Schedules(ctx)
	records = slices.DeleteFunc(records, func(record driver.Record) bool { return !rules.FromWrongClock(record.At, now) })
	for some := range slices.Chunk(records, ticksAtOnce) {
		err = errors.Join(err, e.Update(ctx, func(u *rules.Unit) error {
			for _, record := range some {
				if schedule, err := u.Schedule(record.Name); err == nil { // The next tick reports one that is unreadable.
					u.PutSchedule(schedule)
				}
			}
			return nil
		}))
	}
	return err
}

func (e *Engine) retimeJobs(ctx context.Context, now driver.Time) error {
	filter := Filter{States: []driver.State{driver.Scheduled, driver.Ready}, Since: now + 1}
	for page := (Page{Limit: batchSize, Ascending: true}); ; {
		listing, err := e.List(ctx, e.Store, filter, page)
		if err != nil {
			return err
		}
		var wrong []driver.ID
		for _, job := range listing.Jobs {
			if rules.FromWrongClock(job.EnteredAt, now) {
				wrong = append(wrong, job.ID)
			}
		}
		blocked, err := e.forEachJob(ctx, wrong, (*rules.Unit).Retime)
		if len(blocked) > 0 {
			err = errors.Join(err, driver.ErrLocked)
		}
		if err != nil || listing.Next == nil {
			return err
		}
		page.After = listing.Next
	}
}
