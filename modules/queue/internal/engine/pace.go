package engine

import (
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue/combine"
)

// SharedCommit is how one group commit of shares went.
type SharedCommit struct {
	Shares int
	Began  time.Time
	Took   time.Duration
}

// LatestShared returns the latest group commit of shares, or nil if there has been none.
func (e *Engine) LatestShared() *SharedCommit { return e.latestShared.Load() }

// away counts the flows of the latest group commit that have neither come back nor ended.
// It is a guess, which only decides how long the next commit waits.
type away struct {
	flows atomic.Int64
	back  chan struct{}
}

func (a *away) count(shares []*Share) {
	flows := 0
	for _, share := range shares {
		if share.Known != nil {
			flows++
		}
	}
	select {
	case <-a.back:
	default:
	}
	a.flows.Store(int64(flows))
}

// FlowIsBack says that a flow which has had a share in a commit now has another, or has ended.
func (e *Engine) FlowIsBack() {
	if e.away.flows.Add(-1) == 0 {
		Signal(e.away.back)
	}
}

// awaitReturns gives flows with short steps the time to join the next commit. Otherwise the first few would take
// a commit to themselves, which costs about as much as a full one. It waits in rounds of half a commit's time,
// for as long as each round brings back a good share of the missing flows.
func (e *Engine) awaitReturns() {
	const fewFlows, longestRound, mostRounds, goodShare = 4, 2 * time.Millisecond, 4, 0.25
	latest := e.latestShared.Load()
	if latest.Shares < fewFlows {
		return
	}
	missing := e.away.flows.Load()
	for round := 0; round < mostRounds && missing > 0; round++ {
		select {
		case <-e.away.back:
			return
		case <-time.After(min(latest.Took/2, longestRound)):
		}
		cameBack := missing - e.away.flows.Load()
		if float64(cameBack) < goodShare*float64(missing) {
			return
		}
		missing -= cameBack
	}
}

// gatherStarting adds to a commit the shares that are about to come, such as those of the flows which one exchange has started.
func (e *Engine) gatherStarting(shares []*Share) []*Share {
	if len(shares) > 1 {
		return shares
	}
	combine.Gather(batchSize, func() int {
		shares = append(shares, e.shares.More()...)
		return len(shares)
	})
	return shares
}
