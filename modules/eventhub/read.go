package eventhub

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/broker"
)

// feed reads a partition ahead of its handler. It runs beside the handler, so that it notices when another
// consumer takes the partition.
type feed struct {
	*partition
	events   chan<- *Event
	after    position // The last event that was read.
	restarts int      // How often that turned out to be stale.
	outage   *broker.Outage
}

// read feeds events until it is time to stop, and reconnects after failures.
func (p *partition) read(after position, events chan<- *Event) {
	f := &feed{partition: p, events: events, after: after, outage: p.newOutage(p.telemetry, "receive from Event Hubs")}
	defer f.outage.Close()
	for p.taking.Err() == nil {
		switch err := f.readConnection(); {
		case errors.Is(err, ErrPartitionLost):
			p.cancel(err)
			return
		case errors.Is(err, errStale) && f.after.namesEvent():
			f.restart(err)
		default:
			f.outage.Wait(p.taking, err)
		}
	}
}

func (f *feed) restart(cause error) {
	f.telemetry.Logger.WarnContext(f.ctx, "a partition is read again from its earliest event, so that none is skipped",
		f.telemetry.ErrorAttr(cause))
	f.after = position{}
	f.restarts++
	f.next.Store(0)
	f.enqueued.Store(0)
}

func (f *feed) readConnection() error {
	var watching sync.WaitGroup
	defer watching.Wait()
	ctx, disconnect := context.WithCancel(f.taking)
	defer disconnect()
	r, err := f.hub.open(f.outage.Context(ctx), f.id, f.after)
	if err != nil {
		return err
	}
	_, last, err := boundsOf(ctx, r)
	if err != nil {
		return err
	}
	f.outage.Connected(ctx)
	watching.Go(func() { f.watchLag(ctx, r) })
	var event *Event
	if f.after.namesEvent() {
		event, err = resume(ctx, r, f.after, last)
	}
	for err == nil {
		if event != nil {
			if err := f.pass(ctx, r, event); err != nil {
				return err
			}
		}
		event, err = r.receive(ctx)
	}
	return err
}

func boundsOf(ctx context.Context, r reader) (first, last int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return r.bounds(ctx)
}

// pass hands an event to the handler's goroutine.
func (f *feed) pass(ctx context.Context, r reader, event *Event) error {
	f.outage.End(ctx)
	if f.after.hasSequence && event.SequenceNumber > f.after.sequence+1 {
		f.explainGap(ctx, r, event)
	}
	raise(&f.enqueued, event.SequenceNumber+1)
	if !f.after.hasSequence {
		raise(&f.next, event.SequenceNumber)
	}
	event.restarts = f.restarts
	select {
	case f.events <- event:
		f.after = positionOf(event)
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// explainGap logs the events before event that retention removed. It takes only the oldest, so a gap behind an event
// that is still there is compaction, which loses nothing. Once that is seen, the hub is not asked again.
func (f *feed) explainGap(ctx context.Context, r reader, event *Event) {
	if f.compacted.Load() {
		return
	}
	first, _, err := boundsOf(ctx, r)
	if err == nil && first < event.SequenceNumber {
		f.compacted.Store(true)
		return
	}
	f.telemetry.Logger.ErrorContext(ctx, "events left the hub before they were handled",
		"events", event.SequenceNumber-f.after.sequence-1, "after", f.after.sequence)
}
