package bridge

import (
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// To returns the constructor of a [New] handler, for a broker's Provide.
func To[T any](kind queue.Kind[T], options ...queue.Option) func(*queue.Queue) work.Handler[T] {
	return func(q *queue.Queue) work.Handler[T] { return New(q, kind, options...) }
}

// BatchTo returns the constructor of a [NewBatch] handler, for eventhub.ProvideBatch.
func BatchTo[T any](kind queue.Kind[T], options ...queue.Option) func(*queue.Queue) work.Handler[[]T] {
	return func(q *queue.Queue) work.Handler[[]T] { return NewBatch(q, kind, options...) }
}
