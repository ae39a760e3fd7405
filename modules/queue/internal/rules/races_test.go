package rules

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// overtakenBy returns what a rule decides if another process acts just after the rule's first read of a record,
// before the jobs of that read have been fetched. It stores nothing.
func (w *world) overtakenBy(other func(), after driver.RecordKey, rule func(*Unit)) *driver.Change {
	snapshot := NewSnapshot(0)
	for {
		u := NewUnit("", snapshot)
		rule(u)
		query := u.Wants()
		if query == nil {
			require.Nil(w, other, "the rule never read the record")
			change, _ := u.Change()
			return change
		}
		rows := w.read(query)
		if other != nil && slices.Contains(query.Records, after) {
			other()
			other, rows.Jobs = nil, w.read(query).Jobs
		}
		snapshot.Add(query, rows)
	}
}

// conflicts reports whether a store would refuse a change.
func (w *world) conflicts(change *driver.Change) bool {
	guards := slices.Concat(change.Pins, change.Deletes)
	for _, job := range change.Updates {
		guards = append(guards, driver.JobVersion{ID: job.ID, Version: job.Version})
	}
	jobChanged := func(guard driver.JobVersion) bool {
		return w.jobs[guard.ID] == nil || w.jobs[guard.ID].Version != guard.Version
	}
	recordChanged := func(write driver.RecordWrite) bool {
		return write.Version != driver.AnyVersion && write.Version != w.records[write.RecordKey].Version
	}
	return slices.ContainsFunc(guards, jobChanged) || slices.ContainsFunc(change.Records, recordChanged)
}

const lineKey = "tenant:acme"

func (w *world) addOrdered() driver.ID { return w.add(NewJob{LimitKey: lineKey, Order: HoldOnFailure}) }

func TestARetryDoesNotStandBehindAJobThatHasJustLeftTheLine(t *testing.T) {
	w := newWorld(t)
	first, retried, _ := w.addOrdered(), w.addOrdered(), w.addOrdered()
	w.act(Cancel, retried)
	change := w.overtakenBy(func() { w.end(first, driver.Succeeded) }, FirstKey(lineKey), func(u *Unit) {
		_ = u.Act(Retry, []driver.State{driver.Cancelled}, Target{ID: retried}) // An early run lacks its rows.
		u.FinishRetries()
	})
	assert.True(t, w.conflicts(change))
}

func TestALineThatWaitsForADeletedJobIsNotForgotten(t *testing.T) {
	w := newWorld(t)
	running, next, _ := w.addOrdered(), w.addOrdered(), w.addOrdered()
	outcome := &Outcome{Claim: w.claim(running), State: driver.Succeeded}
	outcome.Key = lineKey
	delete(w.jobs, running) // This is how a line stands once its running job has been deleted.
	w.once(func(u *Unit) { u.connect(lineKey, running, next) })

	change := w.overtakenBy(func() { w.act(Delete, next) }, FirstKey(lineKey), func(u *Unit) { u.Settle(outcome) })
	assert.True(t, w.conflicts(change))
}

func TestAStepThatFollowsAJobAgainDependsOnIt(t *testing.T) {
	w := newWorld(t)
	flow, child := w.add(NewJob{}), w.add(NewJob{})
	follow := func(u *Unit) {
		if job := u.Job(child); job != nil {
			u.follow(flow, &journal.Step{Name: "child"}, job)
		}
	}
	w.once(follow)
	again := w.once(follow)
	w.end(child, driver.Succeeded)
	assert.True(t, w.conflicts(again))
}

func TestTwoHalvesOfACycleConflict(t *testing.T) {
	w := newWorld(t)
	var batches, children [2]driver.ID
	for i := range batches {
		batches[i] = driver.NewID()
		w.insert(NewJob{ID: batches[i], Follows: OnSuccess}, NewJob{ID: driver.NewID(), Batch: batches[i]})
		children[i] = w.add(NewJob{Parents: []Wait{{ID: batches[i], When: OnSuccess}}})
		w.add(NewJob{Parents: []Wait{{ID: children[i], When: OnSuccess}}})
	}
	half := func(i int) NewJob {
		return NewJob{ID: driver.NewID(), Batch: batches[i], Parents: []Wait{{ID: children[1-i], When: OnSuccess}}}
	}
	first := half(0)
	change := w.overtakenBy(nil, driver.RecordKey{}, func(u *Unit) {
		_, _ = u.Insert([]NewJob{first}) // An early run lacks its rows.
	})
	require.False(t, w.conflicts(change))
	w.insert(half(1))
	assert.True(t, w.conflicts(change))
}
