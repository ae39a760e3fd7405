package bridge

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	maxOutboxKey   = 128    // A session id and a partition key both have this limit.
	outboxAttempts = 10_000 // With a minute at most between them, they outlast an outage of five days.
)

var outboxName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,80}$`)

// Send hands one message to a broker, and returns once the broker has it. The SendKeyed method of a
// Service Bus or Event Hubs sender is one. Write your own to set other headers.
type Send[T any] func(ctx context.Context, item T, id, key string) error

// Outbox publishes messages if and when a transaction on the queue's database commits. Each message is a job.
// It is sent at least once, always with the same id, and only after the earlier messages of its key.
// An Outbox is safe for concurrent use.
type Outbox[T any] struct {
	queue *queue.Queue
	kind  queue.Kind[letter]
	send  Send[T]
}

// letter is the payload of a message's job.
type letter struct {
	Key  string          `json:"key,omitempty"`
	Item json.RawMessage `json:"item"`
}

// NewOutbox returns an outbox whose jobs have the kind, and the group of keys, "outbox-" and name.
// Nothing is sent until a worker that was given to [Outbox.Handle] runs.
func NewOutbox[T any](q *queue.Queue, name string, send Send[T]) (*Outbox[T], error) {
	if q == nil || send == nil {
		return nil, errors.New("bridge: an outbox needs a queue and a function that sends, such as a sender's SendKeyed")
	}
	if !outboxName.MatchString(name) {
		return nil, fmt.Errorf(`bridge: the outbox's name %.100q must be 1 to 80 ASCII letters, digits or any of "_-"`,
			name)
	}
	return &Outbox[T]{queue: q, kind: queue.Kind[letter]("outbox-" + name), send: send}, nil
}

// Publish stores a message inside tx, and returns the id that it will have, which is also that of its job.
// The key has up to 128 bytes. Messages with an empty key leave in any order.
func (o *Outbox[T]) Publish(
	ctx context.Context, tx *sql.Tx, key string, item T, options ...queue.Option,
) (queue.ID, error) {
	spec, err := o.Job(key, item, options...)
	if err == nil {
		_, err = o.queue.EnqueueTx(ctx, tx, spec)
	}
	if err != nil {
		return queue.ID{}, err
	}
	return spec.ID(), nil
}

// Job describes a message's job without storing it, for [queue.Queue.EnqueueIn] or for many messages in one call.
func (o *Outbox[T]) Job(key string, item T, options ...queue.Option) (queue.Spec, error) {
	if len(key) > maxOutboxKey {
		return queue.Spec{}, fmt.Errorf("bridge: the key has %d bytes, and brokers take %d; hash a longer one",
			len(key), maxOutboxKey)
	}
	stored, err := storeItem(item)
	if err != nil {
		return queue.Spec{}, fmt.Errorf("bridge: the message cannot be published: %w", err)
	}
	own := []queue.Option{queue.MaxAttempts(outboxAttempts)}
	if key != "" {
		own = append(own, queue.Ordered(o.kind.Name(), key))
	}
	return o.kind.Job(letter{Key: key, Item: stored}, append(own, options...)...), nil
}

// Handle makes w send the outbox's messages.
func (o *Outbox[T]) Handle(w *queue.Worker) {
	o.kind.Handle(w, o.deliver, queue.Backoff(work.Backoff{Max: time.Minute}))
}

func (o *Outbox[T]) deliver(ctx context.Context, l letter) error {
	item, err := loadItem[T](l.Item)
	if err != nil {
		return work.Permanent(err)
	}
	job, _ := queue.Current(ctx)
	return o.send(ctx, item, job.ID.String(), l.Key)
}

// storeItem refuses an item that could never be sent, since it would hold up its key after the commit.
func storeItem[T any](item T) (json.RawMessage, error) {
	if _, err := broker.Encode(item); err != nil {
		return nil, err
	}
	stored, err := json.Marshal(item)
	if err == nil {
		_, err = loadItem[T](stored)
	}
	return stored, err
}

func loadItem[T any](stored json.RawMessage) (item T, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.UseNumber() // A large integer in a field of type any keeps its digits.
	if err := decoder.Decode(&item); err != nil {
		return item, fmt.Errorf("its JSON does not decode into %T: %w", item, err)
	}
	return item, nil
}
