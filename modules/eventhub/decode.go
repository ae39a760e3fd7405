package eventhub

import (
	"context"
	"reflect"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// decoding decodes for each attempt, so that a retry sees nothing that the handler changed.
func decoding[T any](handler work.Handler[[]T], cfg Config) work.Handler[batch] {
	if handler == nil {
		return nil
	}
	itemType := reflect.TypeFor[T]()
	takesNil := slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Map, reflect.Slice, reflect.Interface},
		itemType.Kind())
	warnOfTombstones := sync.OnceFunc(func() {
		cfg.Telemetry.Log().Warn("events without a body are passed over; to handle these tombstones, take a pointer",
			"item", itemType.String())
	})
	return func(ctx context.Context, events batch) error {
		items := make([]T, len(events))
		for i, event := range events {
			err := decodeEvent(event, &items[i])
			if err != nil && len(events) > 1 {
				return work.Permanent(&spoiledBatch{i, err})
			}
			if err != nil {
				return err
			}
		}
		linkSenders(ctx, events)
		if takesNil || !slices.ContainsFunc(events, func(e *Event) bool { return e.Tombstone }) {
			return handler(ctx, items)
		}
		warnOfTombstones()
		events, items = withoutTombstones(events, items)
		if len(events) == 0 {
			return nil
		}
		return handler(broker.WithDelivery(ctx, events), items)
	}
}

func withoutTombstones[T any](events batch, items []T) (keptEvents batch, keptItems []T) {
	for i, event := range events {
		if !event.Tombstone {
			keptEvents = append(keptEvents, event)
			keptItems = append(keptItems, items[i])
		}
	}
	return keptEvents, keptItems
}

// decodeEvent leaves item zero for a tombstone.
func decodeEvent[T any](event *Event, item *T) error {
	if event.Tombstone || event.bodyErr != nil {
		return event.bodyErr
	}
	return broker.Decode(event.Body, item)
}

// linkSenders ties the span of a batch to the traces of its events. An event alone continues its own.
func linkSenders(ctx context.Context, events batch) {
	span := trace.SpanFromContext(ctx)
	if len(events) == 1 || !span.IsRecording() {
		return
	}
	for _, event := range events {
		if sender := broker.TraceOf(event.Properties); sender.IsValid() {
			span.AddLink(trace.Link{SpanContext: sender})
		}
	}
}

// spoiledBatch is the error of a batch in which one event cannot be decoded.
type spoiledBatch struct {
	index int
	error
}
