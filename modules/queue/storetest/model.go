package storetest

import (
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// model says what state each job must be in. It keeps no counters: it works every answer out afresh
// from the rules, so it cannot share a store's mistakes of bookkeeping.
type model struct {
	jobs    []*modelJob
	holders map[[2]string]*modelJob // By kind and unique key.
	limits  map[queue.Scope]int
	closed  map[queue.Scope]bool // The scopes that are paused, or outside their windows.
	// streaks counts the failed attempts in a row of each tenant, whose breakers never probe.
	streaks map[string]int
	held    []heldJob // Claims whose outcome is still to come, those of cancelled jobs included.
}

type modelJob struct {
	id                          queue.ID
	kind, queue, tenant, unique string
	state                       queue.State
	ordered, skips              bool // It is ordered within its tenant, and lets the rest go on if it fails.
	delayed, deleted            bool

	parents []modelLink
	follows queue.Condition
	members []*modelJob
	// A job is gated until it is first let through, and revivable while its gate has cancelled it.
	gated, revivable bool
	batchExcused     bool
}

type modelLink struct {
	parent  *modelJob
	when    queue.Condition
	excused bool // The parent had ended so when the child, which had run before, was retried.
}

type heldJob struct {
	job     *modelJob
	claim   *rules.Claim
	puppet  *puppet
	revoked bool
}

// gate returns whether j must wait, cannot run as things stand, and can never run.
func (j *modelJob) gate() (wait, shut, forGood bool) {
	for _, link := range j.parents {
		wrong := !link.excused && link.parent.state.Finished() && !link.when.MetBy(link.parent.state)
		wait, shut, forGood = wait || !link.parent.state.Finished(), shut || wrong, forGood || wrong && link.parent.deleted
	}
	if j.follows == 0 {
		return wait, shut, forGood
	}
	met := func(member *modelJob) bool { return j.follows.MetBy(member.state) }
	unmet := func(member *modelJob) bool { return !met(member) }
	forGood = forGood || slices.ContainsFunc(j.members, func(member *modelJob) bool {
		return member.deleted && unmet(member)
	})
	switch {
	case j.batchOpen():
		wait = true
	case j.batchExcused:
	case j.follows == queue.OnFailure:
		shut = shut || !slices.ContainsFunc(j.members, met)
	default:
		shut = shut || slices.ContainsFunc(j.members, unmet)
	}
	return wait, shut, forGood
}

func (j *modelJob) batchOpen() bool {
	return slices.ContainsFunc(j.members, func(member *modelJob) bool { return !member.state.Finished() })
}

// settle applies every gate until nothing changes.
func (m *model) settle() {
	for changed := true; changed; {
		changed = false
		for _, j := range m.jobs {
			j.endExcuses()
			if j.deleted || !j.gated || j.state != queue.Waiting && !j.revivable {
				continue
			}
			before := j.state
			switch wait, shut, forGood := j.gate(); {
			case shut:
				j.state, j.revivable = queue.Cancelled, !forGood
			case wait, m.isHeld(j):
				j.state, j.revivable = queue.Waiting, false
			default:
				j.state, j.revivable, j.gated = j.firstState(), false, false
			}
			changed = changed || j.state != before
		}
	}
}

// endExcuses makes a job heed those parents and members again that have been retried.
func (j *modelJob) endExcuses() {
	j.batchExcused = j.batchExcused && !j.batchOpen()
	for i, link := range j.parents {
		j.parents[i].excused = link.excused && link.parent.state.Finished()
	}
}

func (m *model) isHeld(j *modelJob) bool {
	return slices.ContainsFunc(m.held, func(held heldJob) bool { return held.job == j })
}

func (j *modelJob) firstState() queue.State {
	if j.delayed {
		return queue.Scheduled
	}
	return queue.Ready
}

// hasRoom reports whether j may start now.
func (m *model) hasRoom(j *modelJob) bool {
	for scope, limit := range m.limits {
		covers := func(other *modelJob) bool {
			return scope.Queue == other.queue || scope.Kind == other.kind ||
				scope.Group != "" && other.tenant != "" && other.tenant == j.tenant
		}
		running := 0
		for _, held := range m.held {
			if covers(held.job) {
				running++
			}
		}
		if limit > 0 && covers(j) && running >= limit {
			return false
		}
	}
	for _, scope := range []queue.Scope{{Queue: j.queue}, {Kind: j.kind}, {Group: "tenant", Key: j.tenant}} {
		if m.closed[scope] {
			return false
		}
	}
	return m.hasTurn(j) && (j.tenant == "" || m.streaks[j.tenant] < breakerFailures)
}

const breakerFailures = 3

// hasTurn reports whether no job of j's key runs, and none that was enqueued before it is still in line.
func (m *model) hasTurn(j *modelJob) bool {
	earlier := true
	for _, other := range m.jobs {
		earlier = earlier && other != j
		if j.ordered && other.ordered && other.tenant == j.tenant && (m.isHeld(other) || earlier && other.inLine()) {
			return false
		}
	}
	return true
}

func (j *modelJob) inLine() bool {
	return j.ordered && !j.deleted && (!j.state.Finished() || j.state == queue.Failed && !j.skips)
}

// apply does an action, and reports whether the rules allow it.
func (m *model) apply(action queue.Action, j *modelJob) bool {
	if action == queue.Cancel && j.state == queue.Failed && j.inLine() {
		j.state = queue.Cancelled
		return true
	}
	if !slices.Contains(action.States(), j.state) {
		return action == queue.Cancel && j.state == queue.Cancelled ||
			action == queue.RunNow && (j.state == queue.Ready || j.state == queue.Running)
	}
	key := [2]string{j.kind, j.unique}
	switch action {
	case queue.RunNow:
		j.state = queue.Ready
	case queue.Retry:
		holder := m.holders[key]
		if _, shut, _ := j.gate(); j.gated && shut || holder != nil && !holder.state.Finished() {
			return false
		}
		if !j.gated {
			j.delayed, j.batchExcused = false, true
			for i := range j.parents {
				j.parents[i].excused = true
			}
		}
		j.state, j.revivable, j.gated = queue.Waiting, false, true
		if j.unique != "" {
			m.holders[key] = j
		}
	default:
		if !j.state.Finished() {
			j.state = queue.Cancelled
		}
		for i := range m.held {
			m.held[i].revoked = m.held[i].revoked || m.held[i].job == j
		}
		j.deleted = action == queue.Delete
		if j.deleted && m.holders[key] == j {
			delete(m.holders, key)
		}
	}
	return true
}

// waitsFor reports whether j is below ancestor in the graph.
func (j *modelJob) waitsFor(ancestor *modelJob) bool {
	above := slices.Clone(j.members)
	for _, link := range j.parents {
		above = append(above, link.parent)
	}
	return slices.ContainsFunc(above, func(p *modelJob) bool {
		return !p.deleted && (p == ancestor || p.waitsFor(ancestor))
	})
}
