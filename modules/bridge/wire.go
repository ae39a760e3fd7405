package bridge

import (
	"context"
	"errors"

	"go.uber.org/dig"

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

// ProvideOutbox returns a provider of an *[Outbox] of T, whose messages the container's worker sends through the
// container's S. Pass a method, such as (*servicebus.Sender[Order]).SendKeyed. It needs [queue.Provide].
func ProvideOutbox[S, T any](
	name string, send func(S, context.Context, T, string, string) error,
) func(*dig.Container) error {
	build := func(q *queue.Queue, sender S) (*Outbox[T], error) {
		if send == nil {
			return NewOutbox[T](q, name, nil)
		}
		return NewOutbox(q, name, func(ctx context.Context, item T, id, key string) error {
			return send(sender, ctx, item, id, key)
		})
	}
	return func(c *dig.Container) error {
		return errors.Join(
			c.Provide(build),
			c.Provide(func(o *Outbox[T]) func(*queue.Worker) { return o.Handle }, dig.Group("queue.handlers")),
		)
	}
}
