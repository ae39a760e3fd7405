package rules

import (
	"cmp"
	"maps"
	"slices"
)

// Turns shares starts between queues by their weights. Each start moves a queue's turn on by the
// inverse of its weight, and the next start goes to the busy queue whose turn is earliest.
type Turns map[string]turn

type turn struct{ at, stride float64 }

// NewTurns returns nil if there are no weights. A queue that has none weighs 1.
func NewTurns(queues []string, weights map[string]int) Turns {
	if len(weights) == 0 {
		return nil
	}
	turns := Turns{}
	for _, name := range queues {
		stride := 1 / float64(cmp.Or(weights[name], 1))
		turns[name] = turn{at: stride, stride: stride}
	}
	return turns
}

func (p *planner) fillByWeight(sources []*source) {
	busy := slices.Clone(sources)
	p.Turns = maps.Clone(p.demand.Turns)
	latest := 0.0 // The turn of the latest start.
	for p.Slots < p.demand.Slots && len(busy) > 0 {
		queue := slices.MinFunc(busy, func(a, b *source) int { return cmp.Compare(p.Turns[a.name].at, p.Turns[b.name].at) })
		if p.takeFrom(queue, 1) == 0 {
			busy = slices.DeleteFunc(busy, func(other *source) bool { return other == queue })
			continue
		}
		next := p.Turns[queue.name]
		latest = next.at
		next.at += next.stride
		p.Turns[queue.name] = next
	}
	// Turns count from the latest start. A queue that was idle gains no credit by it.
	for name, next := range p.Turns {
		next.at = max(next.at-latest, 0)
		p.Turns[name] = next
	}
}
