// Package bridge turns what a broker delivers into durable jobs, one for each message or event
// however often it is delivered. Its handlers return, and so let the broker be acknowledged,
// only once the jobs are on disk. An [Outbox] goes the other way, from a transaction to a broker.
package bridge

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// New returns a handler for a Service Bus or Event Hubs consumer, that stores each item as a job of kind.
// The options apply to every job; the unique key is the bridge's own. Concurrent calls share a commit.
func New[T any](q *queue.Queue, kind queue.Kind[T], options ...queue.Option) work.Handler[T] {
	store := NewBatch(q, kind, options...)
	return func(ctx context.Context, item T) error { return store(ctx, []T{item}) }
}

// NewBatch is like [New] for batches of events, each of which takes one commit.
func NewBatch[T any](q *queue.Queue, kind queue.Kind[T], options ...queue.Option) work.Handler[[]T] {
	options = slices.Concat(options, []queue.Option{queue.OnDuplicate(queue.IgnoreDuplicate)})
	return func(ctx context.Context, items []T) error {
		var keys []string
		if delivery := broker.DeliveryFrom(ctx); delivery != nil {
			keys = delivery.Keys()
		}
		if len(keys) != len(items) {
			return fmt.Errorf("bridge: got %d items, and the broker delivered %d; "+
				"call it from a broker's consumer, with the items as they came", len(items), len(keys))
		}
		specs := make([]queue.Spec, len(items))
		for i, item := range items {
			specs[i] = kind.Job(item, options...)
			queue.Unique(storable(keys[i]))(&specs[i])
		}
		receipts, err := q.Enqueue(ctx, specs...)
		if errors.Is(err, queue.ErrTooLarge) {
			return work.Permanent(err)
		}
		var duplicates []string
		for i, receipt := range receipts {
			if receipt.Duplicate {
				duplicates = append(duplicates, keys[i])
			}
		}
		broker.ReportDuplicates(ctx, duplicates)
		return err
	}
}

// storable replaces a key that the queue would refuse, as a sender's id can make it, with its hash.
func storable(key string) string {
	if queue.ValidKey(key) {
		return key
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(key)))
}
