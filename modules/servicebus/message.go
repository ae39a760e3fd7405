package servicebus

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/jobmill/jobmill/modules/broker"
)

// Message is what is known of a message beyond its decoded body. Handlers must not change it.
type Message struct {
	Source         string // The namespace and the queue or subscription, in lower case.
	ID             string // Set by the sender; may be empty.
	SequenceNumber int64
	DeliveryCount  int // From 1.
	EnqueuedAt     time.Time
	Subject        string
	CorrelationID  string
	ContentType    string
	Properties     map[string]any // The application properties.
	Body           []byte

	keyedByID bool
}

// MessageFrom returns the message that a handler is handling, or nil under another trigger.
func MessageFrom(ctx context.Context) *Message {
	message, _ := broker.DeliveryFrom(ctx).(*Message)
	return message
}

// Keys implements [broker.Delivery]. The key has the message's sequence number, which only a redelivery
// shares; or its id, under [Config.DeduplicateByID].
func (m *Message) Keys() []string {
	if m.keyedByID && m.ID != "" {
		return []string{m.Source + " id " + m.ID}
	}
	// A queue that is made again repeats its numbers, but not their times.
	return []string{m.Source + " at " + strconv.FormatInt(m.EnqueuedAt.UnixMilli(), 10) + " " + strconv.FormatInt(m.SequenceNumber, 10)}
}

func newMessage(source string, m *azservicebus.ReceivedMessage) *Message {
	body := m.Body
	if body == nil && m.RawAMQPMessage != nil {
		body = broker.Body(m.RawAMQPMessage.Body.Data, m.RawAMQPMessage.Body.Value)
	}
	deliveries := m.DeliveryCount
	if raw := m.RawAMQPMessage; deliveries == 0 && raw != nil && raw.Header != nil {
		deliveries = raw.Header.DeliveryCount + 1 // The SDK leaves it out of a message that has no properties.
	}
	return &Message{
		Source: source, ID: m.MessageID, SequenceNumber: orZero(m.SequenceNumber), DeliveryCount: max(int(deliveries), 1),
		EnqueuedAt: orZero(m.EnqueuedTime), Subject: orZero(m.Subject), CorrelationID: orZero(m.CorrelationID),
		ContentType: orZero(m.ContentType), Properties: m.ApplicationProperties, Body: body,
	}
}

func orZero[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func describe(ctx context.Context) []slog.Attr {
	m := MessageFrom(ctx)
	return []slog.Attr{slog.String("message_id", m.ID), slog.Int64("sequence_number", m.SequenceNumber)}
}
