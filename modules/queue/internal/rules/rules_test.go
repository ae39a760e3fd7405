package rules

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// world holds jobs and records in maps, so that rules can be tried with no database.
type world struct {
	*testing.T
	now     driver.Time
	jobs    map[driver.ID]*driver.Job
	records map[driver.RecordKey]driver.Record
}

func newWorld(t *testing.T) *world {
	return &world{T: t, now: 1e15, jobs: map[driver.ID]*driver.Job{}, records: map[driver.RecordKey]driver.Record{}}
}

func (w *world) read(query *driver.Query) *driver.Rows {
	rows := query.NewRows()
	rows.Now = w.now
	ids := slices.Clone(query.Jobs)
	for _, key := range query.Records {
		if record, found := w.records[key]; found {
			rows.Records, ids = append(rows.Records, record), append(ids, record.Job)
		}
	}
	for _, id := range ids {
		if job := w.jobs[id]; job != nil {
			rows.Jobs = append(rows.Jobs, job)
		}
	}
	for i, wanted := range query.Ranges {
		found := w.within(wanted.RecordRange)
		rows.Ranges[i] = found[:min(len(found), wanted.Limit)]
	}
	return rows
}

func (w *world) within(bounds driver.RecordRange) (found []driver.Record) {
	for _, record := range w.records {
		if record.Type == bounds.Type && record.Name > bounds.After && record.Name < bounds.Before {
			found = append(found, record)
		}
	}
	slices.SortFunc(found, func(a, b driver.Record) int { return slices.Compare([]byte(a.Name), []byte(b.Name)) })
	return found
}

// once runs a rule as the engine does, and stores its change.
func (w *world) once(rule func(*Unit)) *driver.Change {
	snapshot := NewSnapshot(0)
	for {
		u := NewUnit("", snapshot)
		rule(u)
		if query := u.Wants(); query != nil {
			snapshot.Add(query, w.read(query))
			continue
		}
		require.NoError(w, u.Err())
		change, _ := u.Change()
		w.store(change)
		return change
	}
}

func (w *world) store(change *driver.Change) {
	w.now++
	for _, gone := range change.Deletes {
		delete(w.jobs, gone.ID)
	}
	for _, written := range slices.Concat(change.Updates, change.Inserts) {
		job := *written
		job.Version, job.At, job.EnteredAt = change.Version, job.At.Resolve(w.now), job.EnteredAt.Resolve(w.now)
		w.jobs[job.ID] = &job
	}
	for _, write := range change.Records {
		switch write.Action {
		case driver.Put:
			write.Version, write.At = change.Version, write.At.Resolve(w.now)
			w.records[write.RecordKey] = write.Record
		case driver.Delete:
			delete(w.records, write.RecordKey)
		}
	}
}

// do runs a rule and then all its notes. It returns the most jobs that one change wrote.
func (w *world) do(rule func(*Unit)) (largest int) {
	for {
		change := w.once(rule)
		largest = max(largest, len(change.Updates))
		notes := w.within(All(TypeNote))
		if len(notes) == 0 {
			return largest
		}
		rule = func(u *Unit) { u.ApplyNotes(notes[:min(len(notes), NotesAtOnce)]) }
	}
}

func (w *world) add(job NewJob) driver.ID {
	job.ID, job.Kind, job.Queue, job.MaxAttempts = driver.NewID(), "task", "default", max(job.MaxAttempts, 1)
	return w.insert(job)[0].ID
}

func (w *world) insert(jobs ...NewJob) (receipts []Receipt) {
	var err error
	w.do(func(u *Unit) { receipts, err = u.Insert(jobs) })
	require.NoError(w, err)
	return receipts
}

func (w *world) claim(id driver.ID) *Claim {
	require.Equal(w, driver.Ready, w.jobs[id].State)
	return &Claim{Hold: Hold{Job: id, Ticket: w.jobs[id].Ticket, StartedAt: w.now, Worker: 1}, Row: w.jobs[id]}
}

func (w *world) end(id driver.ID, state driver.State) (largest int) {
	outcome := &Outcome{Claim: w.claim(id), State: state}
	return w.do(func(u *Unit) { u.Settle(outcome) })
}

func (w *world) act(action Action, ids ...driver.ID) {
	w.do(func(u *Unit) {
		for _, id := range ids {
			_ = u.Act(action, []driver.State{w.jobs[id].State}, Target{ID: id}) // The tests look at the states.
		}
		u.FinishRetries()
	})
}

func (w *world) states(ids ...driver.ID) (states []driver.State) {
	for _, id := range ids {
		states = append(states, w.jobs[id].State)
	}
	return states
}

func TestACascadeIsManySmallChanges(t *testing.T) {
	w := newWorld(t)
	parent := w.add(NewJob{})
	children := make([]NewJob, 2500)
	for i := range children {
		children[i] = NewJob{ID: driver.NewID(), Parents: []Wait{{parent, OnSuccess}}}
	}
	w.insert(children...)
	assert.Equal(t, childrenAtOnce, w.end(parent, driver.Failed))
	for _, child := range children {
		require.Equal(t, driver.Cancelled, w.jobs[child.ID].State)
	}
}

func TestARetriedChildWaitsAgainForItsParent(t *testing.T) {
	w := newWorld(t)
	parent := w.add(NewJob{})
	child := w.add(NewJob{Parents: []Wait{{parent, OnEnd}}})
	w.end(parent, driver.Failed)
	w.end(child, driver.Failed)
	w.act(Retry, child, parent)
	assert.Equal(t, []driver.State{driver.Ready, driver.Waiting}, w.states(parent, child))
	w.end(parent, driver.Succeeded)
	assert.Equal(t, driver.Ready, w.jobs[child].State)
}

func TestOnlyAChildThatWasCancelledForItsParentComesBack(t *testing.T) {
	w := newWorld(t)
	parent := w.add(NewJob{})
	waits := NewJob{Parents: []Wait{{parent, OnSuccess}}}
	byHand, forParent := w.add(waits), w.add(waits)
	w.act(Cancel, byHand)
	w.end(parent, driver.Failed)
	w.act(Retry, parent)
	assert.Equal(t, []driver.State{driver.Cancelled, driver.Waiting}, w.states(byHand, forParent))
}

func TestARepeatedReplaceAddsNoJob(t *testing.T) {
	w := newWorld(t)
	holder := w.add(NewJob{UniqueKey: "page"})
	replacement := NewJob{ID: driver.NewID(), Kind: "task", UniqueKey: "page", Replace: true, Payload: []byte("2")}
	first := w.insert(replacement)
	w.end(holder, driver.Succeeded)
	assert.Equal(t, first, w.insert(replacement))
	assert.Len(t, w.jobs, 1)
}

func TestAnOutcomeCountsOnlyUnderItsOwnTicket(t *testing.T) {
	w := newWorld(t)
	job := w.add(NewJob{})
	stale := &Outcome{Claim: w.claim(job), State: driver.Succeeded}
	w.end(job, driver.Ready)
	w.do(func(u *Unit) { u.Settle(stale) })
	assert.Equal(t, driver.Ready, w.jobs[job].State)
}

func TestACrashTakesALastAttemptOnlyFromItsCause(t *testing.T) {
	for alone, want := range map[bool]driver.State{true: driver.Failed, false: driver.Ready} {
		outcome := crashOutcome(&Claim{Row: &driver.Job{MaxAttempts: 1}}, alone)
		assert.Equal(t, []any{want, !alone}, []any{outcome.State, outcome.Refund})
	}
}

// plan returns how many jobs a worker would take from each lane, by key.
func (w *world) plan(slots int, usage Usage, lanes []driver.LaneRow, settings ...Setting) map[string]int {
	var records []driver.Record
	for _, setting := range settings {
		records = append(records, driver.Record{Data: encode(setting)})
	}
	decoded, err := DecodeSettings(1, records)
	require.NoError(w, err)
	demand := Demand{Slots: slots, Queues: []string{"default"}}
	view := NewView(&driver.OpenQuery{Queues: demand.Queues, PerQueue: 100, Limit: 100}, lanes)
	var plan *Plan
	w.once(func(u *Unit) { plan = u.Plan(view, demand, decoded, usage) })
	taken := map[string]int{}
	for _, take := range plan.Takes {
		taken[take.Lane.Key] += take.Jobs
	}
	return taken
}

func laneOf(key string, rank, jobs int) driver.LaneRow {
	lane := driver.Lane{Class: ClassKeyed, Queue: "default", Kind: "task", Key: key, Rank: rank}
	return driver.LaneRow{Lane: lane, ID: LaneID("", lane), Jobs: jobs}
}

func TestAKeyAtItsLimitBlocksNoOther(t *testing.T) {
	lanes := []driver.LaneRow{laneOf("tenant:a", 4, 9), laneOf("tenant:a", 2, 9), laneOf("tenant:b", 0, 9)}
	group := Setting{Scope: Scope{Group: "tenant"}, Default: Limit{Concurrency: 2}}
	assert.Equal(t, map[string]int{"tenant:b": 2}, newWorld(t).plan(10, Usage{KeyScope("tenant:a"): 2}, lanes, group))
}

func TestAKeyTakesFromItsGroupTheBoundsThatItDoesNotSet(t *testing.T) {
	group := Setting{Scope: Scope{Group: "tenant"}, Default: Limit{Concurrency: 1}}
	key := Setting{Scope: KeyScope("tenant:a"), Default: Limit{Rate: 10, Per: time.Second}}
	assert.Equal(t, map[string]int{"tenant:a": 1}, newWorld(t).plan(10, nil, []driver.LaneRow{laneOf("tenant:a", 0, 20)}, group, key))
}

// A store reads a record and the job that it points to one after the other, and the record may change in between.
func TestAJobThatDidNotComeWithItsRecordIsNotTakenForGone(t *testing.T) {
	pointer := driver.Record{RecordKey: FirstKey("tenant:acme"), Job: driver.NewID()}
	snapshot := NewSnapshot(0)
	snapshot.Add(&driver.Query{Records: []driver.RecordKey{pointer.RecordKey}}, &driver.Rows{Records: []driver.Record{pointer}})

	u := NewUnit("", snapshot)
	u.pointedTo(pointer.RecordKey)
	require.NotNil(t, u.Wants())
	assert.Equal(t, []driver.ID{pointer.Job}, u.Wants().Jobs)
}
