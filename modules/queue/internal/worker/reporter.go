package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	// reportDelay is how long progress and log lines may wait for a write to carry them.
	reportDelay = 250 * time.Millisecond
	// reportBytes is the size at which one write stops taking reports.
	reportBytes = 1 << 20
	// unsentBytes bounds the log lines that a worker keeps waiting. Past it, the jobs that log most lose their oldest.
	unsentBytes = 16 << 20
	// flushWait is how long a job's outcome waits for its own last lines. After that they follow it.
	flushWait = time.Second
	// restFactor is how many times longer than a write took the reporter rests, unless someone waits for the next.
	restFactor = 4
)

// reporter stores the progress, logs and checkpoints of a shift's handlers. It writes apart from
// the exchanges, so that no renewal and no other job waits for a log.
type reporter struct {
	shift *shift
	woken chan struct{}

	mu      sync.Mutex
	unsent  map[*Execution]*draft
	sending map[*Execution]*draft
	bytes   int // Those of the unsent lines.
}

// draft is what one handler has reported and is not stored yet.
type draft struct {
	rules.Report
	execution *Execution
	since     time.Time
	bytes     int
	dropped   int // Lines that it has lost to the bound on unsent ones.
	waiters   []chan<- error
}

func (r *reporter) init(s *shift) {
	r.shift, r.woken, r.unsent = s, make(chan struct{}, 1), map[*Execution]*draft{}
}

// edit changes an execution's draft under the lock.
func (r *reporter) edit(e *Execution, change func(*draft)) {
	e.reported.Store(true)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.unsent[e] == nil {
		r.unsent[e] = &draft{Report: rules.Report{Hold: &e.claim.Hold}, execution: e, since: time.Now()}
		engine.Signal(r.woken)
	}
	change(r.unsent[e])
}

// SetProgress reports how far the job is. It does not block.
func (e *Execution) SetProgress(progress rules.Progress) {
	e.shift.reporter.edit(e, func(d *draft) { d.Progress = &progress })
}

// AddLine adds to the job's log. It does not block.
func (e *Execution) AddLine(line rules.LogLine) {
	r := &e.shift.reporter
	r.edit(e, func(d *draft) { r.addLine(d, line) })
}

func (r *reporter) addLine(d *draft, line rules.LogLine) {
	const overhead = 80 // About what a line's other fields take.
	resize := func(line rules.LogLine, sign int) {
		d.bytes += sign * (len(line.Text) + overhead)
		r.bytes += sign * (len(line.Text) + overhead)
	}
	d.Logs = append(d.Logs, line)
	resize(line, +1)
	for len(d.Logs) > rules.MaxLogLines || len(d.Logs) > 1 && r.bytes > unsentBytes && d.bytes > unsentBytes/len(r.unsent) {
		if len(d.Logs) <= rules.MaxLogLines {
			d.dropped++
		}
		resize(d.Logs[0], -1)
		d.Logs[0] = rules.LogLine{}
		d.Logs = d.Logs[1:]
	}
}

// SaveCheckpoint returns once the checkpoint is on disk.
func (e *Execution) SaveCheckpoint(checkpoint []byte) error {
	if e.completing.Load() || e.completed.Load() {
		return errors.New("it has no use inside or after Complete, which ends the job")
	}
	e.checkpointed.Store(true)
	r, stored := &e.shift.reporter, make(chan error, 1)
	r.edit(e, func(d *draft) {
		d.Checkpoint = checkpoint
		d.waiters = append(d.waiters, stored)
	})
	return r.await(e.shift.calls, stored, engine.CallTimeout)
}

func (r *reporter) await(ctx context.Context, stored <-chan error, most time.Duration) error {
	engine.Signal(r.woken)
	select {
	case err := <-stored:
		return err
	case <-ctx.Done():
		return rules.ErrLeaseLost
	case <-time.After(most):
		return driver.ErrNoReply
	}
}

// flush waits a moment for what an execution has reported to be stored.
func (r *reporter) flush(e *Execution) {
	stored := make(chan error, 1)
	r.mu.Lock()
	last := cmp.Or(r.unsent[e], r.sending[e])
	if last != nil {
		last.waiters = append(last.waiters, stored)
	}
	r.mu.Unlock()
	if last != nil {
		_ = r.await(r.shift.calls, stored, flushWait) // The outcome matters more.
	}
}

// flushAll waits for every report to be stored, for as long as that goes well.
func (r *reporter) flushAll(ctx context.Context) {
	stored := make(chan error, 1)
	for {
		r.mu.Lock()
		var last *draft
		for _, drafts := range []map[*Execution]*draft{r.sending, r.unsent} {
			for _, d := range drafts {
				last = d
			}
		}
		if last != nil {
			last.waiters = append(last.waiters, stored)
		}
		r.mu.Unlock()
		if last == nil || r.await(ctx, stored, flushWait) != nil {
			return
		}
	}
}

// run writes reports until ctx ends.
func (r *reporter) run(ctx context.Context) {
	var restUntil time.Time
	for ctx.Err() == nil {
		drafts, nextAt := r.take(restUntil)
		if len(drafts) == 0 {
			r.sleep(ctx, nextAt)
			continue
		}
		began := time.Now()
		if !r.send(ctx, drafts) {
			_ = work.Sleep(ctx, lockedPause)
		}
		restUntil = time.Now().Add(min(restFactor*time.Since(began), time.Second))
	}
}

func (r *reporter) sleep(ctx context.Context, until time.Time) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		alarm = time.After(time.Until(until))
	}
	select {
	case <-alarm:
	case <-r.woken:
	case <-ctx.Done():
	}
}

// take returns the drafts for the next write, or else when one will be due. Those that someone waits for
// go at once, the smallest first. The others go in the order of their age.
func (r *reporter) take(restUntil time.Time) (drafts []*draft, nextAt time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var awaited, others []*draft
	for _, d := range r.unsent {
		if len(d.waiters) > 0 {
			awaited = append(awaited, d)
		} else {
			others = append(others, d)
		}
	}
	slices.SortFunc(awaited, func(a, b *draft) int { return a.bytes - b.bytes })
	slices.SortFunc(others, func(a, b *draft) int { return a.since.Compare(b.since) })
	if len(others) > 0 {
		nextAt = others[0].since.Add(reportDelay)
		if nextAt.Before(restUntil) {
			nextAt = restUntil
		}
		if !nextAt.After(time.Now()) {
			awaited = append(awaited, others...)
		}
	}

	r.sending = map[*Execution]*draft{}
	for bytes := 0; len(drafts) < len(awaited) && bytes < reportBytes; {
		d := awaited[len(drafts)]
		drafts = append(drafts, d)
		bytes += d.bytes + len(d.Checkpoint)
		r.bytes -= d.bytes
		r.sending[d.execution] = d
		delete(r.unsent, d.execution)
	}
	return drafts, nextAt
}

// send makes one write, and reports false if some drafts have to be sent again.
func (r *reporter) send(ctx context.Context, drafts []*draft) (done bool) {
	reports := make([]*rules.Report, len(drafts))
	for i, d := range drafts {
		reports[i] = d.report()
	}
	fates, err := r.shift.engine.Report(ctx, reports)
	if err != nil && !engine.Transient(err) && ctx.Err() == nil {
		r.shift.log.Warn("the progress, logs or checkpoints of some jobs were not stored", r.shift.cfg.Telemetry.ErrorAttr(err))
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.sending, done = nil, true
	for i, d := range drafts {
		fate := cmp.Or(err, fates[reports[i]])
		if errors.Is(fate, driver.ErrBusy) && !errors.Is(fate, driver.ErrNoReply) {
			r.putBack(d)
			done = false
			continue
		}
		for _, waiter := range d.waiters {
			waiter <- fate
		}
	}
	return done
}

func (d *draft) report() *rules.Report {
	report := d.Report
	if d.dropped > 0 {
		notice := rules.LogLine{Attempt: d.Logs[0].Attempt, At: d.Logs[0].At, Level: slog.LevelWarn}
		notice.Text = fmt.Sprintf("%d lines were dropped here, because this worker's jobs log faster than that can be stored", d.dropped)
		report.Logs = append([]rules.LogLine{notice}, d.Logs...)
	}
	return &report
}

// putBack makes a draft unsent again, with whatever its handler has reported since.
func (r *reporter) putBack(d *draft) {
	newer := r.unsent[d.execution]
	r.unsent[d.execution] = d
	r.bytes += d.bytes
	if newer == nil {
		return
	}
	r.bytes -= newer.bytes
	d.Progress = cmp.Or(newer.Progress, d.Progress)
	if newer.Checkpoint != nil {
		d.Checkpoint = newer.Checkpoint
	}
	d.dropped += newer.dropped
	d.waiters = append(d.waiters, newer.waiters...)
	for _, line := range newer.Logs {
		r.addLine(d, line)
	}
}
