package eventhub

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// partition is one unbroken holding of a partition.
type partition struct {
	*balancer
	id        string
	telemetry work.Telemetry
	ctx       context.Context // For handlers. It ends when the partition is lost or the grace is over.
	cancel    context.CancelCauseFunc
	taking    context.Context // Also ends when shutdown begins.
	lease     *time.Timer     // Cancels ctx unless the balancer renews it.
	done      chan struct{}

	handled  atomic.Pointer[Event] // The latest event that was handled or skipped.
	next     atomic.Int64          // The sequence number to be handled next; 0 while unknown.
	enqueued atomic.Int64          // One more than the latest sequence number known.
	stuck    atomic.Bool
}

func (b *balancer) newPartition(id string, expiry time.Time) *partition {
	p := &partition{balancer: b, id: id, telemetry: b.telemetry, done: make(chan struct{})}
	p.telemetry.Logger = b.log().With("partition", id)
	p.ctx, p.cancel = context.WithCancelCause(b.handlers)
	p.lease = time.AfterFunc(time.Until(expiry), func() {
		p.cancel(fmt.Errorf("%w: its ownership could not be renewed in time", ErrPartitionLost))
	})
	return p
}

// run handles the partition until it is lost or shutdown comes. before, if any, is closed when the
// handler of an earlier holding has returned.
func (p *partition) run(before <-chan struct{}) {
	defer close(p.done)
	defer p.lease.Stop()
	defer p.cancel(nil)
	if before != nil {
		<-before
	}
	var stop context.CancelFunc
	p.taking, stop = context.WithCancel(p.running)
	defer stop()
	defer context.AfterFunc(p.ctx, stop)()

	marker := &checkpointer{partition: p}
	if !marker.load() {
		return
	}
	events := make(chan *Event, p.cfg.BatchSize)
	var background sync.WaitGroup
	start := marker.stored
	background.Go(func() { p.read(start, events) })
	saving, stopSaving := context.WithCancel(p.ctx)
	background.Go(func() { marker.keepSaving(saving) })

	p.deliverAll(events)
	stop()
	stopSaving()
	background.Wait()
	marker.saveLast()
	if cause := context.Cause(p.ctx); errors.Is(cause, ErrPartitionLost) {
		p.telemetry.Logger.InfoContext(p.ctx, "stopped reading a partition", "cause", cause.Error())
	}
}

func (p *partition) stopped() bool { return p.ctx.Err() != nil || p.running.Err() != nil }

// collect returns the events for the next call of the handler, or nil when it is time to stop.
func (p *partition) collect(events <-chan *Event) batch {
	var next batch
	select {
	case event := <-events:
		next = append(make(batch, 0, min(p.perCall, 1+len(events))), event)
	case <-p.taking.Done():
		return nil
	}
	var enough <-chan time.Time
	for len(next) < p.perCall && (len(events) > 0 || len(next) < p.cfg.MinBatchSize) {
		if enough == nil && len(events) == 0 {
			enough = time.After(p.cfg.MaxWait)
		}
		select {
		case event := <-events:
			next = append(next, event)
		case <-enough:
			return next
		case <-p.taking.Done():
			return nil
		}
	}
	return next
}

func raise(value *atomic.Int64, to int64) {
	for old := value.Load(); old < to && !value.CompareAndSwap(old, to); {
		old = value.Load()
	}
}
