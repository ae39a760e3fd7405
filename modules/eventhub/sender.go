package eventhub

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// SenderConfig describes a [Sender]. It needs a connection and a hub.
type SenderConfig struct {
	broker.Sending
	EventHubName string // Empty means the connection string's EntityPath.
}

// Header is what an event carries beside its body. With the zero value, the hub picks a partition.
type Header struct {
	PartitionKey string // Events with the same key go to one partition, and so keep their order.
	Partition    string // Or the id of a partition.

	ID            string // Empty means a random one.
	CorrelationID string
	ContentType   string         // Empty means application/json for a body of JSON.
	Properties    map[string]any // Strings, numbers, bools and times. An int is a long to .NET.
}

// Sender sends items to one hub, each as [broker.Encode] writes it. It is safe for concurrent use,
// and concurrent sends share a batch.
type Sender[T any] struct{ dispatcher *broker.Dispatcher[outgoing] }

// outgoing is an event, and where in the hub it goes.
type outgoing struct {
	data  *azeventhubs.EventData
	route azeventhubs.EventDataBatchOptions
}

// NewSender checks cfg and returns a Sender. It connects at the first send. Close it when done.
func NewSender[T any](cfg SenderConfig) (*Sender[T], error) {
	endpoint, err := cfg.Endpoint()
	if err != nil {
		return nil, fmt.Errorf("eventhub: %w", err)
	}
	name, err := hubName(cfg.EventHubName, endpoint)
	if err != nil {
		return nil, fmt.Errorf("eventhub: %w", err)
	}
	dispatcher, err := broker.NewDispatcher(cfg.Sending, name,
		func(endpoint broker.Endpoint) (broker.Wire[outgoing], error) {
			return newWire(endpoint, name)
		})
	if err != nil {
		return nil, fmt.Errorf("eventhub: %w", err)
	}
	return &Sender[T]{dispatcher}, nil
}

// Send returns once the hub has item. It retries within the Timeout, so an event can arrive twice, with one id.
// An error that no retry can cure is [work.Permanent].
func (s *Sender[T]) Send(ctx context.Context, item T) error { return s.SendWith(ctx, item, Header{}) }

// SendKeyed is [Sender.Send] for an event with an id, and with key as its PartitionKey. An outbox calls it.
func (s *Sender[T]) SendKeyed(ctx context.Context, item T, id, key string) error {
	return s.SendWith(ctx, item, Header{ID: id, PartitionKey: key})
}

// SendWith is [Sender.Send] for an event with a header.
func (s *Sender[T]) SendWith(ctx context.Context, item T, header Header) error {
	if s == nil {
		return broker.ErrOff
	}
	if header.PartitionKey != "" && header.Partition != "" {
		return work.Permanent(errors.New("eventhub: set PartitionKey or Partition, not both"))
	}
	body, err := broker.Encode(item)
	if err != nil {
		return fmt.Errorf("eventhub: %w", err)
	}
	if _, raw := any(item).([]byte); !raw {
		header.ContentType = cmp.Or(header.ContentType, "application/json")
	}
	key := header.Partition + "\x00" + header.PartitionKey
	return s.dispatcher.Send(ctx, key, header.Properties, func(properties map[string]any) outgoing {
		return header.event(body, properties)
	})
}

func (h Header) event(body []byte, properties map[string]any) outgoing {
	e := outgoing{
		data: &azeventhubs.EventData{Body: body, Properties: properties, MessageID: new(cmp.Or(h.ID, rand.Text()))},
	}
	if h.ContentType != "" {
		e.data.ContentType = &h.ContentType
	}
	if h.CorrelationID != "" {
		e.data.CorrelationID = h.CorrelationID
	}
	if h.PartitionKey != "" {
		e.route.PartitionKey = &h.PartitionKey
	}
	if h.Partition != "" {
		e.route.PartitionID = &h.Partition
	}
	return e
}

// Close fails the sends that still wait, and closes the connection.
func (s *Sender[T]) Close(ctx context.Context) error {
	if s == nil {
		return nil
	}
	return s.dispatcher.Close(ctx)
}

// wire is one connection of a Sender.
type wire struct{ client *azeventhubs.ProducerClient }

func newWire(endpoint broker.Endpoint, name string) (w wire, err error) {
	options := &azeventhubs.ProducerClientOptions{
		TLSConfig: endpoint.TLS, RetryOptions: noRetry, NewWebSocketConn: webSocketDialer(endpoint),
	}
	if endpoint.ConnectionString == "" {
		w.client, err = azeventhubs.NewProducerClient(endpoint.Host, name, endpoint.Credential, options)
		return w, err
	}
	if endpoint.Entity != "" {
		name = "" // The SDK refuses a name beside an EntityPath.
	}
	w.client, err = azeventhubs.NewProducerClientFromConnectionString(endpoint.ConnectionString, name, options)
	return w, err
}

func (w wire) Send(ctx context.Context, events []outgoing) (int, error) {
	batch, err := w.client.NewEventDataBatch(ctx, &events[0].route)
	if err != nil {
		return len(events), err
	}
	count, err := broker.Fill(events, func(e outgoing) error { return batch.AddEventData(e.data, nil) })
	if errors.Is(err, azeventhubs.ErrEventDataTooLarge) {
		err = broker.ErrTooLarge
	}
	if err != nil {
		return 1, work.Permanent(err)
	}
	return count, w.client.SendEventDataBatch(ctx, batch, nil)
}

func (w wire) Close(ctx context.Context) {
	_ = w.client.Close(ctx) // The broker clears up after a connection that ends badly.
}
