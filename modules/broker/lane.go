package broker

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	maxBatch   = 1000             // This counts messages. Service Bus takes up to 4,500.
	tryTimeout = 30 * time.Second // After this, a connection is taken for dead.
)

// drain sends the messages of one key until none waits. Those that come during a batch make up the next.
func (d *Dispatcher[M]) drain(key string) {
	var failures int
	var lastErr error
	limit := maxBatch
	for {
		parcels := d.next(key, limit)
		if parcels == nil {
			return
		}
		tried, err := d.try(parcels, isRefusal(lastErr))
		var advice string
		if err != nil {
			advice = adviceFor(err)
		}
		switch {
		case err == nil, work.IsPermanent(err):
			d.finish(key, tried, err)
		case tried > 1 && mentions(err, notAllowed):
			// A partitioned entity that detects duplicates refuses a batch with several ids.
			limit = 1
		case advice != "" && lastErr != nil && advice == adviceFor(lastErr):
			d.finish(key, tried, fmt.Errorf("%w; %s", err, advice))
		default:
			failures++
			lastErr = err
			d.noteFailure(key, err)
			_ = work.Sleep(d.life, work.Backoff{Initial: 100 * time.Millisecond, Max: 5 * time.Second}.Delay(failures))
			continue
		}
		failures, lastErr = 0, nil
		runtime.Gosched() // A caller that sends again at once then finds this goroutine still at work.
	}
}

// next returns the first parcels of a lane whose callers still wait. If there are none, it ends the lane.
func (d *Dispatcher[M]) next(key string, limit int) []*parcel[M] {
	d.mu.Lock()
	defer d.mu.Unlock()
	waiting := slices.DeleteFunc(d.lanes[key], func(p *parcel[M]) bool { return p.ctx.Err() != nil })
	if len(waiting) == 0 || d.life.Err() != nil {
		delete(d.lanes, key)
		return nil
	}
	d.lanes[key] = waiting
	return waiting[:min(len(waiting), limit)]
}

// finish gives the first count parcels of a lane their result.
func (d *Dispatcher[M]) finish(key string, count int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.lanes[key][:count] {
		p.done <- err
	}
	d.lanes[key] = slices.Delete(d.lanes[key], 0, count)
}

func (d *Dispatcher[M]) noteFailure(key string, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, p := range d.lanes[key] {
		p.lastErr = err
	}
}

// try sends one batch, and returns how many of the parcels its result is about.
func (d *Dispatcher[M]) try(parcels []*parcel[M], refreshKey bool) (int, error) {
	ctx, cancel := context.WithTimeout(d.life, tryTimeout)
	defer cancel()
	if refreshKey {
		ctx = settings.WithRefresh(ctx)
	}
	wire, err := d.connect(ctx)
	if err != nil {
		return len(parcels), err
	}
	messages := make([]M, len(parcels))
	for i, p := range parcels {
		messages[i] = p.message
	}
	tried, err := wire.Send(ctx, messages)
	// Other lanes use the connection too, so it stays when it is not at fault.
	if err != nil && !work.IsPermanent(err) && !mentions(err, notAllowed, "com.microsoft:server-busy") {
		d.drop(wire)
	}
	return tried, err
}

// sharedWire is a connection that any lane may find to be broken.
type sharedWire[M any] struct {
	Wire[M]
	closing sync.Once
}

// connect returns the current connection, or a new one with the current settings.
func (d *Dispatcher[M]) connect(ctx context.Context) (*sharedWire[M], error) {
	d.mu.Lock()
	current := d.wire
	d.mu.Unlock()
	if current != nil {
		return current, nil
	}
	endpoint, err := d.cfg.Current(ctx)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.life.Err() != nil {
		return nil, ErrClosed
	}
	if d.wire == nil {
		wire, err := d.open(endpoint)
		if err != nil {
			return nil, err
		}
		d.wire = &sharedWire[M]{Wire: wire}
	}
	return d.wire, nil
}

// closeTimeout is how long a connection may take to close.
const closeTimeout = 5 * time.Second

// drop closes wire, so that the next batch makes a new connection.
func (d *Dispatcher[M]) drop(wire *sharedWire[M]) {
	if wire == nil {
		return
	}
	d.mu.Lock()
	if d.wire == wire {
		d.wire = nil
	}
	d.mu.Unlock()
	wire.closing.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
		defer cancel()
		wire.Close(ctx)
	})
}

// Fill adds the leading messages to a batch for as long as add takes them, and returns how many it took.
// If it took none, the error is that of the first.
func Fill[M any](messages []M, add func(M) error) (int, error) {
	for i, message := range messages {
		if err := add(message); err != nil && i == 0 {
			return 0, err
		} else if err != nil {
			return i, nil // It leads the next batch.
		}
	}
	return len(messages), nil
}
