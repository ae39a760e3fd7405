package eventhub

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
)

// Event is what is known of an event beyond its decoded body. Handlers must not change it.
type Event struct {
	Source           string // The namespace and the hub, in lower case.
	Partition        string
	SequenceNumber   int64
	Offset           string
	EnqueuedAt       time.Time
	PartitionKey     string
	ID               string // Set by the sender; may be empty.
	CorrelationID    string
	ContentType      string
	Properties       map[string]any // The application properties.
	SystemProperties map[string]any // What else the hub noted, such as iothub-connection-device-id.
	Body             []byte         // As it came. An AMQP map or sequence is given as JSON.

	// Tombstone marks an event without a body, which in a compacted hub deletes its PartitionKey.
	// A handler of a pointer, a map or a slice gets nil for it, and any other handler is not called.
	Tombstone bool

	bodyErr  error // Why there is no Body.
	restarts int   // How often its reader had gone back to the start of the partition.
}

// batch is the events of one call of a handler. They follow each other in one partition.
type batch []*Event

// Keys implements [broker.Delivery]. A hub that is made again repeats its numbers, so a key has the time too.
func (b batch) Keys() []string {
	keys := make([]string, len(b))
	for i, e := range b {
		keys[i] = fmt.Sprintf("%s/%s at %d %d", e.Source, e.Partition, e.EnqueuedAt.UnixMilli(), e.SequenceNumber)
	}
	return keys
}

// EventsFrom returns the events that a handler is handling, one for each item, or nil under another trigger.
func EventsFrom(ctx context.Context) []*Event {
	events, _ := broker.DeliveryFrom(ctx).(batch)
	return events
}

// EventFrom returns the first of [EventsFrom], or nil.
func EventFrom(ctx context.Context) *Event {
	if events := EventsFrom(ctx); len(events) > 0 {
		return events[0]
	}
	return nil
}

func describe(ctx context.Context) []slog.Attr {
	events := EventsFrom(ctx)
	return []slog.Attr{
		slog.String("partition", events[0].Partition), slog.Int64("sequence_number", events[0].SequenceNumber),
		slog.Int("events", len(events)),
	}
}
