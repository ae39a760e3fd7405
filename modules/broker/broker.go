// Package broker holds what the Service Bus and Event Hubs modules share: how they connect,
// how they read, write and send a body, and how a handler learns the identity of what it was given.
package broker

import (
	"context"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// Delivery is what a broker handed to one call of a handler: a message, an event or a batch.
type Delivery interface {
	// Keys returns one key for each item. A key names the item's source and its place or id there,
	// and is the same when the item is delivered again.
	Keys() []string
}

type deliveryKey struct{}

// WithDelivery returns a context from which [DeliveryFrom] reads delivery.
func WithDelivery(ctx context.Context, delivery Delivery) context.Context {
	return context.WithValue(ctx, deliveryKey{}, delivery)
}

// DeliveryFrom returns what the handler with this context is handling, or nil under another trigger.
func DeliveryFrom(ctx context.Context) Delivery {
	delivery, _ := ctx.Value(deliveryKey{}).(Delivery)
	return delivery
}

// settleTime is how long after the handlers' grace their messages can still be settled.
const settleTime = 3 * time.Second

// Linger returns the context for the last words to a broker, such as a settlement or a checkpoint.
// It ends 3 s after handlers does.
func Linger(handlers context.Context) (context.Context, context.CancelFunc) {
	return work.WithGrace(work.WithCutoff(handlers, context.Background()), settleTime)
}
