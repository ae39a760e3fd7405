//go:build integration

package brokers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/eventhub"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/servicebus"
	"github.com/jobmill/jobmill/modules/work"
)

// Each benchmark drains a backlog of b.N items and decodes them, so give it a count: -benchtime=20000x.

func reportRate(b *testing.B) { b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "items/s") }

// countdown returns a context that ends once done has been told of b.N items.
func countdown(b *testing.B) (_ context.Context, done func(items int)) {
	ctx, cancel := context.WithCancel(b.Context())
	b.Cleanup(cancel)
	var handled atomic.Int64
	return ctx, func(items int) {
		if handled.Add(int64(items)) >= int64(b.N) {
			cancel()
		}
	}
}

func BenchmarkServiceBus(b *testing.B) {
	for _, concurrency := range []int{1, 64} {
		b.Run(fmt.Sprint("bare/", concurrency), func(b *testing.B) {
			bus := newBus(b)
			bus.send(orders(b.N)...)
			receiver, err := bus.client.NewReceiverForQueue(bus.cfg.QueueName, nil)
			require.NoError(b, err)
			b.ResetTimer()
			for left := b.N; left > 0; {
				messages, err := receiver.ReceiveMessages(b.Context(), min(left, concurrency), nil)
				require.NoError(b, err)
				var handlers sync.WaitGroup
				for _, m := range messages {
					handlers.Go(func() {
						assert.NoError(b, json.Unmarshal(m.Body, new(order)))
						assert.NoError(b, receiver.CompleteMessage(b.Context(), m, nil))
					})
				}
				handlers.Wait()
				left -= len(messages)
			}
			reportRate(b)
		})
		b.Run(fmt.Sprint("jobmill/", concurrency), func(b *testing.B) {
			bus := newBus(b)
			bus.send(orders(b.N)...)
			ctx, done := countdown(b)
			bus.cfg.Concurrency = concurrency
			consumer, err := servicebus.New(func(context.Context, order) error { done(1); return nil }, bus.cfg)
			require.NoError(b, err)
			b.ResetTimer()
			require.NoError(b, consumer.Run(ctx))
			reportRate(b)
		})
	}
}

func BenchmarkEventHub(b *testing.B) {
	backlog := func(b *testing.B) *hub {
		h := newHub(b)
		h.cfg.BalanceInterval, h.cfg.OwnershipExpiry, h.cfg.CheckpointInterval = 0, 0, 0
		h.send(0, bodies(0, b.N)...)
		return h
	}
	b.Run("bare", func(b *testing.B) {
		h := backlog(b)
		client, err := azeventhubs.NewConsumerClientFromConnectionString(h.ConnectionString, h.cfg.EventHubName,
			azeventhubs.DefaultConsumerGroup, nil)
		require.NoError(b, err)
		defer client.Close(b.Context())
		b.ResetTimer()
		partition, err := client.NewPartitionClient("0", &azeventhubs.PartitionClientOptions{
			StartPosition: azeventhubs.StartPosition{Earliest: new(true)},
		})
		require.NoError(b, err)
		for left := b.N; left > 0; {
			events, err := partition.ReceiveEvents(b.Context(), min(left, 300), nil)
			require.NoError(b, err)
			for _, event := range events {
				if err := json.Unmarshal(event.Body, new(order)); err != nil {
					b.Fatal(err)
				}
			}
			left -= len(events)
		}
		reportRate(b)
	})
	b.Run("single", func(b *testing.B) {
		ctx, done := countdown(b)
		consumer, err := eventhub.New(func(context.Context, order) error { done(1); return nil }, backlog(b).cfg)
		require.NoError(b, err)
		b.ResetTimer()
		require.NoError(b, consumer.Run(ctx))
		reportRate(b)
	})
	batches := func(b *testing.B, handler work.Handler[[]order]) {
		ctx, done := countdown(b)
		consumer, err := eventhub.NewBatch(func(ctx context.Context, orders []order) error {
			defer done(len(orders))
			return handler(ctx, orders)
		}, backlog(b).cfg)
		require.NoError(b, err)
		b.ResetTimer()
		require.NoError(b, consumer.Run(ctx))
		reportRate(b)
	}
	b.Run("batch", func(b *testing.B) { batches(b, func(context.Context, []order) error { return nil }) })
	b.Run("into-queue", func(b *testing.B) { batches(b, bridge.NewBatch(openQueue(b), ship)) })
	b.Run("queue-alone", func(b *testing.B) { // The same unique jobs, with no broker.
		q, item := openQueue(b), order{}
		require.NoError(b, json.Unmarshal(body(0), &item))
		b.ResetTimer()
		for sent := 0; sent < b.N; {
			specs := make([]queue.Spec, min(b.N-sent, 1000))
			for i := range specs {
				specs[i] = ship.Job(item, queue.Unique(fmt.Sprint("127.0.0.1/hub1/0 at 1798859045500 ", sent+i)),
					queue.OnDuplicate(queue.IgnoreDuplicate))
			}
			_, err := q.Enqueue(b.Context(), specs...)
			require.NoError(b, err)
			sent += len(specs)
		}
		reportRate(b)
	})
}

// BenchmarkSend sends b.N items, from one caller and from many. The bare loop makes one call of the SDK for each.
func BenchmarkSend(b *testing.B) {
	type send = func(context.Context, order) error
	encoding := func(sendBody func(context.Context, []byte) error) send {
		return func(ctx context.Context, item order) error {
			body, err := json.Marshal(item)
			return errors.Join(err, sendBody(ctx, body))
		}
	}
	senders := map[string]func(*testing.B) send{
		"servicebus/jobmill": func(b *testing.B) send { return busSender[order](b, newBus(b).senderConfig()).Send },
		"eventhub/jobmill":   func(b *testing.B) send { return hubSender[order](b, newHub(b)).Send },
		"servicebus/bare": func(b *testing.B) send {
			bus := newBus(b)
			sender, err := bus.client.NewSender(bus.cfg.QueueName, nil)
			require.NoError(b, err)
			return encoding(func(ctx context.Context, body []byte) error {
				return sender.SendMessage(ctx, &azservicebus.Message{Body: body}, nil)
			})
		},
		"eventhub/bare": func(b *testing.B) send {
			producer := newHub(b).producer
			return encoding(func(ctx context.Context, body []byte) error {
				batch, err := producer.NewEventDataBatch(ctx, nil)
				if err != nil {
					return err
				}
				err = batch.AddEventData(&azeventhubs.EventData{Body: body}, nil)
				return errors.Join(err, producer.SendEventDataBatch(ctx, batch, nil))
			})
		},
	}
	for name, newSender := range senders {
		for _, callers := range []int{1, 64} {
			b.Run(fmt.Sprint(name, "/", callers), func(b *testing.B) { sendFrom(b, callers, newSender(b)) })
		}
	}
}

func sendFrom(b *testing.B, callers int, send func(context.Context, order) error) {
	var item order
	require.NoError(b, json.Unmarshal(body(0), &item))
	require.NoError(b, send(b.Context(), item)) // The first send connects.
	b.ResetTimer()
	var sent atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for sent.Add(1) <= int64(b.N) {
				assert.NoError(b, send(b.Context(), item))
			}
		})
	}
	group.Wait()
	reportRate(b)
}
