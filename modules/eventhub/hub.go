package eventhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"regexp"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/jobmill/jobmill/modules/broker"
)

// hub is the event hub, for one consumer group.
type hub interface {
	partitions(ctx context.Context) ([]string, error)
	// open takes a partition from any other reader of the group, at the latest on the first receive.
	// If from names an event, the reader starts with that one, so that it can be recognised.
	open(ctx context.Context, partition string, from position) (reader, error)
}

// reader is a connection to one partition. It is closed when the context of open ends.
type reader interface {
	// receive waits for the next event. Its error wraps [ErrPartitionLost] if another reader took over,
	// and errStale if the hub refuses the position.
	receive(ctx context.Context) (*Event, error)
	// bounds returns the sequence numbers of the first and the last event that the partition holds.
	bounds(ctx context.Context) (first, last int64, err error)
	// createdAt returns when the hub was made.
	createdAt(ctx context.Context) (time.Time, error)
}

// This package does the retrying, so that failures are logged and new keys are read.
var noRetry = azeventhubs.RetryOptions{MaxRetries: -1}

// webSocketDialer returns nil for an endpoint that is reached over plain AMQP.
func webSocketDialer(endpoint broker.Endpoint) func(context.Context, azeventhubs.WebSocketConnParams) (net.Conn, error) {
	if !endpoint.WebSockets {
		return nil
	}
	return func(ctx context.Context, params azeventhubs.WebSocketConnParams) (net.Conn, error) {
		return endpoint.DialWebSocket(ctx, params.Host)
	}
}

type sdkHub struct {
	cfg    *Config
	source string
}

// newClient returns a client of the SDK, which does not connect until its first call.
func (h sdkHub) newClient(endpoint broker.Endpoint) (*azeventhubs.ConsumerClient, error) {
	options := &azeventhubs.ConsumerClientOptions{
		TLSConfig: endpoint.TLS, RetryOptions: noRetry, NewWebSocketConn: webSocketDialer(endpoint),
	}
	name := h.cfg.EventHubName
	switch {
	case endpoint.ConnectionString == "":
		return azeventhubs.NewConsumerClient(endpoint.Host, name, h.cfg.ConsumerGroup, endpoint.Credential, options)
	case endpoint.Entity != "":
		name = "" // The SDK refuses a name beside an EntityPath.
	}
	return azeventhubs.NewConsumerClientFromConnectionString(endpoint.ConnectionString, name, h.cfg.ConsumerGroup, options)
}

// connect returns a client that is closed when ctx ends, which also frees the SDK's calls that ignore their context.
func (h sdkHub) connect(ctx context.Context) (*azeventhubs.ConsumerClient, error) {
	endpoint, err := h.cfg.Current(ctx)
	if err != nil {
		return nil, err
	}
	client, err := h.newClient(endpoint)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		_ = client.Close(closing) // The broker clears up after a connection that ends badly.
	})
	return client, nil
}

func (h sdkHub) partitions(ctx context.Context) ([]string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	properties, err := client.GetEventHubProperties(ctx, nil)
	if err == nil && len(properties.PartitionIDs) == 0 {
		err = errors.New("the hub reports no partitions")
	}
	return properties.PartitionIDs, err
}

func (h sdkHub) open(ctx context.Context, partition string, from position) (reader, error) {
	client, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Owner level 0 is that of the .NET and Go processors: the latest reader displaces the one before.
	options := &azeventhubs.PartitionClientOptions{OwnerLevel: new(int64(0)), Prefetch: int32(h.cfg.Prefetch)}
	switch {
	case from.hasSequence: // It comes before the offset, whose form changes when a hub becomes geo-replicated.
		options.StartPosition = azeventhubs.StartPosition{SequenceNumber: &from.sequence, Inclusive: true}
	case from.offset != "":
		options.StartPosition = azeventhubs.StartPosition{Offset: &from.offset, Inclusive: true}
	case !from.startAt.IsZero():
		options.StartPosition = azeventhubs.StartPosition{EnqueuedTime: &from.startAt, Inclusive: true}
	default:
		options.StartPosition.Earliest = new(true)
	}
	events, err := client.NewPartitionClient(partition, options)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = events.Close(ctx) }) // This ends the renewal of its token.
	return &sdkReader{client, events, h.source, partition}, nil
}

// refusedPosition matches the hub's refusals of a start, which the SDK passes on only as text.
var refusedPosition = regexp.MustCompile(`georeplication:invalid-offset|supplied (offset|sequence number) .* is invalid`)

type sdkReader struct {
	client            *azeventhubs.ConsumerClient
	events            *azeventhubs.PartitionClient
	source, partition string
}

func (r *sdkReader) receive(ctx context.Context) (*Event, error) {
	// Asked for more than one, the SDK would wait for them all.
	events, err := r.events.ReceiveEvents(ctx, 1, nil)
	if err != nil {
		if failure, ok := errors.AsType[*azeventhubs.Error](err); ok && failure.Code == azeventhubs.ErrorCodeOwnershipLost {
			return nil, fmt.Errorf("%w: another consumer is reading it", ErrPartitionLost)
		}
		if refusedPosition.MatchString(err.Error()) {
			return nil, fmt.Errorf("%w: %w", errStale, err)
		}
		return nil, err
	}
	e := events[0]
	event := &Event{
		Source: r.source, Partition: r.partition, SequenceNumber: e.SequenceNumber, Offset: e.Offset,
		EnqueuedAt: *cmp.Or(e.EnqueuedTime, &time.Time{}), PartitionKey: *cmp.Or(e.PartitionKey, new("")),
		ID: *cmp.Or(e.MessageID, new("")), CorrelationID: broker.IDText(e.CorrelationID),
		ContentType: *cmp.Or(e.ContentType, new("")),
		Properties:  e.Properties, SystemProperties: e.SystemProperties,
	}
	body := e.RawAMQPMessage.Body
	event.Body, event.bodyErr = broker.Body(body.Data, body.Sequence, body.Value)
	// Some SDKs send a null body as an empty one.
	hasNoBody := body.Data == nil && body.Sequence == nil && body.Value == nil
	event.Tombstone = hasNoBody || event.bodyErr == nil && len(event.Body) == 0 && event.PartitionKey != ""
	return event, nil
}

func (r *sdkReader) createdAt(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	properties, err := r.client.GetEventHubProperties(ctx, nil)
	return properties.CreatedOn, err
}

func (r *sdkReader) bounds(ctx context.Context) (first, last int64, err error) {
	p, err := r.client.GetPartitionProperties(ctx, r.partition, nil)
	if p.IsEmpty {
		return p.LastEnqueuedSequenceNumber + 1, p.LastEnqueuedSequenceNumber, err
	}
	return p.BeginningSequenceNumber, p.LastEnqueuedSequenceNumber, err
}
