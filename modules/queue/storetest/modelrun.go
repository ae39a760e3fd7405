package storetest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

func modelCases() (cases []testCase) {
	for seed := range uint64(6) {
		cases = append(cases, testCase{fmt.Sprint("Seed", seed), func(f *fixture) { runModel(f, seed, 250) }})
	}
	return cases
}

// modelPerSlot is how many jobs of the kind other one of the workers runs in a slot.
const modelPerSlot = 3

// modelRun does random operations on a store and its model, and compares every job after each.
type modelRun struct {
	*fixture
	model
	random  *rand.Rand
	puppets []*puppet
}

func pick[T any](r *modelRun, choices ...T) T { return choices[r.random.IntN(len(choices))] }

func runModel(f *fixture, seed uint64, steps int) {
	r := &modelRun{fixture: f, random: rand.New(rand.NewPCG(seed, 1)),
		model: model{
			holders: map[[2]string]*modelJob{}, limits: map[queue.Scope]int{}, closed: map[queue.Scope]bool{},
			streaks: map[string]int{},
		}}
	f.NoError(f.q.SetBreaker(f.ctx, queue.Scope{Group: "tenant"}, queue.Breaker{
		Failures: breakerFailures, Probe: 24 * time.Hour,
	}))
	for range 2 {
		r.puppets = append(r.puppets, f.newPuppet(time.Hour, "default", "second"))
	}
	r.puppets[1].perSlot = map[string]int{string(other): modelPerSlot}
	for step := range steps {
		pick(r, r.add, r.add, r.addBatch, r.claim, r.claim, r.finish, r.finish, r.finish, r.act, r.act, r.configure)()
		r.compare(step)
	}

	// With nothing in their way, all jobs must come to an end.
	for scope := range r.limits {
		r.NoError(r.q.OverrideLimit(r.ctx, scope, queue.Limit{}))
	}
	clear(r.limits)
	for scope := range r.closed {
		r.close(scope, false)
	}
	r.NoError(r.q.SetBreaker(r.ctx, queue.Scope{Group: "tenant"}, queue.Breaker{}))
	r.streaks = nil
	for round := 0; r.counts().Unfinished() > 0; round++ {
		r.Less(round, 10*steps, "a job is stranded")
		for _, j := range r.stored(func(j *modelJob) bool { return j.state == queue.Scheduled }) {
			r.do(queue.RunNow, j)
		}
		for _, j := range r.stored(func(j *modelJob) bool { return j.state == queue.Failed && j.inLine() }) {
			r.do(queue.Cancel, j)
			r.settle()
		}
		for r.claim(); len(r.held) > 0; r.settle() {
			r.finish()
		}
		r.compare(steps + round)
	}
}

func (r *modelRun) stored(keep func(*modelJob) bool) []*modelJob {
	return slices.DeleteFunc(slices.Clone(r.jobs), func(j *modelJob) bool { return j.deleted || !keep(j) })
}

// recent picks one of the latest jobs that keep allows, or nil.
func (r *modelRun) recent(keep func(*modelJob) bool) *modelJob {
	jobs := r.stored(keep)
	if len(jobs) == 0 {
		return nil
	}
	return pick(r, jobs[max(len(jobs)-12, 0):]...)
}

func anyJob(*modelJob) bool { return true }

func (r *modelRun) compare(step int) {
	r.settle()
	want, got, counts := map[queue.ID]queue.State{}, map[queue.ID]queue.State{}, queue.Counts{}
	for _, j := range r.stored(anyJob) {
		want[j.id] = j.state
		counts[j.state]++
	}
	page, err := r.q.List(r.ctx, queue.Filter{}, queue.Page{Size: queue.MaxPage})
	r.NoError(err)
	for _, job := range page.Jobs {
		got[job.ID] = job.State
	}
	r.Equal(want, got, "step %d", step)
	r.Equal(counts, r.counts(), "step %d", step)
	r.compareBatch(step, page.Jobs)
}

// compareBatch checks that the list of a batch is the list of all jobs, less those that do not match.
func (r *modelRun) compareBatch(step int, all []*queue.Job) {
	batch := r.recent(func(j *modelJob) bool { return len(j.members) > 0 })
	if batch == nil {
		return
	}
	filter := queue.Filter{Batch: batch.id, Queue: pick(r, "", "", "", "second")}
	if r.random.IntN(2) == 0 {
		filter.States = []queue.State{pick(r, batch.members...).state, pick(r, queue.Ready, queue.Running)}
	}
	var want []queue.ID
	for _, job := range all {
		if filter.Admits(job.Queue, job.Kind, job.State) &&
			slices.ContainsFunc(batch.members, func(m *modelJob) bool { return m.id == job.ID }) {
			want = append(want, job.ID)
		}
	}
	r.Equal(want, r.pageThrough(filter, queue.Page{Size: 2}), "step %d: %+v", step, filter)
}

func (r *modelRun) draft() (*modelJob, []queue.Option) {
	j := &modelJob{
		kind: string(pick(r, task, other)), queue: pick(r, "default", "second"), tenant: pick(r, "", "", "a", "b"),
		delayed: r.random.IntN(8) == 0,
	}
	options := []queue.Option{queue.On(j.queue), queue.Priority(r.random.IntN(2)), queue.MaxAttempts(1000)}
	if j.tenant != "" {
		options = append(options, tenant(j.tenant))
	}
	if j.delayed {
		options = append(options, queue.After(time.Hour))
	}
	return j, options
}

func (r *modelRun) admit(j *modelJob, id queue.ID) {
	j.id, j.state = id, j.firstState()
	if j.gated {
		j.state = queue.Waiting
	}
	r.jobs = append(r.jobs, j)
}

func (r *modelRun) add() {
	j, options := r.draft()
	var batch *modelJob
	j.ordered = j.tenant != "" && r.random.IntN(3) > 0
	switch {
	case j.ordered:
		options = append(options, inOrder(j.tenant))
		j.skips = r.random.IntN(3) == 0
		if j.skips {
			options = append(options, queue.SkipIfFailed())
		}
	case r.random.IntN(4) == 0:
		j.unique = pick(r, "x", "y")
		options = append(options, queue.Unique(j.unique))
	default:
		for range r.random.IntN(3) {
			if parent := r.recent(anyJob); parent != nil {
				when := pick(r, queue.OnSuccess, queue.OnSuccess, queue.OnFailure, queue.OnEnd)
				j.parents, j.gated = append(j.parents, modelLink{parent: parent, when: when}), true
				options = append(options, queue.WaitFor(when, parent.id))
			}
		}
		batch = r.recent(func(j *modelJob) bool { return j.follows != 0 && r.random.IntN(8) == 0 })
		if batch != nil {
			options = append(options, queue.InBatch(batch.id))
		}
	}
	receipt, err := queue.Kind[int](j.kind).Enqueue(r.ctx, r.q, 0, options...)
	key := [2]string{j.kind, j.unique}
	switch holder := r.holders[key]; {
	case batch != nil && !batch.batchOpen():
		r.ErrorIs(err, queue.ErrBatchClosed)
	case batch != nil && j.waitsFor(batch):
		r.ErrorIs(err, queue.ErrCycle)
	case holder != nil && !holder.state.Finished():
		r.Equal(queue.Receipt{ID: holder.id, Duplicate: true}, receipt)
	default:
		r.NoError(err)
		r.False(receipt.Duplicate)
		r.admit(j, receipt.ID)
		if batch != nil {
			batch.members = append(batch.members, j)
		}
		if j.unique != "" {
			r.holders[key] = j
		}
	}
}

func (r *modelRun) addBatch() {
	batch, options := r.draft()
	batch.follows, batch.gated = pick(r, queue.OnSuccess, queue.OnFailure, queue.OnEnd), true
	specs := []queue.Spec{queue.Kind[int](batch.kind).Batch(batch.follows, 0, options...)}
	r.admit(batch, specs[0].ID())
	for range r.random.IntN(3) {
		member, options := r.draft()
		specs = append(specs, queue.Kind[int](member.kind).Job(0, append(options, queue.InBatch(batch.id))...))
		r.admit(member, specs[len(specs)-1].ID())
		batch.members = append(batch.members, member)
	}
	r.submit(specs...)
}

func (r *modelRun) claim() {
	p, slots := pick(r, r.puppets...), 1+r.random.IntN(4)
	canStart := func(j *modelJob) bool { return j.state == queue.Ready && r.hasRoom(j) }
	claims := p.exchange(slots)
	used := p.slotsOf(claims)
	p.room = nil
	r.LessOrEqual(used, slots)
	for _, claim := range claims {
		j := r.stored(func(j *modelJob) bool { return j.id == claim.Job })[0]
		r.True(canStart(j), "a claim took a job that is %v, paused or over a limit", j.state)
		j.state, r.held = queue.Running, append(r.held, heldJob{job: j, claim: claim, puppet: p})
	}
	if used < slots {
		r.Empty(r.stored(canStart), "a claim left a job behind")
	}
}

func (r *modelRun) finish() {
	if len(r.held) == 0 {
		return
	}
	at := r.random.IntN(len(r.held))
	held := r.held[at]
	state := pick(r, queue.Succeeded, queue.Succeeded, queue.Succeeded, queue.Failed, queue.Scheduled, queue.Ready)
	r.held = slices.Delete(r.held, at, at+1)
	outcome := rules.Outcome{Claim: held.claim, State: state, Delay: time.Hour}
	if state == queue.Failed || state == queue.Scheduled {
		outcome.Error = "boom"
	}
	held.puppet.exchange(0, outcome)
	if held.revoked {
		return
	}
	held.job.state = state
	if state == queue.Succeeded {
		delete(r.streaks, held.job.tenant)
	} else if outcome.Error != "" && r.streaks != nil {
		r.streaks[held.job.tenant]++
	}
}

func (r *modelRun) act() {
	action := pick(r, queue.Cancel, queue.Retry, queue.Retry, queue.Retry, queue.RunNow, queue.Delete)
	if j := r.recent(func(j *modelJob) bool {
		return slices.Contains(action.States(), j.state) ||
			r.random.IntN(10) == 0
	}); j != nil {
		r.do(action, j)
	}
}

func (r *modelRun) do(action queue.Action, j *modelJob) {
	var err error
	before := j.state
	if action == queue.Retry && before == queue.Failed && r.random.IntN(2) == 0 {
		err = r.q.RetryWith(r.ctx, j.id, []byte("1"))
	} else {
		err = r.q.Apply(r.ctx, action, j.id)
	}
	r.Equal(r.apply(action, j), err == nil, "%v of a job that is %v: %v", action, before, err)
}

func (r *modelRun) configure() {
	if r.random.IntN(3) == 0 {
		scope := pick(r, queue.Scope{Queue: "second"}, queue.Scope{Kind: "other"}, queue.Scope{Group: "tenant", Key: "b"})
		r.close(scope, !r.closed[scope])
		return
	}
	scope := pick(r, queue.Scope{Queue: "default"}, queue.Scope{Kind: "other"}, queue.Scope{Group: "tenant"})
	r.limits[scope] = r.random.IntN(3)
	r.NoError(r.q.SetLimit(r.ctx, scope, queue.Limit{Concurrency: 9}))
	r.NoError(r.q.OverrideLimit(r.ctx, scope, queue.Limit{Concurrency: r.limits[scope]}))
}

// close shuts a scope by a pause or a window, or opens it.
func (r *modelRun) close(scope queue.Scope, closed bool) {
	r.closed[scope] = closed
	switch {
	case closed && scope.Group == "" && r.random.IntN(2) == 0:
		later := time.Now().UTC().AddDate(0, 0, 3).Weekday()
		r.NoError(r.q.SetWindow(r.ctx, scope, queue.Window{Days: []time.Weekday{later}}))
	case closed:
		r.NoError(r.q.PauseScope(r.ctx, scope))
	default:
		r.NoError(r.q.ResumeScope(r.ctx, scope))
		if scope.Group == "" {
			r.NoError(r.q.SetWindow(r.ctx, scope, queue.Window{}))
		}
	}
}
