package main

import (
	"context"
	"database/sql"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/servicebus"
)

// notices tells the world of an order, by a webhook and a message. Each is off until its section is filled in.
type notices struct {
	queue    *queue.Queue
	webhooks *webhooks
	outbox   *bridge.Outbox[Order] // Nil if it is off.
}

func newNotices(q *queue.Queue, hooks *webhooks, sender *servicebus.Sender[Order], outbox *bridge.Outbox[Order]) *notices {
	if sender == nil {
		outbox = nil
	}
	return &notices{queue: q, webhooks: hooks, outbox: outbox}
}

// announce stores an order's notices in tx, so that they leave if and when it commits.
func (n *notices) announce(ctx context.Context, tx *sql.Tx, order Order) error {
	if n.outbox != nil {
		if _, err := n.outbox.Publish(ctx, tx, order.Customer, order); err != nil {
			return err
		}
	}
	if !n.webhooks.on() || order.Customer == "" {
		return nil
	}
	_, err := n.queue.EnqueueTx(ctx, tx, webhookJob(order))
	return err
}
