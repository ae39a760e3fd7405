package worker

import (
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

// Many is a handler that takes several jobs of its kind in one call.
type Many struct {
	Most   int
	Wait   time.Duration // How long a call that is not full waits for more jobs.
	Runner *work.Runner[*Call]
}

// group is the jobs that share a slot.
type group struct {
	many     *Many
	jobs     []*Execution
	startsAt time.Time
	running  int // Its jobs that have not been handed back.
}

// gatherer puts claimed jobs in groups. The shift's goroutine owns it.
type gatherer struct {
	perSlot map[string]int
	filling map[string]*group // By kind.
	// jobs is how many of the running jobs are in groups, and groups how many slots they take.
	jobs, groups int
}

func (g *gatherer) init(kinds map[string]*Many) {
	g.perSlot, g.filling = map[string]int{}, map[string]*group{}
	for kind, many := range kinds {
		g.perSlot[kind] = many.Most
	}
}

func (g *gatherer) sharing() rules.Sharing {
	sharing := rules.Sharing{PerSlot: g.perSlot}
	if len(g.filling) > 0 {
		sharing.Room = map[string]int{}
	}
	for kind, group := range g.filling {
		sharing.Room[kind] = group.many.Most - len(group.jobs)
	}
	return sharing
}

func (g *gatherer) release(group *group) {
	g.jobs--
	group.running--
	if group.running == 0 {
		g.groups--
	}
}

// gather adds a job to the group of its kind, and starts that once it is full. A suspect runs by itself.
func (s *shift) gather(e *Execution, many *Many) {
	g, kind, suspect := &s.gatherer, e.claim.Kind, e.claim.Suspect()
	e.group = g.filling[kind]
	if e.group == nil || suspect {
		e.group = &group{many: many, startsAt: time.Now().Add(many.Wait)}
	}
	if e.group.running == 0 {
		g.groups++
	}
	g.jobs++
	e.group.running++
	e.group.jobs = append(e.group.jobs, e)
	switch {
	case suspect:
		go e.group.run()
	case len(e.group.jobs) == many.Most:
		delete(g.filling, kind)
		go e.group.run()
	default:
		g.filling[kind] = e.group
	}
}

// startGathered starts the groups that have waited long enough. It returns when the next will have, or zero.
// None waits at shutdown, in a run that ends when it is idle, or once it has lost a job.
func (s *shift) startGathered(now time.Time) (next time.Time) {
	for kind, group := range s.gatherer.filling {
		lostOne := slices.ContainsFunc(group.jobs, func(e *Execution) bool { return e.revoked.Load() })
		if s.stopping() || s.idle != nil || lostOne || !group.startsAt.After(now) {
			delete(s.gatherer.filling, kind)
			go group.run()
		} else if next.IsZero() || group.startsAt.Before(next) {
			next = group.startsAt
		}
	}
	return next
}
