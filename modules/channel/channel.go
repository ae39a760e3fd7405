// Package channel is a typed queue in memory, with timeouts, retries and a drain at shutdown.
// Its items die with the process; use the durable queue for those that must not.
package channel

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/jobmill/jobmill/modules/work"
)

const maxWorkers = 100_000

// OnError receives an item that will not run again. err is its last failure, and wraps
// [work.ErrShutdown] if shutdown left it undone. Calls may be concurrent, and shutdown does not end
// their context, so they should be quick.
type OnError[T any] func(ctx context.Context, item T, err error)

// Config tunes a [Channel]. The zero value is ready to use.
type Config[T any] struct {
	Name      string        // Labels logs, spans and metrics. Empty means the name of T.
	Capacity  int           // How many new items may wait before Write does. Zero means no limit.
	Workers   int           // Items handled at once. Zero means 1.
	Policy    work.Policy   // By default a timeout of 32 min, and 4 attempts 30 s apart.
	Grace     time.Duration // How long the drain may take at shutdown. Zero means 20 s.
	NoDrain   bool          // At shutdown, finish only the items that are running.
	OnError   OnError[T]    // Nil leaves only the log.
	Telemetry work.Telemetry
}

// Channel hands the items of its [Writer] to a handler, in the order written.
type Channel[T any] struct {
	*Writer[T]
	cfg    Config[T]
	runner *work.Runner[T]
	log    *slog.Logger
}

// New checks cfg and returns a Channel. It takes writes at once, and handles them during [Channel.Run].
func New[T any](handler work.Handler[T], cfg Config[T]) (*Channel[T], error) {
	return newChannel(newWriter[T](cfg.Capacity), handler, cfg)
}

// These are the defaults of [Config].
const (
	defaultGrace    = 20 * time.Second
	defaultTimeout  = 32 * time.Minute
	defaultAttempts = 4
	defaultBackoff  = 30 * time.Second
)

func newChannel[T any](writer *Writer[T], handler work.Handler[T], cfg Config[T]) (*Channel[T], error) {
	switch {
	case cfg.Capacity < 0:
		return nil, fmt.Errorf("channel: Capacity is %d; set it above 0, or omit it for no limit", cfg.Capacity)
	case cfg.Workers < 0 || cfg.Workers > maxWorkers:
		return nil, fmt.Errorf("channel: Workers is %d; set it from 1 to %d, or omit it for 1", cfg.Workers, maxWorkers)
	case cfg.Grace < 0:
		return nil, fmt.Errorf("channel: Grace is %v; set it above 0, or omit it for 20s", cfg.Grace)
	}
	cfg.Name = cmp.Or(cfg.Name, reflect.TypeFor[T]().String())
	cfg.Workers, cfg.Grace = cmp.Or(cfg.Workers, 1), cmp.Or(cfg.Grace, defaultGrace)
	runner, err := work.NewRunner(handler, work.Config{
		Trigger: "channel", Name: cfg.Name, Telemetry: cfg.Telemetry,
		Policy: cfg.Policy.Or(work.Policy{
			Timeout: defaultTimeout, MaxAttempts: defaultAttempts, Backoff: work.Constant(defaultBackoff),
		}),
	})
	if err != nil {
		return nil, fmt.Errorf("channel: %w", err)
	}
	return &Channel[T]{writer, cfg, runner, cfg.Telemetry.Log().With("trigger", "channel", "handler", cfg.Name)}, nil
}

func (c *Channel[T]) observeDepth() (metric.Registration, error) {
	meter := cmp.Or[metric.MeterProvider](c.cfg.Telemetry.Metrics, noop.NewMeterProvider()).Meter(work.Scope)
	depth, err := meter.Int64ObservableGauge("jobmill.channel.depth",
		metric.WithDescription("Items that wait for a worker or a retry."))
	if err != nil {
		return nil, err
	}
	return meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		o.ObserveInt64(depth, int64(c.Len()), metric.WithAttributes(attribute.String("jobmill.handler", c.cfg.Name)))
		return nil
	}, depth)
}
