package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// doubt is when the first write that got no reply was sent. The zero value means that there has been none.
type doubt struct{ since time.Time }

func (d *doubt) unanswered() bool { return !d.since.IsZero() }

// add takes in a write that was sent at the given time. The zero time adds nothing.
func (d *doubt) add(sent time.Time) {
	if !sent.IsZero() && (d.since.IsZero() || sent.Before(d.since)) {
		d.since = sent
	}
}

var errMayBePurged = errors.New("it was not tried again, since the retention is so short that " +
	"its jobs may have run and been purged by now; a retention of some minutes prevents this")

// checkRepeat returns an error if a change might add jobs that an unanswered write has added already.
// Their ids guard against that only until they are purged.
func (e *Engine) checkRepeat(ctx context.Context, d *decision, change *driver.Change) error {
	if !d.doubt.unanswered() || len(change.Inserts) == 0 {
		return nil
	}
	// The write would find a stored job too, but it could be held up until that job has been purged.
	// A change that deletes may be rewriting a job, which exists whether or not the change was stored.
	if len(change.Deletes) == 0 {
		rows, err := e.Read(ctx, e.Store, &driver.Query{Jobs: []driver.ID{change.Inserts[0].ID}})
		if err != nil {
			return err
		}
		if len(rows.Jobs) > 0 {
			return driver.ErrConflict
		}
	}
	settings, err := e.Settings(ctx)
	if err == nil && time.Since(d.doubt.since) >= settings.ShortestRetention() {
		return errMayBePurged
	}
	return err
}

// resend finds out what became of a change that got no reply. Its guards let only one copy through.
func (e *Engine) resend(ctx context.Context, d *decision, change *driver.Change, err error) error {
	for failures := 1; Transient(err); failures++ {
		if err := pause(ctx, RetryDelay(failures), err); err != nil {
			return err
		}
		err = e.checkRepeat(ctx, d, change)
		if err == nil {
			_, err = e.Store.Write(ctx, e.Prefix, change)
		}
	}
	if errors.Is(err, driver.ErrConflict) && e.wasStored(ctx, change) {
		return nil
	}
	return err
}

// wasStored looks for a change's version on some of the rows that it writes. Others may have written them
// since, so false proves nothing.
func (e *Engine) wasStored(ctx context.Context, change *driver.Change) bool {
	const witnesses = 100
	query := &driver.Query{}
	for _, jobs := range [][]*driver.Job{change.Inserts, change.Updates} {
		for _, job := range jobs[:min(len(jobs), witnesses)] {
			query.Jobs = append(query.Jobs, job.ID)
		}
	}
	for _, record := range change.Records[:min(len(change.Records), witnesses)] {
		query.Records = append(query.Records, record.RecordKey)
	}
	rows, err := e.Read(ctx, e.Store, query)
	if err != nil {
		return false
	}
	return slices.ContainsFunc(rows.Jobs, func(job *driver.Job) bool { return job.Version == change.Version }) ||
		slices.ContainsFunc(rows.Records, func(record driver.Record) bool { return record.Version == change.Version })
}
