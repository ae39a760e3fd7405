package servicebus

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// SenderConfig describes a [Sender]. It needs a connection, and a queue or a topic.
type SenderConfig struct {
	broker.Sending
	QueueName string // Without this or TopicPath, the connection string's EntityPath is used.
	TopicPath string

	// LegacyEnvelope wraps each body as WindowsAzure.ServiceBus does, which NuGet's services expect.
	LegacyEnvelope bool
}

// Sender sends items to one queue or topic, each as [broker.Encode] writes it. It is safe for concurrent use,
// and concurrent sends share a batch.
type Sender[T any] struct {
	dispatcher     *broker.Dispatcher[*azservicebus.Message]
	legacyEnvelope bool
}

// NewSender checks cfg and returns a Sender. It connects at the first send. Close it when done.
func NewSender[T any](cfg SenderConfig) (*Sender[T], error) {
	endpoint, err := cfg.Endpoint()
	entity := cmp.Or(cfg.QueueName, cfg.TopicPath, endpoint.Entity)
	switch {
	case err != nil:
		return nil, fmt.Errorf("servicebus: %w", err)
	case entity == "", cfg.QueueName != "" && cfg.TopicPath != "":
		return nil, errors.New("servicebus: set one of QueueName and TopicPath")
	case endpoint.Entity != "" && !strings.EqualFold(endpoint.Entity, entity):
		return nil, errors.New("servicebus: the connection string's EntityPath is another queue or topic; make them agree")
	}
	open := func(endpoint broker.Endpoint) (broker.Wire[*azservicebus.Message], error) {
		return newWire(endpoint, entity)
	}
	dispatcher, err := broker.NewDispatcher(cfg.Sending, entity, open)
	if err != nil {
		return nil, fmt.Errorf("servicebus: %w", err)
	}
	return &Sender[T]{dispatcher, cfg.LegacyEnvelope}, nil
}

// Send returns once the broker has item. It retries within the Timeout, so a message can arrive twice, with one id.
// An error that no retry can cure is [work.Permanent].
func (s *Sender[T]) Send(ctx context.Context, item T) error { return s.SendWith(ctx, item, Header{}) }

// SendKeyed is [Sender.Send] for a message with an id, and with key as its SessionID. An outbox calls it.
func (s *Sender[T]) SendKeyed(ctx context.Context, item T, id, key string) error {
	return s.SendWith(ctx, item, Header{ID: id, SessionID: key})
}

// SendWith is [Sender.Send] for a message with a header.
func (s *Sender[T]) SendWith(ctx context.Context, item T, header Header) error {
	if s == nil {
		return broker.ErrOff
	}
	if err := header.check(); err != nil {
		return work.Permanent(fmt.Errorf("servicebus: %w", err))
	}
	body, err := broker.Encode(item)
	if err != nil {
		return fmt.Errorf("servicebus: %w", err)
	}
	if _, raw := any(item).([]byte); !raw && !s.legacyEnvelope {
		header.ContentType = cmp.Or(header.ContentType, "application/json")
	}
	if s.legacyEnvelope {
		body = broker.Envelope(body)
	}
	header.ID = cmp.Or(header.ID, rand.Text())
	// The broker wants both keys to be the same throughout a batch.
	key := header.SessionID + "\x00" + header.PartitionKey
	return s.dispatcher.Send(ctx, key, header.Properties, func(properties map[string]any) *azservicebus.Message {
		return header.message(body, properties)
	})
}

// Close fails the sends that still wait, and closes the connection.
func (s *Sender[T]) Close(ctx context.Context) error {
	if s == nil {
		return nil
	}
	return s.dispatcher.Close(ctx)
}

// wire is one connection of a Sender.
type wire struct {
	client *azservicebus.Client
	sender *azservicebus.Sender
}

func newWire(endpoint broker.Endpoint, entity string) (w wire, err error) {
	w.client, err = newClient(endpoint, noRetry)
	if err == nil {
		w.sender, err = w.client.NewSender(entity, nil)
	}
	return w, err
}

func (w wire) Send(ctx context.Context, messages []*azservicebus.Message) (int, error) {
	if len(messages) > 1 {
		batch, err := w.sender.NewMessageBatch(ctx, nil)
		if err != nil {
			return len(messages), err
		}
		count, _ := broker.Fill(messages, func(m *azservicebus.Message) error { return batch.AddMessage(m, nil) })
		if count > 1 {
			return count, w.sender.SendMessageBatch(ctx, batch, nil)
		}
	}
	// On the Premium tier, a message alone may be larger than any batch.
	err := w.sender.SendMessage(ctx, messages[0], nil)
	if errors.Is(err, azservicebus.ErrMessageTooLarge) {
		return 1, work.Permanent(broker.ErrTooLarge)
	}
	return 1, err
}

func (w wire) Close(ctx context.Context) { closeClient(ctx, w.client) }
