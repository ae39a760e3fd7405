package storetest

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// puppet is a worker whose exchanges a test makes by hand.
type puppet struct {
	f      *fixture
	id     queue.WorkerID
	number int64
	lease  time.Duration
	demand queue.Demand
}

// newPuppet registers a worker that wants both of the suite's kinds from the default queue.
func (f *fixture) newPuppet(lease time.Duration) *puppet {
	p := &puppet{f: f, id: queue.WorkerID(1<<62 | rand.Int64()), lease: lease,
		demand: queue.Demand{Queues: []string{queue.DefaultQueue}, Kinds: []string{string(other), string(task)}, Suspect: true}}
	p.exchange(0)
	return p
}

func (p *puppet) next(slots int, outcomes ...queue.Outcome) *queue.Exchange {
	p.number++
	return &queue.Exchange{Worker: p.id, Number: p.number, Lease: p.lease, Outcomes: outcomes, Demand: p.wanting(slots)}
}

func (p *puppet) wanting(slots int) queue.Demand {
	demand := p.demand
	demand.Slots = slots
	return demand
}

func (p *puppet) send(exchange *queue.Exchange) *queue.Reply {
	p.f.t.Helper()
	reply, err := p.f.store.Exchange(p.f.ctx, "", exchange)
	p.f.NoError(err)
	return reply
}

func (p *puppet) exchange(slots int, outcomes ...queue.Outcome) []queue.Claim {
	p.f.t.Helper()
	return p.send(p.next(slots, outcomes...)).Claims
}

// take claims exactly one job.
func (p *puppet) take() queue.Claim {
	p.f.t.Helper()
	claims := p.exchange(1)
	p.f.Len(claims, 1)
	return claims[0]
}

func (p *puppet) pending() bool {
	p.f.t.Helper()
	pending, err := p.f.store.Pending(p.f.ctx, "", p.id, p.wanting(1))
	p.f.NoError(err)
	return pending
}

func ending(claim queue.Claim, state queue.State) queue.Outcome {
	return queue.Outcome{Lease: claim.Lease, State: state, Memo: claim.Memo}
}

func (f *fixture) payloads(claims []queue.Claim) []int {
	f.t.Helper()
	numbers := []int{}
	for _, claim := range claims {
		n, err := strconv.Atoi(string(claim.Payload))
		f.NoError(err)
		numbers = append(numbers, n)
	}
	return numbers
}

// fill claims up to the given number of jobs, in as many exchanges as the store asks for.
func (p *puppet) fill(slots int) (claims []queue.Claim) {
	p.f.t.Helper()
	for more := true; more && len(claims) < slots; {
		reply := p.send(p.next(slots - len(claims)))
		claims, more = append(claims, reply.Claims...), reply.More
	}
	return claims
}
