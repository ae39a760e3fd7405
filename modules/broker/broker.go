// Package broker holds what the Service Bus and Event Hubs triggers share: how they connect,
// how they read a body, and how a handler learns the identity of what it was given.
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

// Linger returns the context for the last words to a broker, such as a settlement or a checkpoint.
// It ends 3 s after handlers does.
func Linger(handlers context.Context) (context.Context, context.CancelFunc) {
	return work.WithGrace(work.WithCutoff(handlers, context.Background()), 3*time.Second)
}

// Outage spaces out the attempts to reach a service, and logs them. It is for one goroutine.
type Outage struct {
	Telemetry work.Telemetry
	What      string // Completes "cannot ...".

	failures int
	retryAt  time.Time
}

const longestPause = 30 * time.Second

// Wait logs err and pauses: for about 250 ms at first, and twice as long each time, up to 30 s.
// It returns at once, and logs nothing, if ctx has ended.
func (o *Outage) Wait(ctx context.Context, err error) {
	if ctx.Err() != nil {
		return
	}
	if time.Since(o.retryAt) > 5*longestPause { // The service worked in between, though it sent nothing.
		o.failures = 0
	}
	o.failures++
	pause := work.Backoff{Initial: 250 * time.Millisecond, Max: longestPause}.Delay(o.failures)
	o.retryAt = time.Now().Add(pause)
	o.Telemetry.Log().WarnContext(ctx, "cannot "+o.What, o.Telemetry.ErrorAttr(err), "failures", o.failures, "retry_in", pause)
	_ = work.Sleep(ctx, pause) // The caller watches ctx.
}

// End notes that the service has answered.
func (o *Outage) End(ctx context.Context) {
	if o.failures > 0 {
		o.Telemetry.Log().InfoContext(ctx, "can "+o.What+" again", "failures", o.failures)
		o.failures = 0
	}
}
