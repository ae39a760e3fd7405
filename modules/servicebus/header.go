package servicebus

import (
	"errors"
	"fmt"
	"math"
	"time"
	"unicode/utf16"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
)

// These are the broker's limits.
const (
	maxKeyLength  = 128
	maxTimeToLive = math.MaxUint32 * time.Millisecond // That is 49 days, the most that AMQP can express.
)

// Header is what a message carries beside its body. The zero value is ready to use.
type Header struct {
	ID           string // Empty means a random one. An entity that detects duplicates goes by it.
	SessionID    string // An entity with sessions needs one.
	PartitionKey string // Keeps messages together in a partitioned entity. A SessionID does that too.

	At         time.Time     // The message is not delivered before this. Zero means now.
	TimeToLive time.Duration // It expires this long after it is due. Zero means the entity's default.

	Subject          string
	CorrelationID    string
	ContentType      string // Empty means application/json for a body of plain JSON.
	To               string
	ReplyTo          string
	ReplyToSessionID string
	Properties       map[string]any // Strings, numbers, bools and times. An int is a long to .NET.
}

func (h Header) check() error {
	for name, key := range map[string]string{
		"ID": h.ID, "SessionID": h.SessionID, "PartitionKey": h.PartitionKey, "ReplyToSessionID": h.ReplyToSessionID,
	} {
		if len(utf16.Encode([]rune(key))) > maxKeyLength {
			return fmt.Errorf("field %s is over the limit of %d characters", name, maxKeyLength)
		}
	}
	switch {
	case h.SessionID != "" && h.PartitionKey != "" && h.SessionID != h.PartitionKey:
		return errors.New("SessionID and PartitionKey differ; set only SessionID")
	case h.TimeToLive != 0 && (h.TimeToLive < time.Millisecond || h.TimeToLive > maxTimeToLive):
		return fmt.Errorf("field TimeToLive is %v; set it from 1ms to 49 days, or omit it for the entity's default",
			h.TimeToLive)
	case !h.At.IsZero() && (h.At.Year() < 1970 || h.At.Year() > 9999):
		return fmt.Errorf("field At is in the year %d; set it from 1970 to 9999, or omit it for now", h.At.Year())
	}
	return nil
}

func (h Header) message(body []byte, properties map[string]any) *azservicebus.Message {
	return &azservicebus.Message{
		Body: body, ApplicationProperties: properties,
		MessageID: orNil(h.ID), SessionID: orNil(h.SessionID), PartitionKey: orNil(h.PartitionKey),
		ScheduledEnqueueTime: orNil(h.At.UTC()), TimeToLive: orNil(h.TimeToLive),
		Subject: orNil(h.Subject), CorrelationID: orNil(h.CorrelationID), ContentType: orNil(h.ContentType),
		To: orNil(h.To), ReplyTo: orNil(h.ReplyTo), ReplyToSessionID: orNil(h.ReplyToSessionID),
	}
}

func orNil[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
