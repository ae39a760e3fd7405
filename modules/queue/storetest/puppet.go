package storetest

import (
	"maps"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// puppet is a worker whose exchanges a test makes by hand, on a node of its own.
type puppet struct {
	f       *fixture
	store   *faultyStore
	engine  *engine.Engine
	session *engine.Session
	lease   time.Duration
	suspect bool           // It may take a suspect.
	perSlot map[string]int // See [rules.Sharing].
	room    map[string]int
}

// newPuppet registers a worker that wants both of the suite's kinds from the given queues, or else the default one.
func (f *fixture) newPuppet(lease time.Duration, queues ...string) *puppet {
	if len(queues) == 0 {
		queues = []string{queue.DefaultQueue}
	}
	p := &puppet{f: f, store: &faultyStore{Store: f.store.Store}, lease: lease, suspect: true}
	p.engine = engine.New(p.store, "")
	p.session = p.engine.NewSession(rules.Profile{
		Name: "puppet", Queues: queues, Kinds: []string{string(other), string(task)},
	}, nil)
	p.send(0)
	return p
}

// try makes one exchange, which renews the lease.
func (p *puppet) try(slots int, outcomes ...rules.Outcome) (*engine.Reply, error) {
	for i := range outcomes {
		p.session.Finish(&outcomes[i])
	}
	p.session.Forget() // A test must not depend on how long a look has taken.
	return p.session.Exchange(p.f.ctx, engine.Request{
		Slots: slots, Sharing: rules.Sharing{PerSlot: p.perSlot, Room: p.room},
		Suspect: p.suspect, Look: true, Renew: true, Lease: p.lease,
	})
}

// send is try, followed by what a worker does in the background for its outcomes.
func (p *puppet) send(slots int, outcomes ...rules.Outcome) *engine.Reply {
	p.f.t.Helper()
	reply, err := p.try(slots, outcomes...)
	p.f.NoError(err)
	p.f.Empty(reply.Blocked)
	if reply.Noted {
		p.f.NoError(p.engine.ApplyNotes(p.f.ctx, p.session.Cause))
	}
	return reply
}

// slotsOf returns how many slots some claims fill, and notes the room that is left in them.
func (p *puppet) slotsOf(claims []*rules.Claim) (slots int) {
	p.room = map[string]int{}
	for _, claim := range claims {
		if p.room[claim.Kind] == 0 {
			p.room[claim.Kind] = max(p.perSlot[claim.Kind], 1)
			slots++
		}
		p.room[claim.Kind]--
	}
	maps.DeleteFunc(p.room, func(_ string, room int) bool { return room == 0 })
	return slots
}

// exchange stores outcomes, and then takes up to the given number of jobs, in as many exchanges as that needs.
func (p *puppet) exchange(slots int, outcomes ...rules.Outcome) (claims []*rules.Claim) {
	p.f.t.Helper()
	if len(outcomes) > 0 || slots == 0 {
		p.send(0, outcomes...)
	}
	suspect := p.suspect
	defer func() { p.suspect, p.room = suspect, nil }()
	for more := slots > 0; more; {
		reply := p.send(slots - p.slotsOf(claims))
		claims = append(claims, reply.Claims...)
		for _, claim := range reply.Claims {
			p.suspect = p.suspect && !claim.Suspect()
		}
		promoted := false
		if reply.Due {
			var err error
			promoted, err = p.engine.Promote(p.f.ctx)
			p.f.NoError(err)
		}
		more = p.slotsOf(claims) < slots && (reply.More || promoted || p.session.Pending())
	}
	return claims
}

// take claims exactly one job.
func (p *puppet) take() *rules.Claim {
	p.f.t.Helper()
	claims := p.exchange(1)
	p.f.Len(claims, 1)
	return claims[0]
}

// findsNothing reports whether a poll comes back empty, and writes nothing.
func (p *puppet) findsNothing() bool {
	p.f.t.Helper()
	before := p.store.writes.Load()
	reply, err := p.session.Exchange(p.f.ctx, engine.Request{Slots: 1, Suspect: p.suspect, Look: true, Lease: p.lease})
	p.f.NoError(err)
	return len(reply.Claims) == 0 && p.store.writes.Load() == before
}

func ending(claim *rules.Claim, state queue.State) rules.Outcome {
	return rules.Outcome{Claim: claim, State: state}
}

func (f *fixture) payloads(claims []*rules.Claim) []int {
	f.t.Helper()
	numbers := []int{}
	for _, claim := range claims {
		n, err := strconv.Atoi(string(claim.Row.Payload))
		f.NoError(err)
		numbers = append(numbers, n)
	}
	return numbers
}

// orphans returns the workers whose leases have run out.
func (f *fixture) orphans() (expired []*rules.Worker) {
	f.t.Helper()
	survey, err := engine.New(f.store, "").Survey(f.ctx, 0)
	f.NoError(err)
	for _, worker := range survey.Workers {
		if worker.Expires() <= survey.Now {
			expired = append(expired, worker)
		}
	}
	return expired
}
