package channel

import (
	"container/list"
	"context"
	"errors"
	"sync"
	"time"
)

// ErrClosed is the error of a write after shutdown began. The item was not taken.
var ErrClosed = errors.New("channel: shutdown has begun, so the item was not taken")

// Writer puts items into a [Channel]. It is safe for concurrent use, and works before the channel runs.
type Writer[T any] struct {
	space  chan struct{} // Has a token for each new item in ready. Nil when unbounded.
	closed chan struct{}

	mu       sync.Mutex
	changed  sync.Cond       // Wakes workers.
	running  context.Context // The context of Run; nil before it.
	ready    fifo[entry[T]]
	sleeping list.List // Of entry[T]: the items that wait for a retry.
}

type entry[T any] struct {
	item  T
	retry *retry // Nil before the first attempt.
}

type retry struct {
	attempt int
	err     error
	due     time.Time
	timer   *time.Timer
}

func newWriter[T any](capacity int) *Writer[T] {
	w := &Writer[T]{closed: make(chan struct{})}
	w.changed.L = &w.mu
	if capacity > 0 {
		w.space = make(chan struct{}, capacity)
	}
	return w
}

// Write adds an item. In a full channel it waits for room, and returns the cause of ctx if that ends
// first. After a nil error the item either succeeds or reaches [Config.OnError].
func (w *Writer[T]) Write(ctx context.Context, item T) error {
	if w.space != nil {
		if err := w.awaitRoom(ctx); err != nil {
			return err
		}
	}
	w.mu.Lock()
	if w.stopping() {
		w.mu.Unlock()
		return ErrClosed
	}
	w.ready.push(entry[T]{item: item})
	w.mu.Unlock()
	w.changed.Signal()
	return nil
}

func (w *Writer[T]) awaitRoom(ctx context.Context) error {
	select {
	case w.space <- struct{}{}:
		return nil
	default:
	}
	select {
	case w.space <- struct{}{}:
		return nil
	case <-w.closed:
		return ErrClosed
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Len returns the number of items that wait, for a worker or for a retry.
func (w *Writer[T]) Len() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ready.length + w.sleeping.Len()
}

// The caller of each method below must hold mu.

func (w *Writer[T]) stopping() bool { return w.running != nil && w.running.Err() != nil }

func (w *Writer[T]) pop() entry[T] {
	next := w.ready.pop()
	if w.space != nil && next.retry == nil {
		<-w.space
	}
	return next
}

// sleep sets e aside until its retry is due.
func (w *Writer[T]) sleep(e entry[T]) {
	place := w.sleeping.PushBack(e)
	e.retry.timer = time.AfterFunc(time.Until(e.retry.due), func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		if place.Value != nil { // Otherwise shutdown took it first.
			w.sleeping.Remove(place)
			w.ready.push(e)
			w.changed.Broadcast()
		}
	})
}

// takeSleepers removes the items whose retry is not due before limit.
func (w *Writer[T]) takeSleepers(limit time.Time) (taken []entry[T]) {
	for place := w.sleeping.Front(); place != nil; {
		e, next := place.Value.(entry[T]), place.Next()
		if !e.retry.due.Before(limit) {
			e.retry.timer.Stop()
			w.sleeping.Remove(place)
			place.Value = nil
			taken = append(taken, e)
		}
		place = next
	}
	w.changed.Broadcast()
	return taken
}
