// Package servicebus runs a handler for each message of an Azure Service Bus queue or subscription,
// and sends messages with a [Sender].
//
// Delivery is at least once. Success completes a message, an error abandons it after a backoff,
// and [work.Permanent] or a body that cannot be decoded sends it to the dead-letter queue.
package servicebus

import (
	"context"
	"fmt"
	"strings"
	"sync"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

// Consumer receives from one queue or subscription.
type Consumer struct {
	cfg       Config
	source    string
	runner    *work.Runner[*Message]
	telemetry work.Telemetry
	monitor   *broker.Monitor
	connect   func(context.Context) (link, error)
}

// New checks cfg and returns an idle Consumer. Nothing is sent until [Consumer.Run].
// The handler gets each body as [broker.Decode] reads it, and the rest from [MessageFrom].
func New[T any](handler work.Handler[T], cfg Config) (_ *Consumer, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("servicebus: %w", err)
		}
	}()
	endpoint, err := cfg.Endpoint()
	if err != nil {
		return nil, err
	}
	if err := cfg.complete(endpoint); err != nil {
		return nil, err
	}
	if _, err := newSDKLink(endpoint, &cfg); err != nil {
		return nil, err
	}
	c := &Consumer{cfg: cfg, source: strings.ToLower(endpoint.Hostname() + "/" + cfg.path()), telemetry: cfg.Telemetry}
	c.telemetry.Logger = cfg.Telemetry.Log().With("trigger", "servicebus", "handler", cfg.Name)
	c.monitor, err = broker.NewMonitor(cfg.Telemetry, "servicebus", cfg.Name)
	if err != nil {
		return nil, err
	}
	c.connect = c.openLink
	c.runner, err = work.NewRunner(decoding(handler), work.Config{
		Trigger: "servicebus", Name: cfg.Name, Policy: cfg.Policy, Telemetry: cfg.Telemetry, Describe: describe,
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Consumer) openLink(ctx context.Context) (link, error) {
	endpoint, err := c.cfg.Current(ctx)
	if err != nil {
		return nil, err
	}
	return newSDKLink(endpoint, &c.cfg)
}

func (c *Consumer) newOutage() *broker.Outage {
	return &broker.Outage{Telemetry: c.telemetry, Monitor: c.monitor, What: "receive from Service Bus"}
}

func decoding[T any](handler work.Handler[T]) work.Handler[*Message] {
	if handler == nil {
		return nil
	}
	return func(ctx context.Context, m *Message) error {
		if m.bodyErr != nil {
			return work.Permanent(undecodable{m.bodyErr})
		}
		var item T
		if err := broker.Decode(m.Body, &item); err != nil {
			return work.Permanent(undecodable{err})
		}
		return handler(ctx, item)
	}
}

// undecodable tells the message's own body from one that its handler failed to decode.
type undecodable struct{ error }

// run is the state of one call of Run. Its channels are semaphores.
type run struct {
	*Consumer
	running  context.Context // It ends when shutdown begins.
	handlers context.Context // It ends when the grace is over.
	settling context.Context // It ends a little after the grace.

	slots      chan struct{} // Running handlers.
	window     chan struct{} // Messages asked for, or held and in neither of the two below.
	waiting    chan struct{} // Messages that sit out a backoff or a snooze.
	completing chan struct{} // Messages that succeeded, until the broker confirms it.
	turn       chan struct{} // Closed when the latest message has had its turn for a slot.
}

// Run receives until ctx ends, and reconnects after any failure. Then it lets running handlers
// finish within the grace, releases the other messages, and returns nil.
func (c *Consumer) Run(ctx context.Context) error {
	stopObserving, err := c.monitor.Observe()
	if err != nil {
		return fmt.Errorf("servicebus: %w", err)
	}
	defer stopObserving()
	handlers, release := work.WithGrace(c.monitor.Attach(ctx), c.cfg.Grace)
	defer release()
	settling, release := broker.Linger(handlers)
	defer release()
	r := &run{
		Consumer: c, running: ctx, handlers: handlers, settling: settling,
		window: make(chan struct{}, c.cfg.Concurrency+c.cfg.Prefetch), slots: make(chan struct{}, c.cfg.Concurrency),
		waiting: make(chan struct{}, c.cfg.MaxWaiting), completing: make(chan struct{}, c.cfg.Concurrency),
		turn: make(chan struct{}),
	}
	close(r.turn)

	c.telemetry.Logger.InfoContext(ctx, "receiving", "source", c.source)
	if c.cfg.Sessions {
		r.readSessions()
		return nil
	}
	outage := c.newOutage()
	defer outage.Close()
	var links sync.WaitGroup
	for ctx.Err() == nil {
		l, err := c.connect(outage.Context(ctx))
		if err == nil {
			if outage.Ongoing() && l.probe(ctx) == nil { // Otherwise the receive says what is wrong.
				outage.Connected(ctx)
			}
			var held sync.WaitGroup
			err = r.receive(l, &held, outage)
			links.Go(func() { // The messages that a link brought are renewed and settled through it.
				held.Wait()
				l.close(settling)
			})
		}
		outage.Wait(ctx, err)
	}
	links.Wait()
	return nil
}

// receive asks for as many messages as there is room for, until the link fails or shutdown begins.
func (r *run) receive(l link, held *sync.WaitGroup, outage *broker.Outage) error {
	for acquire(r.running, r.window) {
		room := 1
		for tryAcquire(r.window) {
			room++
		}
		messages, err := l.receive(r.running, room)
		for range room - len(messages) {
			<-r.window
		}
		for _, m := range messages {
			d := &delivery{run: r, link: l, received: m, place: r.window, after: r.turn, started: make(chan struct{})}
			r.turn = d.started
			held.Go(d.process)
		}
		if err != nil {
			return err
		}
		outage.End(r.running)
	}
	return nil
}

func tryAcquire(semaphore chan<- struct{}) bool {
	select {
	case semaphore <- struct{}{}:
		return true
	default:
		return false
	}
}

// acquire takes a token, unless ctx has ended.
func acquire(ctx context.Context, semaphore chan struct{}) bool {
	select {
	case semaphore <- struct{}{}:
		if ctx.Err() == nil {
			return true
		}
		<-semaphore
	case <-ctx.Done():
	}
	return false
}
