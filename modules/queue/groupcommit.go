package queue

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// insertion is one caller's share of a group commit.
type insertion struct {
	jobs   []NewJob
	result InsertResult
	// turnedAway means that the store took the others but not this one, whose key an open transaction holds.
	turnedAway bool
}

// commit stores jobs in the next group commit that takes them.
func (q *Queue) commit(ctx context.Context, jobs []NewJob) ([]Receipt, error) {
	group := &q.plainInserts
	for i := range jobs {
		if jobs[i].UniqueKey != "" || jobs[i].linked() {
			group = &q.otherInserts
			break
		}
	}
	var giveUp time.Time
	for tries := 1; ; tries++ {
		call := &insertion{jobs: jobs}
		if err := group.Do(ctx, call); err != nil {
			return nil, err
		}
		if !call.turnedAway {
			return call.result.Receipts, call.result.Err
		}
		if tries == 1 {
			giveUp = time.Now().Add(callTimeout)
		}
		if err := work.Sleep(ctx, min(storeRetryDelay(tries), q.store.PollInterval())); err != nil || time.Now().After(giveUp) {
			return nil, errors.Join(call.result.Err, err)
		}
	}
}

// A group commit stops taking callers at these sizes, so that it holds the database only briefly.
const groupJobs, groupBytes = 5000, 8 << 20

func (q *Queue) flushInserts(ctx context.Context, calls []*insertion) (handled int) {
	for jobs, bytes := 0, 0; handled < len(calls) && jobs < groupJobs && bytes < groupBytes; handled++ {
		jobs += len(calls[handled].jobs)
		for i := range calls[handled].jobs {
			bytes += len(calls[handled].jobs[i].Payload)
		}
	}
	q.insert(ctx, calls[:handled])
	q.wakeWorkers()
	return handled
}

func (q *Queue) insert(ctx context.Context, calls []*insertion) {
	groups, jobs := make([][]NewJob, len(calls)), 0
	for i, call := range calls {
		groups[i], jobs = call.jobs, jobs+len(call.jobs)
	}
	results, err := persistFor(ctx, callTimeout+time.Duration(jobs)*time.Millisecond/2, func(ctx context.Context) ([]InsertResult, error) {
		return q.store.Insert(ctx, q.cfg.Prefix, nil, groups)
	})
	for i, call := range calls {
		switch {
		case err == nil:
			call.result, call.turnedAway = results[i], errors.Is(results[i].Err, ErrBusy)
		case len(calls) > 1 && !transient(err):
			q.insert(ctx, calls[i:i+1]) // The fault may lie in one caller's jobs.
		default:
			call.result.Err = err
		}
	}
}
