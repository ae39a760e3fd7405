package main

import (
	"context"
	"time"

	"github.com/jobmill/jobmill/modules/channel"
	"github.com/jobmill/jobmill/modules/queue"
)

// shop is the loop's job. It stands in for customers, and places two orders at each pass.
type shop struct {
	counter *channel.Writer[Order]
	queue   *queue.Queue
}

func newShop(counter *channel.Writer[Order], q *queue.Queue) *shop { return &shop{counter, q} }

func (s *shop) Run(ctx context.Context) error {
	now := time.Now().UTC().Format(time.TimeOnly)
	if err := s.counter.Write(ctx, Order{ID: "channel-" + now, Product: "coffee", Quantity: 2}); err != nil {
		return err
	}
	receipt, err := shipOrder.Enqueue(ctx, s.queue, Order{ID: "queue-" + now, Product: "flour", Quantity: 10})
	if err != nil {
		return err
	}
	_, err = s.queue.Wait(ctx, receipt.ID) // Without this wait, -Once would end before the order is shipped.
	return err
}
