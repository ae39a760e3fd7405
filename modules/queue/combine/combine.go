// Package combine merges concurrent calls into batches, so that they can share one commit.
// It needs no timer: what piles up during one batch forms the next.
package combine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
)

// ErrLeftLate is in the error of a caller whose context ended after its batch had begun.
var ErrLeftLate = errors.New("the caller left while its batch was running")

// Group runs the items of concurrent callers in batches, one batch at a time and in arrival order.
// It holds a goroutine only while there is work.
type Group[T any] struct {
	// Flush handles one or more leading items and returns how many; the rest lead the next batch.
	// It reports results through the items. Its context ends once all their callers have left.
	Flush func(ctx context.Context, items []T) (handled int)
	// Pause, if set, is called after each batch, to let its callers come back for the next.
	// Without it the group only yields the processor to them.
	Pause func()

	mu       sync.Mutex
	pending  []*call[T]
	flushing bool
	running  *batch[T]
}

type call[T any] struct {
	item  T
	done  chan struct{}
	batch *batch[T] // Set while Flush has the item.
	left  bool
}

type batch[T any] struct {
	calls   []*call[T]
	waiting int // The callers that have not left.
	cancel  context.CancelFunc
}

// Do blocks until item has been handled. If ctx ends first it returns the context's error:
// alone if the item will never be handled, or with [ErrLeftLate] if it may be, in which
// case the caller must no longer touch the item.
func (g *Group[T]) Do(ctx context.Context, item T) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c := &call[T]{item: item, done: make(chan struct{})}
	g.mu.Lock()
	g.pending = append(g.pending, c)
	if !g.flushing {
		g.flushing = true
		go g.flushAll()
	}
	g.mu.Unlock()

	select {
	case <-c.done:
		return nil
	case <-ctx.Done():
		return g.leave(c, ctx.Err())
	}
}

func (g *Group[T]) leave(c *call[T], cause error) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	select {
	case <-c.done:
		return nil
	default:
	}
	c.left = true
	if c.batch == nil {
		return cause
	}
	c.batch.waiting--
	if c.batch.waiting == 0 {
		c.batch.cancel()
	}
	return fmt.Errorf("%w: %w", ErrLeftLate, cause)
}

func (g *Group[T]) flushAll() {
	for {
		ctx, cancel := context.WithCancel(context.Background())
		items := g.begin(cancel)
		if len(items) == 0 {
			cancel()
			return
		}
		handled := g.Flush(ctx, items)
		cancel()
		expected := g.release(handled)
		if g.Pause != nil {
			g.Pause()
		} else if handled > 1 || expected > 1 {
			// Without this pause, steady callers settle into two half-sized batches that take turns.
			Gather(expected, g.countPending)
		}
	}
}

// begin makes a batch of the pending calls, and returns their items.
func (g *Group[T]) begin(cancel context.CancelFunc) []T {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.running = &batch[T]{cancel: cancel}
	items := g.takePending()
	g.flushing = len(items) > 0
	return items
}

// More adds the calls that have come since to the running batch, and returns their items. Only Flush may
// call it, and its result then counts them after the items that it had before.
func (g *Group[T]) More() []T {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.running.waiting == 0 { // The batch's context has ended.
		return nil
	}
	return g.takePending()
}

func (g *Group[T]) takePending() []T {
	calls := slices.DeleteFunc(g.pending, func(c *call[T]) bool { return c.left })
	g.pending = nil
	g.running.calls = append(g.running.calls, calls...)
	g.running.waiting += len(calls)
	items := make([]T, len(calls))
	for i, c := range calls {
		c.batch, items[i] = g.running, c.item
	}
	return items
}

// release answers the handled calls, and returns how many are pending if all their callers come back.
func (g *Group[T]) release(handled int) int {
	g.mu.Lock()
	defer g.mu.Unlock()
	calls := g.running.calls
	g.running = nil // This lets go of the items.
	for _, c := range calls[:handled] {
		close(c.done)
	}
	for _, c := range calls[handled:] {
		c.batch = nil
	}
	g.pending = slices.Concat(calls[handled:], g.pending)
	return len(g.pending) + handled
}

func (g *Group[T]) countPending() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.pending)
}

// Gather yields the processor until count reaches want or stops rising. It gives goroutines that are
// about to join a batch the few microseconds they need, and never waits for ones that are not.
func Gather(want int, count func() int) {
	const patience = 40
	for last, idle := -1, 0; idle < patience; idle++ {
		now := count()
		if now >= want {
			return
		}
		if now > last {
			last, idle = now, 0
		}
		runtime.Gosched()
	}
}
