package eventhub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"

	"github.com/jobmill/jobmill/modules/broker"
)

// hub is the event hub, for one consumer group.
type hub interface {
	partitions(ctx context.Context) ([]string, error)
	// open takes a partition from any other reader of the group, at the latest on the first receive.
	open(ctx context.Context, partition string, after position) (reader, error)
}

// reader is a connection to one partition. It is closed when the context of open ends.
type reader interface {
	// receive waits for the next event. Its error wraps [ErrPartitionLost] if another reader took over.
	receive(ctx context.Context) (*Event, error)
	// bounds returns the sequence numbers of the first and the last event that the partition holds.
	bounds(ctx context.Context) (first, last int64, err error)
}

type sdkHub struct {
	cfg    *Config
	source string
}

// newClient sends nothing; the SDK connects at the first call.
func (h sdkHub) newClient(endpoint broker.Endpoint) (*azeventhubs.ConsumerClient, error) {
	// The consumer does the retrying, so that failures are logged and new keys are read.
	options := &azeventhubs.ConsumerClientOptions{TLSConfig: endpoint.TLS, RetryOptions: azeventhubs.RetryOptions{MaxRetries: -1}}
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
		closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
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

func (h sdkHub) open(ctx context.Context, partition string, after position) (reader, error) {
	client, err := h.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Owner level 0 is that of the .NET and Go processors: the latest reader displaces the one before.
	options := &azeventhubs.PartitionClientOptions{OwnerLevel: new(int64(0)), Prefetch: int32(h.cfg.Prefetch)}
	switch {
	case after.offset != "":
		options.StartPosition.Offset = &after.offset
	case after.hasSequence:
		options.StartPosition.SequenceNumber = &after.sequence
	default:
		options.StartPosition.Earliest = new(true)
	}
	events, err := client.NewPartitionClient(partition, options)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = events.Close(ctx) }) // Ends the renewal of its token.
	return &sdkReader{client, events, h.source, partition}, nil
}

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
		return nil, err
	}
	e := events[0]
	return &Event{
		Source: r.source, Partition: r.partition, SequenceNumber: e.SequenceNumber, Offset: e.Offset,
		EnqueuedAt: *cmp.Or(e.EnqueuedTime, &time.Time{}), PartitionKey: *cmp.Or(e.PartitionKey, new("")),
		Properties: e.Properties, Body: broker.Body(e.RawAMQPMessage.Body.Data, e.RawAMQPMessage.Body.Value),
	}, nil
}

func (r *sdkReader) bounds(ctx context.Context) (first, last int64, err error) {
	p, err := r.client.GetPartitionProperties(ctx, r.partition, nil)
	if p.IsEmpty {
		return p.LastEnqueuedSequenceNumber + 1, p.LastEnqueuedSequenceNumber, err
	}
	return p.BeginningSequenceNumber, p.LastEnqueuedSequenceNumber, err
}
