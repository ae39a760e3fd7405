// Package operate holds what the dashboard and the command share, and programs have no need of:
// it reads what an operator has typed, checks names, and sums up what the queue reports.
package operate

import (
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Gist returns the start of an error's text as one line: those of its first five that say anything.
// It is what groups failures.
func Gist(text string) string { return rules.Gist(text) }

// TotalCounts adds up the counts of queues, for a caller of [queue.Queue.Queues] that would also need the total.
func TotalCounts(queues []queue.Status) queue.Counts {
	counts := queue.Counts{}
	for _, state := range queue.States() {
		counts[state] = 0
	}
	for _, status := range queues {
		counts.Add(status.Counts)
	}
	return counts
}
