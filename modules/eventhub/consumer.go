// Package eventhub runs a handler for the events of an Azure event hub, one at a time or in batches,
// and sends events with a [Sender].
//
// Instances share the partitions and keep checkpoints in a blob container, as .NET's processor does.
// Delivery is at least once and in order within a partition, and a checkpoint never passes an event
// that was neither handled nor skipped on purpose.
package eventhub

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// ErrPartitionLost is the cause of a handler's context that ended because its partition may now be another consumer's.
var ErrPartitionLost = errors.New("the partition was lost")

// Consumer is one instance of a consumer group.
type Consumer struct {
	cfg       Config
	perCall   int // The most events in one call of the handler.
	runner    *work.Runner[batch]
	telemetry work.Telemetry
	monitor   *broker.Monitor
	hub       hub
	store     store

	mu      sync.Mutex
	running bool
	held    map[string]*partition // The latest holding of each partition, which may have ended.
}

// New checks cfg and returns an idle Consumer that handles one event at a time in each partition.
// The handler gets each body as [broker.Decode] reads it, and the rest from [EventFrom].
func New[T any](handler work.Handler[T], cfg Config) (*Consumer, error) {
	var each work.Handler[[]T]
	if handler != nil {
		each = func(ctx context.Context, items []T) error { return handler(ctx, items[0]) }
	}
	c, err := NewBatch(each, cfg)
	if err == nil {
		c.perCall = 1
	}
	return c, err
}

// NewBatch is like [New] for a handler of batches, which finds their events with [EventsFrom].
// A batch that keeps failing is split until the event at fault stands alone.
func NewBatch[T any](handler work.Handler[[]T], cfg Config) (*Consumer, error) {
	c, err := newConsumer(decoding(handler, cfg), cfg)
	if err != nil {
		return nil, fmt.Errorf("eventhub: %w", err)
	}
	return c, nil
}

func newConsumer(handler work.Handler[batch], cfg Config) (*Consumer, error) {
	endpoint, err := cfg.Endpoint()
	if err != nil {
		return nil, err
	}
	if err := cfg.complete(endpoint); err != nil {
		return nil, err
	}
	source := endpoint.Hostname() + "/" + cfg.EventHubName
	events := sdkHub{&cfg, strings.ToLower(source)}
	if _, err := events.newClient(endpoint); err != nil {
		return nil, err
	}
	c := &Consumer{cfg: cfg, perCall: cfg.BatchSize, telemetry: cfg.Telemetry, held: map[string]*partition{}, hub: events}
	c.telemetry.Logger = cfg.Telemetry.Log().With("trigger", "eventhub", "handler", cfg.Name)
	c.store = &blobStore{container: cfg.checkpoints, prefix: source + "/" + cfg.ConsumerGroup + "/", log: c.log()}
	c.monitor, err = broker.NewMonitor(cfg.Telemetry, "eventhub", cfg.Name)
	if err != nil {
		return nil, err
	}
	c.runner, err = work.NewRunner(handler, work.Config{
		Trigger: "eventhub", Name: cfg.Name, Policy: cfg.Policy, Telemetry: cfg.Telemetry, Describe: describe,
	})
	return c, err
}

// Run takes its share of the partitions and handles their events until ctx ends. Then it lets running
// handlers finish within the grace, writes the checkpoints, releases the partitions and returns nil.
// It outlasts failures of the hub and of the container.
func (c *Consumer) Run(ctx context.Context) error {
	if c.setRunning(true) {
		return errors.New("eventhub: the consumer is already running; make one for each instance")
	}
	defer c.setRunning(false)
	gauges, err := c.observe()
	if err != nil {
		return fmt.Errorf("eventhub: create the metrics: %w", err)
	}
	defer func() { _ = gauges.Unregister() }() // If this fails, there is nothing more to do.
	stopObserving, err := c.monitor.Observe()
	if err != nil {
		return fmt.Errorf("eventhub: %w", err)
	}
	defer stopObserving()

	handlers, release := work.WithGrace(c.monitor.Attach(ctx), c.cfg.Grace)
	defer release()
	closing, release := broker.Linger(handlers)
	defer release()
	b := &balancer{Consumer: c, id: rand.Text(), running: ctx, handlers: handlers, closing: closing, startAt: c.cfg.StartAt}
	if c.cfg.StartAtLatest {
		b.startAt = time.Now()
	}
	c.telemetry.Logger.InfoContext(ctx, "receiving", "hub", c.cfg.EventHubName,
		"consumer_group", c.cfg.ConsumerGroup, "owner", b.id)
	b.run()
	return nil
}

func (c *Consumer) setRunning(running bool) (was bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	was, c.running = c.running, running
	return was
}

func (c *Consumer) newOutage(telemetry work.Telemetry, what string) *broker.Outage {
	return &broker.Outage{Telemetry: telemetry, Monitor: c.monitor, What: what}
}

func (c *Consumer) log() *slog.Logger { return c.telemetry.Logger }
