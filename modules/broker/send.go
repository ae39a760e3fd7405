package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

var (
	// ErrTooLarge is in the error of a message that is over the broker's limit.
	ErrTooLarge = errors.New("the message is over the broker's limit; store its data elsewhere, and send where")
	// ErrClosed is in the error of a send after, or during, its sender's Close.
	ErrClosed = errors.New("the sender is closed")
	// ErrOff is the error of an optional sender whose settings give no connection.
	ErrOff = errors.New("the sender is off; set ConnectionString or Namespace in its section")
)

// Sending is what the senders of both brokers are told, beside their entity.
type Sending struct {
	Connection
	// Timeout bounds a send, with its retries. Zero means 1 min.
	Timeout time.Duration
	// Properties go on every message. A message's own win.
	Properties map[string]any
	// Optional lets a provider give a nil sender, whose sends fail with [ErrOff], when the settings have no connection.
	Optional  bool `settings:"-"`
	Telemetry work.Telemetry
}

// Wire is one connection of a sender, for messages of the SDK's type M.
type Wire[M any] interface {
	// Send sends as many of the leading messages as fit in a batch, and returns how many it tried.
	// They all have the same key. An error is [work.Permanent] if it is the fault of one message alone.
	Send(ctx context.Context, messages []M) (tried int, err error)
	Close(ctx context.Context)
}

// Dispatcher is the part of a sender that batches, retries and reconnects. It is safe for concurrent use.
type Dispatcher[M any] struct {
	cfg    Sending
	entity string
	open   func(Endpoint) (Wire[M], error)

	life    context.Context // Ends at Close.
	end     context.CancelFunc
	running sync.WaitGroup

	mu    sync.Mutex
	lanes map[string][]*parcel[M] // What waits, for each key that has a goroutine at work.
	wire  *sharedWire[M]          // Nil until it is needed, and after a failure.
}

// parcel is a message, and the caller who waits for it.
type parcel[M any] struct {
	message M
	ctx     context.Context
	done    chan error
	lastErr error // Why it is not sent yet. Guarded by mu.
}

// NewDispatcher checks cfg, and returns a Dispatcher to the named entity. open must not connect before its first Send.
func NewDispatcher[M any](cfg Sending, entity string, open func(Endpoint) (Wire[M], error)) (*Dispatcher[M], error) {
	if cfg.Timeout < 0 {
		return nil, fmt.Errorf("field Timeout is %v; set it above 0, or omit it for 1m", cfg.Timeout)
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, time.Minute)
	endpoint, err := cfg.Endpoint()
	if err != nil {
		return nil, err
	}
	if _, err := open(endpoint); err != nil {
		return nil, err
	}
	if err := checkProperties(cfg.Properties); err != nil {
		return nil, err
	}
	d := &Dispatcher[M]{cfg: cfg, entity: entity, open: open, lanes: map[string][]*parcel[M]{}}
	d.life, d.end = context.WithCancel(context.Background())
	return d, nil
}

// Send returns once the broker has the message that build makes. build gets the given properties, together with
// the sender's and the trace's. Messages with the same key share batches, and leave in the order of their calls.
func (d *Dispatcher[M]) Send(
	ctx context.Context, key string, properties map[string]any, build func(map[string]any) M,
) error {
	if err := checkProperties(properties); err != nil {
		return work.Permanent(err)
	}
	return traceSend(ctx, d.cfg.Telemetry, d.entity, func(ctx context.Context) error {
		all := map[string]any{}
		maps.Copy(all, d.cfg.Properties)
		maps.Copy(all, properties)
		addTrace(ctx, all)
		if err := d.await(ctx, key, build(all)); err != nil {
			return fmt.Errorf("send to %s: %w", d.entity, err)
		}
		return nil
	})
}

func (d *Dispatcher[M]) await(ctx context.Context, key string, message M) error {
	ctx, cancel := context.WithTimeout(ctx, d.cfg.Timeout)
	defer cancel()
	p := &parcel[M]{message: message, ctx: ctx, done: make(chan error, 1)}
	if !d.add(key, p) {
		return ErrClosed
	}
	var cause error
	select {
	case err := <-p.done:
		return err
	case <-ctx.Done():
		cause = context.Cause(ctx)
	case <-d.life.Done():
		cause = ErrClosed
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if p.lastErr != nil {
		return fmt.Errorf("%w, so the message may or may not arrive; the last try ended with: %w", cause, p.lastErr)
	}
	return fmt.Errorf("%w, so the message may or may not arrive", cause)
}

// add puts p in its lane, and reports whether d is still open.
func (d *Dispatcher[M]) add(key string, p *parcel[M]) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.life.Err() != nil {
		return false
	}
	waiting, atWork := d.lanes[key]
	d.lanes[key] = append(waiting, p)
	if !atWork {
		d.running.Go(func() { d.drain(key) })
	}
	return true
}

// Close fails the sends that still wait, and closes the connection. It returns early if ctx ends.
func (d *Dispatcher[M]) Close(ctx context.Context) error {
	d.mu.Lock()
	d.end()
	wire := d.wire
	d.mu.Unlock()
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		d.drop(wire)
		d.running.Wait()
	}()
	select {
	case <-closed:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("close the sender to %s: %w", d.entity, context.Cause(ctx))
	}
}

// checkProperties refuses a value that would make the broker refuse a whole batch.
func checkProperties(properties map[string]any) error {
	for name, value := range properties {
		switch value.(type) {
		case nil, string, bool, time.Time, float32, float64, int, int8, int16, int32, int64, uint, uint8,
			uint16, uint32, uint64:
		default:
			return fmt.Errorf("the property %q is a %T; use a string, a number, a bool or a time", name, value)
		}
	}
	return nil
}
