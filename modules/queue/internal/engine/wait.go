package engine

import (
	"context"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

const (
	// firstCheck is how long after its first check a job is checked again. Each later wait is half as long again.
	firstCheck = time.Millisecond
	// checkCost is the time that each job being waited for adds to the longest wait between checks.
	// It keeps the checks of any number of jobs to about a hundredth of a core.
	checkCost = 300 * time.Microsecond
)

// waiters lets all callers that wait for jobs share one check of the store. A job that ends in this
// process wakes its callers at once.
type waiters struct {
	mu       sync.Mutex
	jobs     map[driver.ID]*awaited
	fresh    []driver.ID // Those that have not been checked yet.
	checking bool        // A goroutine is doing the checks. It ends when nobody waits.
	changed  chan struct{}
}

// awaited is one job that callers wait for.
type awaited struct {
	callers int
	ended   chan struct{}
	err     error
	pause   time.Duration
	checkAt time.Time
}

// Wait blocks until a job has finished or is gone.
func (e *Engine) Wait(ctx context.Context, id driver.ID) error {
	w := &e.waiters
	job := w.join(id, e.checkAwaited)
	defer w.leave(id, job)
	select {
	case <-job.ended:
		return job.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (w *waiters) join(id driver.ID, check func()) *awaited {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.checking {
		w.jobs, w.checking, w.changed = map[driver.ID]*awaited{}, true, make(chan struct{}, 1)
		go check()
	}
	if w.jobs[id] == nil {
		w.jobs[id] = &awaited{ended: make(chan struct{}), pause: firstCheck}
		w.fresh = append(w.fresh, id)
		Signal(w.changed)
	}
	w.jobs[id].callers++
	return w.jobs[id]
}

func (w *waiters) leave(id driver.ID, job *awaited) {
	w.mu.Lock()
	defer w.mu.Unlock()
	job.callers--
	if job.callers == 0 && w.jobs[id] == job {
		delete(w.jobs, id)
	}
	if len(w.jobs) == 0 {
		Signal(w.changed)
	}
}

// wake releases the callers of jobs that have ended.
func (w *waiters) wake(ended []driver.ID) { w.release(ended, nil) }

func (w *waiters) release(ids []driver.ID, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.jobs) == 0 {
		return
	}
	for _, id := range ids {
		if job := w.jobs[id]; job != nil {
			job.err = err
			close(job.ended)
			delete(w.jobs, id)
		}
	}
}

// due returns the jobs to check now. With all, it looks at every job, and also returns when to do that again.
// Otherwise it returns only the fresh ones. It reports false once nobody waits.
func (w *waiters) due(all bool, poll time.Duration) (ids []driver.ID, next time.Duration, waiting bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ids, w.fresh = w.fresh, nil
	w.checking = len(w.jobs) > 0
	if !all {
		return ids, 0, w.checking
	}
	now := time.Now()
	longest := max(4*poll, time.Duration(len(w.jobs))*checkCost)
	next = longest
	for id, job := range w.jobs {
		if !job.checkAt.After(now) {
			ids = append(ids, id)
			job.checkAt = now.Add(job.pause)
			job.pause = min(job.pause+max(job.pause/2, longest/100), longest)
		}
		next = min(next, job.checkAt.Sub(now))
	}
	return ids, max(next, time.Duration(len(w.jobs))*checkCost/50), w.checking
}

// checkAwaited reads the awaited jobs, each less and less often, until nobody waits.
func (e *Engine) checkAwaited() {
	w := &e.waiters
	w.mu.Lock()
	changed := w.changed
	w.mu.Unlock()
	for roundAt := time.Now(); ; {
		all := !time.Now().Before(roundAt)
		ids, next, waiting := w.due(all, e.Store.PollInterval())
		if !waiting {
			return
		}
		if all {
			roundAt = time.Now().Add(next)
		}
		e.check(distinct(ids))
		select {
		case <-changed:
		case <-time.After(time.Until(roundAt)):
		}
	}
}

func (e *Engine) check(ids []driver.ID) {
	if len(ids) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), CallTimeout)
	defer cancel()
	rows, err := e.Store.Read(ctx, e.Prefix, &driver.Query{Jobs: ids})
	if Transient(err) {
		return // The callers wait out an outage.
	} else if err != nil {
		e.waiters.release(ids, err)
		return
	}
	jobs := jobsByID(rows)
	var ended []driver.ID
	for _, id := range ids {
		if jobs[id] == nil || jobs[id].State.Finished() {
			ended = append(ended, id)
		}
	}
	e.waiters.wake(ended)
}

// Signal leaves a token in a channel of capacity 1, unless one is there already.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
