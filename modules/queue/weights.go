package queue

import (
	"cmp"
	"slices"
)

// weigher shares starts between queues by stride scheduling: each start moves a queue's turn
// on by the inverse of its weight, and the next start goes to the earliest turn.
type weigher []turn

type turn struct {
	queue      string
	at, stride float64
}

// maxShared bounds the queues that get a share of one exchange, and so its seeks.
// The others have their turns in later ones.
const maxShared = 8

func newWeigher(queues []string, weights map[string]int) (w weigher) {
	if len(weights) == 0 {
		return nil
	}
	for _, name := range queues {
		stride := 1 / float64(cmp.Or(weights[name], 1))
		w = append(w, turn{queue: name, at: stride, stride: stride})
	}
	return w
}

// share divides the demand's slots. A queue that leaves its share unused gains no credit by it.
func (w weigher) share(demand *Demand) {
	if len(w) == 0 {
		return
	}
	slices.SortStableFunc(w, func(a, b turn) int { return cmp.Compare(a.at, b.at) })
	demand.Queues, demand.Shares = make([]string, len(w)), make([]int, len(w))
	for i, earliest := 0, w[0].at; i < len(w); i++ {
		demand.Queues[i], w[i].at = w[i].queue, w[i].at-earliest
	}
	for range demand.Slots {
		next := 0
		for i := range min(len(w), maxShared) {
			if w[i].at < w[next].at {
				next = i
			}
		}
		demand.Shares[next]++
		w[next].at += w[next].stride
	}
}
