package channel

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// patience is how long a cancelled handler has to return before its item counts as undone.
const patience = 250 * time.Millisecond

// run is the state of one call of Run.
type run[T any] struct {
	*Channel[T]
	handlers context.Context
	workers  []worker[T]
	undone   atomic.Int64

	retryLimit time.Time // Set at shutdown: a retry that is not due before it is given up. Guarded by mu.
}

// worker is guarded by mu. Whoever clears busy answers for the item.
type worker[T any] struct {
	current   entry[T]
	busy      bool
	attempt   int            // The number of the attempt at current.
	result    work.Result    // How that attempt ended. Only the worker's goroutine touches it.
	reporting sync.WaitGroup // Its call of OnError.
}

// Run handles items until ctx ends. Then it refuses writes, drains the channel within the grace,
// gives what is left to OnError and returns nil. It can be called once.
// It does not wait for a handler that ignores the end of its context.
func (c *Channel[T]) Run(ctx context.Context) error {
	if err := c.begin(ctx); err != nil {
		return err
	}
	if gauge, err := c.observeDepth(); err != nil {
		c.log.WarnContext(ctx, "the channel's depth is not measured", c.cfg.Telemetry.ErrorAttr(err))
	} else {
		defer func() { _ = gauge.Unregister() }() // If this fails, there is nothing more to do.
	}
	handlers, release := work.WithGrace(ctx, c.cfg.Grace)
	defer release()

	r := &run[T]{Channel: c, handlers: handlers, workers: make([]worker[T], c.cfg.Workers)}
	idle := make(chan struct{})
	var active atomic.Int64
	active.Store(int64(len(r.workers)))
	for i := range r.workers {
		go r.work(&r.workers[i], func() {
			if active.Add(-1) == 0 {
				close(idle)
			}
		})
	}
	<-ctx.Done()
	close(c.closed)
	r.drain(idle)
	if undone := r.undone.Load(); undone > 0 {
		c.log.ErrorContext(ctx, "shutdown left items undone", "items", undone, "given_to_on_error", c.cfg.OnError != nil)
	}
	return nil
}

func (c *Channel[T]) begin(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running != nil {
		return errors.New("channel: Run was called twice; make a new Channel")
	}
	c.running = ctx
	return nil
}

func (r *run[T]) drain(idle <-chan struct{}) {
	if !r.cfg.NoDrain {
		r.giveUpRetries(time.Now().Add(r.cfg.Grace))
		select {
		case <-idle:
		case <-r.handlers.Done():
		}
	}
	r.giveUpRetries(time.Unix(0, 0))
	for {
		r.mu.Lock()
		if r.ready.length == 0 {
			r.mu.Unlock()
			break
		}
		e := r.pop()
		r.mu.Unlock()
		r.giveUp(e)
	}
	select {
	case <-idle:
		return
	case <-r.handlers.Done():
	}
	select {
	case <-idle:
	case <-time.After(patience):
		r.giveUpRunning()
	}
}

func (r *run[T]) giveUpRetries(limit time.Time) {
	r.mu.Lock()
	r.retryLimit = limit
	late := r.takeSleepers(limit)
	r.mu.Unlock()
	for _, e := range late {
		r.giveUp(e)
	}
}

func (r *run[T]) giveUpRunning() {
	for i := range r.workers {
		w := &r.workers[i]
		r.mu.Lock()
		e, busy := w.current, w.busy
		w.busy = false
		r.mu.Unlock()
		if busy {
			r.undone.Add(1)
			r.report(e.item, fmt.Errorf("%w; the handler is still running", work.ErrShutdown))
		}
		w.reporting.Wait()
	}
}

// work handles items until the worker is done, and then calls finished. Handlers run on its own goroutine, which
// is quicker than one for each. If a handler ends that goroutine, another takes over.
func (r *run[T]) work(w *worker[T], finished func()) {
	exited := true
	defer func() {
		if exited {
			go r.work(w, finished)
		}
	}()
	for r.advance(w) {
		r.runner.AttemptInline(r.handlers, w.current.item, w.attempt, func(result work.Result) { w.result = result })
	}
	exited = false
	finished()
}

// advance settles the worker's last attempt and waits for its next item. It returns false when the worker is done.
func (r *run[T]) advance(w *worker[T]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if w.attempt > 0 && !w.busy {
		return false // Shutdown has given up on the item, and on this worker.
	}
	item, result := w.current.item, w.result
	w.current, w.result, w.busy = entry[T]{}, work.Result{}, false
	if result.Verdict != work.Succeeded {
		r.settle(w, item, w.attempt, result)
	}
	if !r.awaitItem() {
		return false
	}
	w.current, w.attempt, w.busy = r.pop(), 1, true
	if w.current.retry != nil {
		w.attempt = w.current.retry.attempt
	}
	return true
}

// awaitItem waits for an item, and returns false if the worker is done. The caller holds mu.
func (r *run[T]) awaitItem() bool {
	for {
		stopping := r.stopping()
		switch {
		case stopping && (r.cfg.NoDrain || r.handlers.Err() != nil):
			return false
		case r.ready.length > 0:
			return true
		case stopping && r.sleeping.Len() == 0:
			return false
		}
		r.changed.Wait()
	}
}

// settle acts on the result of an attempt. The caller holds mu, which settle lets go of while it reports a failure.
func (r *run[T]) settle(w *worker[T], item T, attempt int, result work.Result) {
	if result.Verdict == work.Retry {
		attempt++
	}
	e := entry[T]{item, &retry{attempt: attempt, err: result.Err, due: time.Now().Add(result.Delay)}}
	again := result.Verdict == work.Retry || result.Verdict == work.Snoozed
	if again && (r.retryLimit.IsZero() || e.retry.due.Before(r.retryLimit)) {
		r.sleep(e)
		return
	}
	w.reporting.Add(1)
	r.mu.Unlock()
	if result.Verdict == work.Failed {
		r.report(item, result.Err)
	} else {
		r.giveUp(e)
	}
	w.reporting.Done()
	r.mu.Lock()
}

func (r *run[T]) giveUp(e entry[T]) {
	r.undone.Add(1)
	err := work.ErrShutdown
	if e.retry != nil {
		err = fmt.Errorf("%w; the last attempt ended with: %w", err, e.retry.err)
	}
	r.report(e.item, err)
}

func (r *run[T]) report(item T, cause error) {
	if r.cfg.OnError == nil {
		return
	}
	ctx := context.WithoutCancel(r.handlers)
	err := work.Isolate(func() error {
		r.cfg.OnError(ctx, item, cause)
		return nil
	})
	if err != nil {
		r.log.ErrorContext(ctx, "OnError failed", r.cfg.Telemetry.ErrorAttr(err), "stack", work.Stack(err))
	}
}
