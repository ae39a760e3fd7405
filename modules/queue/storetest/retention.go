package storetest

import (
	"context"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
)

func retentionCases() []testCase {
	return []testCase{
		{"FailuresAndWhatTheyCancelledOutlastTheRest", failuresAndWhatTheyCancelledOutlastTheRest},
		{"S18_APurgeKeepsItsProgressAndHoldsUpNothing", aPurgeKeepsItsProgressAndHoldsUpNothing},
		{"AnEnqueueWithNoReplyDoesNotBringBackPurgedJobs", anEnqueueWithNoReplyDoesNotBringBackPurgedJobs},
		{"PurgesStartAtDifferentJobs", purgesStartAtDifferentJobs},
	}
}

func failuresAndWhatTheyCancelledOutlastTheRest(f *fixture) {
	f.enqueue(1, queue.Unique("k"))
	failed := f.enqueue(2)
	f.enqueue(3, queue.WaitFor(queue.OnSuccess, f.enqueue(4, queue.WaitFor(queue.OnSuccess, failed))))
	f.enqueue(5, queue.WaitFor(queue.OnFailure, f.enqueue(6)))
	f.NoError(f.q.Cancel(f.ctx, f.enqueue(7)))
	f.enqueue(8, queue.On("unserved"), queue.StartBy(time.Now().Add(-time.Hour)))
	f.enqueue(9, queue.On("unserved"))
	idle := new(tally).failing(2)
	f.workOff(idle)

	f.skipAhead(6 * day)
	f.workOff(idle)
	f.Len(f.list(queue.Filter{}), 9)
	f.skipAhead(2 * day)
	f.workOff(idle)
	f.ElementsMatch([]int{2, 3, 4, 9}, f.list(queue.Filter{}))
	f.enqueue(1, queue.Unique("k"), queue.OnDuplicate(queue.RejectDuplicate), queue.On("unserved"))

	f.NoError(f.q.SetRetention(f.ctx, queue.Failed, day))
	f.workOff(idle)
	f.Equal(queue.Counts{queue.Ready: 2}, f.counts())
	groups, err := f.q.Failures(f.ctx, 10)
	f.NoError(err)
	f.Empty(groups)
}

func aPurgeKeepsItsProgressAndHoldsUpNothing(f *fixture) {
	const old = 3500
	f.enqueueMany(old)
	_, err := f.q.ApplyAll(f.ctx, queue.Cancel, queue.Filter{})
	f.NoError(err)
	f.NoError(f.q.SetRetention(f.ctx, queue.Cancelled, time.Second))
	purger := f.newNode(queue.Config{})
	life, die := context.WithCancel(f.ctx)
	defer die()
	purger.store.onWrite(func(change *driver.Change) {
		if len(change.Deletes) > 0 {
			purger.store.cutOff.Store(true)
			die()
		}
	})
	f.until("a purge has deleted some and died", func() bool {
		if _, err := engine.New(purger.store, "").Purge(life); life.Err() == nil {
			f.NoError(err)
		}
		return life.Err() != nil
	})
	left := f.newNode(queue.Config{}).counts()[queue.Cancelled] // Nothing goes on with the purge.
	f.Less(left, old)
	f.GreaterOrEqual(left, old-1000)

	f.serve(queue.WorkerConfig{Lease: time.Minute}, new(tally).handle)
	var fresh []queue.ID
	for len(fresh) < 10 || f.counts()[queue.Cancelled] > 0 {
		fresh = append(fresh, f.enqueue(0))
		f.pass(.01)
	}
	for _, id := range fresh {
		job := f.succeededCleanly(id)
		f.Less(job.StartedAt.Sub(job.CreatedAt), 2*time.Second)
	}
}

func anEnqueueWithNoReplyDoesNotBringBackPurgedJobs(f *fixture) {
	f.NoError(f.q.SetRetention(f.ctx, queue.Succeeded, time.Second))
	var runs tally
	f.serve(queue.WorkerConfig{}, runs.handle)
	kept := task.Job(-1, queue.StartBy(time.Now().Add(-time.Hour))) // It expires, so only a part of its call is purged.
	for i, specs := range [][]queue.Spec{{task.Job(0)}, {kept, task.Job(1)}} {
		producer, result := f.newNode(queue.Config{}), make(chan error, 1)
		stall, goOn := context.WithCancel(f.ctx)
		producer.store.loseReplies.Store(true)
		producer.store.onWrite(func(*driver.Change) { <-stall.Done() })
		go func() {
			_, err := producer.q.Enqueue(f.ctx, specs...)
			result <- err
		}()
		f.until("the job has run and been purged", func() bool {
			ran, counts := len(runs.list()), f.counts()
			return ran > i && counts.Unfinished()+counts[queue.Succeeded] == 0
		})
		goOn()
		err := receive(f, result)
		f.ErrorAs(err, new(*queue.OutcomeUnknownError))
		f.ErrorContains(err, "retention")
		_, err = f.q.Job(f.ctx, specs[i].ID())
		f.ErrorIs(err, queue.ErrNotFound)
	}
	f.Equal([]int{0, 1}, runs.list())
}

// deleteRefuser stores nothing, and notes the first job that each change would have deleted.
type deleteRefuser struct {
	queue.Store
	firsts map[driver.ID]bool
}

func (s deleteRefuser) Write(_ context.Context, _ string, change *driver.Change) (*driver.Written, error) {
	if len(change.Deletes) > 0 {
		s.firsts[change.Deletes[0].ID] = true
	}
	return nil, errors.New("the write is refused")
}

// Workers that all began with the oldest jobs would undo each other's work, and the purge would fall behind.
func purgesStartAtDifferentJobs(f *fixture) {
	const old, mostTries = 2000, 60
	f.enqueueMany(old)
	_, err := f.q.ApplyAll(f.ctx, queue.Cancel, queue.Filter{})
	f.NoError(err)
	f.skipAhead(8 * day)
	store := deleteRefuser{f.store, map[driver.ID]bool{}}
	for tries := 0; tries < mostTries && len(store.firsts) < 2; tries++ {
		_, err := engine.New(store, "").Purge(f.ctx)
		f.ErrorContains(err, "refused")
	}
	f.Len(store.firsts, 2)
}
