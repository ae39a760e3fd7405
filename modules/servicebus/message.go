package servicebus

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/jobmill/jobmill/modules/broker"
)

// Message is what is known of a message beyond its decoded body. Handlers must not change it.
type Message struct {
	Source                string // The namespace and the queue or subscription, in lower case.
	ID                    string // Set by the sender; may be empty.
	SequenceNumber        int64
	DeliveryCount         int // From 1.
	EnqueuedAt            time.Time
	Subject               string
	CorrelationID         string
	ContentType           string
	SessionID             string
	PartitionKey          string
	To                    string
	ReplyTo               string
	ReplyToSessionID      string
	ScheduledAt           time.Time      // Zero unless the sender put it off.
	TimeToLive            time.Duration  // Zero if the message does not say.
	DeadLetterReason      string         // It is set on a message that is read from a dead-letter queue.
	DeadLetterDescription string         // It is set along with the reason.
	Properties            map[string]any // The application properties.
	Body                  []byte         // As it came. An AMQP map or sequence is given as JSON.

	bodyErr   error // Why there is no Body.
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
	return []string{fmt.Sprintf("%s at %d %d", m.Source, m.EnqueuedAt.UnixMilli(), m.SequenceNumber)}
}

func newMessage(source string, m *azservicebus.ReceivedMessage) *Message {
	message := &Message{
		Source: source, ID: m.MessageID, SequenceNumber: orZero(m.SequenceNumber),
		DeliveryCount: max(int(m.DeliveryCount), 1),
		EnqueuedAt:    orZero(m.EnqueuedTime), Subject: orZero(m.Subject), CorrelationID: orZero(m.CorrelationID),
		ContentType: orZero(m.ContentType), SessionID: orZero(m.SessionID), PartitionKey: orZero(m.PartitionKey),
		To: orZero(m.To), ReplyTo: orZero(m.ReplyTo), ReplyToSessionID: orZero(m.ReplyToSessionID),
		ScheduledAt: orZero(m.ScheduledEnqueueTime), TimeToLive: orZero(m.TimeToLive),
		DeadLetterReason: orZero(m.DeadLetterReason), DeadLetterDescription: orZero(m.DeadLetterErrorDescription),
		Properties: m.ApplicationProperties, Body: m.Body,
	}
	raw := m.RawAMQPMessage
	if raw == nil {
		return message
	}
	message.Body, message.bodyErr = broker.Body(raw.Body.Data, raw.Body.Sequence, raw.Body.Value)
	if raw.Header != nil { // The SDK leaves the count out of a message that has no properties.
		message.DeliveryCount = int(raw.Header.DeliveryCount) + 1
	}
	if raw.Properties != nil { // The SDK leaves out an id that is a number or a UUID.
		message.ID = broker.IDText(raw.Properties.MessageID)
		message.CorrelationID = broker.IDText(raw.Properties.CorrelationID)
	}
	return message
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
