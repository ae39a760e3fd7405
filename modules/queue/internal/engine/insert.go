package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// insertion is one caller's share of a group commit.
type insertion struct {
	jobs     []rules.NewJob
	receipts []rules.Receipt
	err      error
	doubt    doubt // That of the writes which had these jobs.
	// cause is set if the commit left notes.
	cause string
}

// Enqueue stores jobs, all or none, in the next group commit. If they may have been stored although it
// fails, the error wraps [driver.ErrNoReply] or combine.ErrLeftLate.
func (e *Engine) Enqueue(ctx context.Context, jobs []rules.NewJob) ([]rules.Receipt, error) {
	group := &e.plainInserts
	if slices.ContainsFunc(jobs, func(job rules.NewJob) bool { return job.UniqueKey != "" || job.Order != 0 || job.Linked() }) {
		group = &e.otherInserts
	}
	call := &insertion{jobs: jobs}
	if err := group.Do(ctx, call); err != nil {
		return nil, err
	}
	if errors.Is(call.err, driver.ErrLocked) { // It waits by itself, so that it holds up no other caller.
		d := e.insertDecision([]*insertion{call})
		e.finishInsert(d, []*insertion{call}, e.commitPatiently(ctx, d))
	}
	if call.err != nil {
		return nil, call.err
	}
	if call.cause != "" {
		e.applyOwnNotes(ctx, &decision{cause: call.cause, noted: true})
	}
	return call.receipts, nil
}

// EnqueueIn stores jobs inside a caller's transaction.
func (e *Engine) EnqueueIn(ctx context.Context, tables driver.Tables, jobs []rules.NewJob) (receipts []rules.Receipt, err error) {
	_, err = e.inside(ctx, tables, &decision{assumeNew: true, jobs: len(jobs), rule: func(u *rules.Unit) (err error) {
		receipts, err = u.Insert(jobs)
		return err
	}})
	return receipts, err
}

// A group commit stops taking callers at these sizes, so that it holds the database only briefly.
const groupJobs, groupBytes = 5000, 8 << 20

func (e *Engine) flushInserts(ctx context.Context, calls []*insertion) (handled int) {
	for jobs, bytes := 0, 0; handled < len(calls) && jobs < groupJobs && bytes < groupBytes; handled++ {
		jobs += len(calls[handled].jobs)
		for i := range calls[handled].jobs {
			bytes += len(calls[handled].jobs[i].Payload)
		}
	}
	e.insert(ctx, calls[:handled])
	return handled
}

// insert commits some calls together. If the fault for a failure may lie with one of them, it halves the group.
func (e *Engine) insert(ctx context.Context, calls []*insertion) {
	d := e.insertDecision(calls)
	err := e.commit(ctx, d)
	e.finishInsert(d, calls, err)
	if len(calls) > 1 && err != nil && (!Transient(err) || errors.Is(err, driver.ErrLocked)) {
		e.insert(ctx, calls[:len(calls)/2])
		e.insert(ctx, calls[len(calls)/2:])
	}
}

func (e *Engine) insertDecision(calls []*insertion) *decision {
	jobs, keyed := 0, false
	for _, call := range calls {
		jobs += len(call.jobs)
		keyed = keyed || call.jobs[0].UniqueKey != ""
	}
	d := &decision{
		jobs:      jobs,
		assumeNew: !keyed || !e.duplicatesLikely.Load(),
		timeout:   CallTimeout + time.Duration(jobs)*time.Millisecond/2,
	}
	for _, call := range calls {
		d.doubt.add(call.doubt.since)
	}
	leftOut := map[*insertion]bool{} // The calls that were refused after they had made edits.
	d.rule = func(u *rules.Unit) error {
		for _, call := range calls {
			if leftOut[call] {
				continue
			}
			before := u.Edits()
			call.receipts, call.err = u.Insert(call.jobs)
			if call.err != nil && u.Edits() != before && u.Wants() == nil {
				leftOut[call] = true
				return errRunAgain
			}
		}
		return nil
	}
	return d
}

func (e *Engine) finishInsert(d *decision, calls []*insertion, err error) {
	keyed, duplicates := false, false
	for _, call := range calls {
		call.doubt = d.doubt
		if d.noted {
			call.cause = d.cause
		}
		if err != nil {
			call.err = err
		}
		keyed = keyed || call.jobs[0].UniqueKey != ""
		duplicates = duplicates || slices.ContainsFunc(call.receipts, func(r rules.Receipt) bool { return r.Duplicate })
	}
	if keyed {
		e.duplicatesLikely.Store(duplicates)
	}
}
