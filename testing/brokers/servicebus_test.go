//go:build integration

package brokers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/servicebus"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

// bus is a queue of a test's own, and the config of a consumer for it.
type bus struct {
	*testenv.Broker
	t      testing.TB
	client *azservicebus.Client
	cfg    servicebus.Config
	log    *transcript
}

func newBus(t testing.TB) *bus {
	b := &bus{Broker: env.ServiceBus(t), t: t}
	b.cfg.ConnectionString, b.cfg.QueueName = b.ConnectionString, b.Queue(t)
	b.cfg.Telemetry, b.log = logged(t)
	var err error
	b.client, err = azservicebus.NewClientFromConnectionString(b.ConnectionString, nil)
	require.NoError(t, err)
	t.Cleanup(func() { b.client.Close(context.WithoutCancel(t.Context())) })
	return b
}

func (b *bus) send(messages ...*azservicebus.Message) {
	sender, err := b.client.NewSender(b.cfg.QueueName+b.cfg.TopicPath, nil)
	require.NoError(b.t, err)
	for len(messages) > 0 {
		batch, err := sender.NewMessageBatch(b.t.Context(), nil)
		require.NoError(b.t, err)
		for len(messages) > 0 && batch.NumMessages() < 100 {
			require.NoError(b.t, batch.AddMessage(messages[0], nil))
			messages = messages[1:]
		}
		require.NoError(b.t, sender.SendMessageBatch(b.t.Context(), batch, nil))
	}
}

func orders(count int) (messages []*azservicebus.Message) {
	for id := range count {
		messages = append(messages, &azservicebus.Message{MessageID: new(fmt.Sprint(id)), Body: body(id)})
	}
	return messages
}

func (b *bus) consume(handler work.Handler[order]) (stop func()) {
	consumer, err := servicebus.New(handler, b.cfg)
	require.NoError(b.t, err)
	return background(b.t, consumer)
}

// take removes and returns what the queue, or its subqueue, offers within wait.
func (b *bus) take(subQueue azservicebus.SubQueue, count int, wait time.Duration) (all []*azservicebus.ReceivedMessage) {
	receiver, err := b.client.NewReceiverForQueue(b.cfg.QueueName, &azservicebus.ReceiverOptions{SubQueue: subQueue})
	require.NoError(b.t, err)
	defer receiver.Close(b.t.Context())
	ctx, cancel := context.WithTimeout(b.t.Context(), wait)
	defer cancel()
	for len(all) < count && ctx.Err() == nil {
		messages, err := receiver.ReceiveMessages(ctx, count-len(all), nil)
		if ctx.Err() == nil {
			require.NoError(b.t, err)
		}
		for _, m := range messages {
			require.NoError(b.t, receiver.CompleteMessage(b.t.Context(), m, nil))
		}
		all = append(all, messages...)
	}
	return all
}

// requireEmpty waits out a lock, after which a message that was not settled would be back.
func (b *bus) requireEmpty() { require.Empty(b.t, b.take(0, 1, b.LockDuration+500*time.Millisecond)) }

func TestServiceBusOutcomes(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.send(append(orders(2),
		&azservicebus.Message{Body: []byte("<order/>")},
		&azservicebus.Message{
			Body:                  []byte("\ufeff" + `{"id":3,"placed":"2027-01-02T03:04:05.0000000"}`),
			ApplicationProperties: map[string]any{"tenant": "north"},
		},
	)...)
	b.cfg.Policy.Backoff = work.Constant(b.LockDuration + time.Second)
	done := make(chan string, 10)
	stop := b.consume(func(ctx context.Context, o order) error {
		switch {
		case o.ID == 0 && work.Attempt(ctx) == 1:
			return errors.New("not yet")
		case o.ID == 1:
			return work.Permanent(errors.New("no such product"))
		}
		m := servicebus.MessageFrom(ctx)
		done <- fmt.Sprint(o.ID, m.DeliveryCount, o.Placed.Year(), m.Properties)
		return nil
	})
	assert.Equal(t, []string{"3 1 2027 map[tenant:north]", "0 2 1 map[]"}, []string{next(t, done), next(t, done)})
	stop()
	dead := b.take(azservicebus.SubQueueDeadLetter, 2, time.Minute)
	require.Len(t, dead, 2)
	assert.Equal(t, []string{"PermanentError", "no such product", "UndecodableBody"},
		[]string{*dead[0].DeadLetterReason, *dead[0].DeadLetterErrorDescription, *dead[1].DeadLetterReason})
	assert.NotContains(t, b.log.String(), "lock was lost")
	b.requireEmpty()
}

func TestServiceBusSubscriptionHandlesEachMessageOnce(t *testing.T) {
	t.Parallel()
	b, handled := newBus(t), &transcript{}
	b.cfg.QueueName, b.cfg.TopicPath, b.cfg.SubscriptionName, b.cfg.Concurrency = "", b.Topic(t), testenv.Subscription, 16
	b.send(orders(500)...)
	b.consume(func(ctx context.Context, o order) error {
		assert.Equal(t, 1, work.Attempt(ctx))
		_, err := fmt.Fprintln(handled, o.ID)
		return err
	})
	eventually(t, "all are handled", func() bool { return len(handled.distinct("")) == 500 })
}

func TestS11ALongHandlerKeepsItsLock(t *testing.T) {
	t.Parallel()
	b, ends := newBus(t), make(chan error, 10)
	b.send(&azservicebus.Message{Body: body(0), ApplicationProperties: map[string]any{"shortLock": true}})
	b.cfg.Concurrency = 2
	stop := b.consume(func(ctx context.Context, _ order) error {
		assert.Equal(t, 1, work.Attempt(ctx))
		ends <- work.Sleep(ctx, 12*time.Second)
		return nil
	})
	require.NoError(t, next(t, ends))
	stop()
	assert.Empty(t, ends)
	b.requireEmpty()
}

func TestS11ARefusedRenewalCancelsTheHandler(t *testing.T) {
	t.Parallel()
	b, ends := newBus(t), make(chan error, 10)
	b.NeedPeer(t, "refuse a renewal")
	b.send(&azservicebus.Message{
		Body: body(0), ApplicationProperties: map[string]any{"shortLock": true, "refuseRenewal": true},
	})
	b.consume(func(ctx context.Context, _ order) error {
		if work.Attempt(ctx) == 1 {
			ends <- work.Sleep(ctx, 12*time.Second)
			return ctx.Err()
		}
		ends <- nil
		return nil
	})
	require.ErrorIs(t, next(t, ends), servicebus.ErrLockLost)
	require.NoError(t, next(t, ends), "it is delivered again")
}

func TestServiceBusReconnects(t *testing.T) {
	t.Parallel()
	b, started, finish := newBus(t), make(chan int, 10), make(chan struct{})
	relay := startRelay(t, b.Broker)
	b.cfg.ConnectionString, b.cfg.Concurrency = relay.connectionString, 2
	messages := orders(2)
	b.send(messages[0])
	stop := b.consume(func(ctx context.Context, o order) error {
		started <- o.ID
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return ctx.Err()
	})
	require.Equal(t, 0, next(t, started))
	relay.cut()
	b.log.await(t, "cannot receive")
	b.send(messages[1])
	for next(t, started) != 1 {
		t.Log("the first message came again")
	}
	close(finish)
	stop()
	if b.SecureAddress != "" { // The peer keeps a lock when its connection goes; the service need not.
		assert.NotContains(t, b.log.String(), "not settled")
		b.requireEmpty()
	}
}

func TestALoneHandlerKeepsItsLockThroughADroppedConnection(t *testing.T) {
	t.Parallel()
	b, ends := newPeerBus(t), make(chan error, 10)
	relay := startRelay(t, b.Broker)
	b.cfg.ConnectionString = relay.connectionString
	b.send(orders(1)...)
	stop := b.consume(func(ctx context.Context, _ order) error {
		relay.cut()
		ends <- work.Sleep(ctx, b.LockDuration+time.Second)
		return nil
	})
	require.NoError(t, next(t, ends))
	stop()
	b.requireEmpty()
}

func TestBodiesOfDotNetAndOfOtherAMQPClients(t *testing.T) {
	t.Parallel()
	b, got := newBus(t), make(chan string, 10)
	b.send(&azservicebus.Message{Body: []byte(envelopeStart + "\x99\x08" + `{"Id":1}`)})
	sender, err := b.client.NewSender(b.cfg.QueueName, nil)
	require.NoError(t, err)
	for _, content := range []azservicebus.AMQPAnnotatedMessageBody{
		{Value: map[string]any{"ID": 2}}, {Sequence: [][]any{{"a", 3}}},
	} {
		require.NoError(t, sender.SendAMQPAnnotatedMessage(t.Context(),
			&azservicebus.AMQPAnnotatedMessage{Body: content}, nil))
	}
	consumer, err := servicebus.New(func(_ context.Context, item json.RawMessage) error {
		got <- string(item)
		return nil
	}, b.cfg)
	require.NoError(t, err)
	background(t, consumer)
	assert.Equal(t, []string{`{"Id":1}`, `{"ID":2}`, `["a",3]`}, []string{next(t, got), next(t, got), next(t, got)})
}

const envelopeStart = "@\x06string\x083http://schemas.microsoft.com/2003/10/Serialization/"

func TestServiceBusShutdownReleasesWhatHasNotStarted(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.send(orders(5)...)
	b.cfg.Prefetch = 10
	ctx, shutDown := context.WithCancel(t.Context())
	defer shutDown()
	consumer, err := servicebus.New(func(ctx context.Context, _ order) error {
		defer shutDown()
		return work.Sleep(ctx, 300*time.Millisecond)
	}, b.cfg)
	require.NoError(t, err)
	require.NoError(t, consumer.Run(ctx))
	var left []string
	for _, m := range b.take(0, 5, b.LockDuration/2) {
		left = append(left, m.MessageID)
	}
	assert.ElementsMatch(t, []string{"1", "2", "3", "4"}, left)
	b.requireEmpty()
}

func TestServiceBusReportsAMissingQueue(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	b.cfg.QueueName = "missing"
	b.consume(func(context.Context, order) error { return nil })
	b.log.await(t, "failures=2")
	assert.Contains(t, b.log.String(), "could not be found")
}
