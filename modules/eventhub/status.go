package eventhub

import (
	"cmp"
	"context"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/jobmill/jobmill/modules/work"
)

// PartitionStatus describes a partition that a consumer holds.
type PartitionStatus struct {
	ID    string
	Lag   int64 // Events not handled yet. The hub is asked for its latest at each BalanceInterval.
	Stuck bool  // An event has used up its attempts, and OnError has not skipped it.
}

// Partitions returns the partitions that c holds now, in order.
func (c *Consumer) Partitions() []PartitionStatus {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []PartitionStatus
	for id, p := range c.held {
		if p.ctx.Err() == nil {
			all = append(all, PartitionStatus{id, max(p.enqueued.Load()-p.next.Load(), 0), p.stuck.Load()})
		}
	}
	slices.SortFunc(all, func(a, b PartitionStatus) int { return cmp.Or(len(a.ID)-len(b.ID), cmp.Compare(a.ID, b.ID)) })
	return all
}

func (p *partition) watchLag(ctx context.Context, r reader) {
	for ctx.Err() == nil {
		if first, last, err := r.bounds(ctx); err != nil { // The reader reports a connection that fails.
			p.telemetry.Logger.DebugContext(ctx, "cannot read the lag", p.telemetry.ErrorAttr(err))
		} else {
			raise(&p.next, first)
			raise(&p.enqueued, last+1)
		}
		_ = work.Sleep(ctx, p.cfg.BalanceInterval) // If the sleep is cut short, the loop's condition sees why.
	}
}

func (c *Consumer) observe() (metric.Registration, error) {
	meter := cmp.Or[metric.MeterProvider](c.telemetry.Metrics, noop.NewMeterProvider()).Meter(work.Scope)
	lag, err := meter.Int64ObservableGauge("jobmill.eventhub.lag",
		metric.WithDescription("Events of a partition that are not handled yet."))
	if err != nil {
		return nil, err
	}
	stuck, err := meter.Int64ObservableGauge("jobmill.eventhub.stuck",
		metric.WithDescription("1 while a partition cannot get past an event."))
	if err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for _, status := range c.Partitions() {
			labels := metric.WithAttributes(attribute.String("jobmill.handler", c.cfg.Name),
				attribute.String("jobmill.consumer_group", c.cfg.ConsumerGroup),
				attribute.String("jobmill.partition", status.ID))
			var isStuck int64
			if status.Stuck {
				isStuck = 1
			}
			o.ObserveInt64(lag, status.Lag, labels)
			o.ObserveInt64(stuck, isStuck, labels)
		}
		return nil
	}, lag, stuck)
}
