//go:build integration

package brokers

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/eventhub"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/servicebus"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work"
)

func (b *bus) senderConfig() servicebus.SenderConfig {
	sending := broker.Sending{Connection: b.cfg.Connection, Telemetry: b.cfg.Telemetry}
	return servicebus.SenderConfig{Sending: sending, QueueName: b.cfg.QueueName}
}

func busSender[T any](t testing.TB, cfg servicebus.SenderConfig) *servicebus.Sender[T] {
	sender, err := servicebus.NewSender[T](cfg)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, sender.Close(context.Background())) })
	return sender
}

func hubSender[T any](t testing.TB, h *hub) *eventhub.Sender[T] {
	sender, err := eventhub.NewSender[T](eventhub.SenderConfig{
		Sending: broker.Sending{Connection: h.cfg.Connection, Telemetry: h.cfg.Telemetry}, EventHubName: h.cfg.EventHubName,
	})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, sender.Close(context.Background())) })
	return sender
}

// atOnce calls send with each number below count, all at the same time.
func atOnce(t *testing.T, count int, send func(int) error) {
	var sends sync.WaitGroup
	for n := range count {
		sends.Go(func() { assert.NoError(t, send(n)) })
	}
	sends.Wait()
}

func TestAHeaderArrivesWithItsMessageAndNotBeforeItsTime(t *testing.T) {
	t.Parallel()
	b, got := newBus(t), make(chan servicebus.Message, 1)
	cfg := b.senderConfig()
	cfg.Properties = map[string]any{"tenant": "any", "app": "shop"}
	header := servicebus.Header{
		ID: "m1", PartitionKey: "p", At: time.Now().Add(time.Second).Truncate(time.Millisecond), TimeToLive: time.Hour,
		Subject: "placed", CorrelationID: "c1", To: "warehouse", ReplyTo: "replies", ReplyToSessionID: "s9",
		Properties: map[string]any{"tenant": "north"},
	}
	require.NoError(t, busSender[order](t, cfg).SendWith(t.Context(), order{ID: 7}, header))
	b.consume(func(ctx context.Context, o order) error {
		assert.Equal(t, 7, o.ID)
		got <- *servicebus.MessageFrom(ctx)
		return nil
	})
	m := next(t, got)
	assert.WithinRange(t, time.Now(), header.At.Add(-10*time.Millisecond), header.At.Add(time.Minute))
	assert.True(t, m.ScheduledAt.Equal(header.At))
	assert.Equal(t,
		[]any{"m1", "p", time.Hour, "placed", "c1", "warehouse", "replies", "s9", "application/json"},
		[]any{
			m.ID, m.PartitionKey, m.TimeToLive, m.Subject, m.CorrelationID, m.To, m.ReplyTo,
			m.ReplyToSessionID, m.ContentType,
		})
	assert.Equal(t, map[string]any{"tenant": "north", "app": "shop"}, m.Properties)
}

func TestConcurrentSendsShareBatchesWhereTheEntityAllowsIt(t *testing.T) {
	t.Parallel()
	for prefix, batches := range map[string]bool{"": true, "deduplicated-": false} {
		b := newPeerBus(t)
		b.cfg.QueueName = prefix + b.cfg.QueueName
		sender := busSender[order](t, b.senderConfig())
		atOnce(t, 100, func(n int) error { // Together they are over the limit of one batch.
			item := order{ID: n, Note: strings.Repeat("n", 20<<10)}
			return sender.SendWith(t.Context(), item, servicebus.Header{Properties: map[string]any{"batchSize": 0}})
		})
		ids, shared := map[string]bool{}, false
		for _, m := range b.take(0, 100, time.Minute) {
			ids[m.MessageID] = true
			shared = shared || fmt.Sprint(m.ApplicationProperties["batchSize"]) != "1"
		}
		assert.Len(t, ids, 100)
		assert.Equal(t, batches, shared)
	}
}

func TestABadMessageFailsAlone(t *testing.T) {
	t.Parallel()
	b, h := newBus(t), newHub(t)
	toBus, toHub := busSender[[]byte](t, b.senderConfig()), hubSender[[]byte](t, h)
	for _, send := range []func(context.Context, []byte) error{toBus.Send, toHub.Send} {
		atOnce(t, 10, func(n int) error {
			if n != 5 {
				return send(t.Context(), body(n))
			}
			err := send(t.Context(), make([]byte, 2<<20))
			assert.True(t, errors.Is(err, broker.ErrTooLarge) && work.IsPermanent(err), err)
			return nil
		})
	}
	assert.Len(t, b.take(0, 9, time.Minute), 9)
	assert.Len(t, h.drain(9), 9)
}

func TestASenderOutlastsADroppedConnectionAndNamesWhatItCannot(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	relay, cfg := startRelay(t, b.Broker), b.senderConfig()
	cfg.ConnectionString = relay.connectionString
	sender := busSender[order](t, cfg)
	for id := range 3 {
		require.NoError(t, sender.Send(t.Context(), order{ID: id}))
		relay.cut()
	}
	assert.Len(t, b.take(0, 3, time.Minute), 3)
	require.NoError(t, sender.Close(t.Context()))
	require.ErrorIs(t, sender.Send(t.Context(), order{}), broker.ErrClosed)

	cfg.QueueName = "missing"
	assert.ErrorContains(t, busSender[order](t, cfg).Send(t.Context(), order{}), "check the name")
}

func TestEventsOfAKeyShareAPartition(t *testing.T) {
	t.Parallel()
	h, routes := newHub(t), &transcript{}
	sender := hubSender[order](t, h)
	atOnce(t, 100, func(n int) error {
		return sender.SendWith(t.Context(), order{ID: n}, eventhub.Header{
			PartitionKey: fmt.Sprint(n % 5), CorrelationID: "c1",
		})
	})
	require.NoError(t, sender.SendWith(t.Context(), order{ID: 100}, eventhub.Header{Partition: "3", ID: "e1"}))
	h.consume(func(ctx context.Context, o order) error {
		e := eventhub.EventFrom(ctx)
		if o.ID == 100 {
			assert.Equal(t, "3 e1 application/json", e.Partition+" "+e.ID+" "+e.ContentType)
		} else {
			fmt.Fprintln(routes, "key", e.PartitionKey, e.Partition, e.CorrelationID)
		}
		fmt.Fprintln(routes, "order", o.ID)
		return nil
	})
	eventually(t, "all are handled", func() bool { return len(routes.distinct("order")) == 101 })
	assert.Len(t, routes.distinct("key"), 5)
}

func TestAJobSendsMailAsNuGetsServiceReadsIt(t *testing.T) {
	t.Parallel()
	b := newBus(t)
	variables := map[string]string{
		"Email__GalleryNoReplyAddress":        "Gallery <noreply@example.com>",
		"Email__ServiceBus__ConnectionString": b.ConnectionString, "Email__ServiceBus__TopicPath": b.cfg.QueueName,
	}
	newJob := func(mailer *servicebus.Mailer) loop.JobFunc {
		return func(ctx context.Context) error {
			return mailer.Send(ctx, servicebus.Mail{Subject: "Hei på deg", HTMLBody: "hi", To: []string{"ada@example.com"}})
		}
	}
	getenv := func(name string) string { return variables[name] }
	require.Zero(t, host.New(newJob, servicebus.ProvideMailer).Run(t.Context(), []string{"-Once"}, getenv, b.log, b.log))

	m := b.take(0, 1, time.Minute)[0]
	assert.Equal(t, "map[SchemaName:EmailMessageData SchemaVersion:1]", fmt.Sprint(m.ApplicationProperties))
	assert.Equal(t, 48*time.Hour, *m.TimeToLive)
	text, ok := bytes.CutPrefix(m.Body, []byte(envelopeStart+"\x9d"))
	require.True(t, ok)
	assert.EqualValues(t, len(text)-4, binary.LittleEndian.Uint32(text))
	assert.JSONEq(t, `{"Subject": "Hei på deg", "PlainTextBody": "", "HtmlBody": "hi", "Sender": "noreply@example.com",
		"To": ["ada@example.com"], "CC": [], "Bcc": [], "ReplyTo": [], "MessageTrackingId": "`+m.MessageID+`"}`,
		string(text[4:]))
}

func TestATraceGoesOnThroughBothBrokers(t *testing.T) {
	t.Parallel()
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	b, h, spans := newPeerBus(t), newPeerHub(t), tracetest.NewSpanRecorder()
	exporters := []telemetry.Exporter{{Spans: tracetest.NewNoopExporter()}}
	pipeline, err := telemetry.New(telemetry.Config{Console: io.Discard, Exporters: exporters})
	require.NoError(t, err)
	defer func() { assert.NoError(t, pipeline.Shutdown(t.Context())) }()
	traces := pipeline.Work().Traces.(*sdktrace.TracerProvider)
	traces.RegisterSpanProcessor(spans)
	b.cfg.Telemetry.Traces, h.cfg.Telemetry.Traces = traces, traces

	// As .NET sends it, marked as not sampled.
	incoming := map[string]any{"Diagnostic-Id": "00-" + traceID + "-b7ad6b7169203331-00"}
	b.send(&azservicebus.Message{Body: body(0), ApplicationProperties: incoming})
	b.consume(hubSender[order](t, h).Send)
	h.consume(func(ctx context.Context, _ order) error {
		properties := eventhub.EventFrom(ctx).Properties
		assert.Equal(t, properties["traceparent"], properties["Diagnostic-Id"])
		return nil
	})
	eventually(t, "three spans have ended", func() bool { return len(spans.Ended()) == 3 })
	parent := "b7ad6b7169203331"
	for _, span := range spans.Started() {
		assert.Equal(t, traceID+" "+parent,
			span.SpanContext().TraceID().String()+" "+span.Parent().SpanID().String(), span.Name())
		parent = span.SpanContext().SpanID().String()
	}

	h.newContainer()
	h.send(0, body(1))
	h.cfg.MinBatchSize, h.cfg.MaxWait = 2, time.Minute
	sender := hubSender[order](t, h)
	atOnce(t, 2, func(int) error { return sender.SendWith(t.Context(), order{}, eventhub.Header{Partition: "0"}) })
	consumer, err := eventhub.NewBatch(func(context.Context, []order) error { return nil }, h.cfg)
	require.NoError(t, err)
	background(t, consumer)
	eventually(t, "a batch links to its senders", func() bool {
		return slices.ContainsFunc(spans.Ended(), func(span sdktrace.ReadOnlySpan) bool { return len(span.Links()) > 0 })
	})
}
