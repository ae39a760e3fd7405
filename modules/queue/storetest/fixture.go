package storetest

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// These are the suite's kinds. A payload is a number that tells jobs apart.
const task, other = queue.Kind[int]("task"), queue.Kind[int]("other")

// fixture is one test's database and its first node.
type fixture struct {
	*require.Assertions
	*node
	Database
	t      *testing.T
	ctx    context.Context
	second time.Duration
	faked  bool // Time is the fake clock of testing/synctest.
	logs   lockedBuffer
	offset time.Duration // Of the database's clock.
}

func newFixture(t *testing.T, h Harness) *fixture {
	f := &fixture{
		Assertions: require.New(t), Database: h.NewDatabase(t), t: t, ctx: t.Context(),
		second: cmp.Or(h.Second, time.Second), faked: h.Second == 0,
	}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(f.logs.String())
		}
	})
	f.node = f.newNode(queue.Config{})
	return f
}

// node stands for a process: a store of its own and a queue on it.
type node struct {
	f     *fixture
	store *faultyStore
	q     *queue.Queue
}

func (f *fixture) newNode(cfg queue.Config) *node {
	n := &node{f: f, store: &faultyStore{Store: f.Open()}}
	cfg.Telemetry.Logger = slog.New(slog.NewTextHandler(&f.logs, nil))
	var err error
	n.q, err = queue.New(n.store, cfg)
	f.NoError(err)
	return n
}

func (f *fixture) seconds(n float64) time.Duration { return time.Duration(n * float64(f.second)) }

// pass lets time go by, where a scenario is about what happens, or does not, meanwhile.
func (f *fixture) pass(seconds float64) { time.Sleep(f.seconds(seconds)) }

// skipAhead moves the database's clock, for scenarios that span minutes or days.
func (f *fixture) skipAhead(d time.Duration) {
	if f.ShiftClock == nil {
		f.t.Skip("the harness cannot shift this database's clock")
	}
	f.offset += d
	f.ShiftClock(f.offset)
}

// workOff runs both of the suite's kinds until none can start.
func (n *node) workOff(handler work.Handler[int]) {
	n.f.t.Helper()
	w := n.worker(queue.WorkerConfig{Lease: time.Minute})
	task.Handle(w, handler)
	other.Handle(w, handler)
	_, err := w.RunUntilIdle(n.f.ctx)
	n.f.NoError(err)
}

func (n *node) submit(specs ...queue.Spec) []queue.Receipt {
	n.f.t.Helper()
	receipts, err := n.q.Enqueue(n.f.ctx, specs...)
	n.f.NoError(err)
	return receipts
}

// expect checks the state of each job.
func (n *node) expect(state queue.State, ids ...queue.ID) {
	n.f.t.Helper()
	for i, id := range ids {
		n.f.Equal(state.String(), n.job(id).State.String(), "job %d of %d", i+1, len(ids))
	}
}

func (n *node) list(filter queue.Filter) []int {
	n.f.t.Helper()
	page, err := n.q.List(n.f.ctx, filter, queue.Page{Size: queue.MaxPage, OldestFirst: true, Details: true})
	n.f.NoError(err)
	numbers := []int{}
	for _, job := range page.Jobs {
		number, err := strconv.Atoi(string(job.Payload))
		n.f.NoError(err)
		numbers = append(numbers, number)
	}
	return numbers
}

// worker returns a worker with a lease of 3 s and retries 0.1 s apart, unless cfg says otherwise.
func (n *node) worker(cfg queue.WorkerConfig) *queue.Worker {
	cfg.Lease = cmp.Or(cfg.Lease, n.f.seconds(3))
	cfg.Grace = cmp.Or(cfg.Grace, n.f.seconds(1))
	cfg.Backoff = cmp.Or(cfg.Backoff, work.Constant(n.f.seconds(.1)))
	w, err := queue.NewWorker(n.q, cfg)
	n.f.NoError(err)
	return w
}

// run starts w. The returned function stops it and returns Run's error; cleanup calls it too.
func (f *fixture) run(w *queue.Worker) (stop func() error) {
	ctx, cancel := context.WithCancel(f.ctx)
	result := make(chan error, 1)
	go func() { result <- w.Run(ctx) }()
	stop = sync.OnceValue(func() error {
		cancel()
		return <-result
	})
	f.t.Cleanup(func() { _ = stop() })
	return stop
}

// serve runs a worker for the kind task.
func (n *node) serve(cfg queue.WorkerConfig, handler work.Handler[int]) (stop func() error) {
	w := n.worker(cfg)
	task.Handle(w, handler)
	return n.f.run(w)
}

func (n *node) enqueue(payload int, options ...queue.Option) queue.ID {
	n.f.t.Helper()
	receipt, err := task.Enqueue(n.f.ctx, n.q, payload, options...)
	n.f.NoError(err)
	return receipt.ID
}

func (n *node) enqueueMany(count int, options ...queue.Option) (ids []queue.ID) {
	n.f.t.Helper()
	receipts, err := task.EnqueueMany(n.f.ctx, n.q, sequence(count), options...)
	n.f.NoError(err)
	for _, receipt := range receipts {
		ids = append(ids, receipt.ID)
	}
	return ids
}

func sequence(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

func (n *node) job(id queue.ID) *queue.Job {
	n.f.t.Helper()
	job, err := n.q.Job(n.f.ctx, id)
	n.f.NoError(err)
	return job
}

// counts leaves out the states that have no jobs.
func (n *node) counts() queue.Counts {
	n.f.t.Helper()
	counts, err := n.q.Counts(n.f.ctx)
	n.f.NoError(err)
	for state, count := range counts {
		if count == 0 {
			delete(counts, state)
		}
	}
	return counts
}

// patience is how long the suite waits for anything before it fails.
const patience = 2 * time.Minute

func (f *fixture) until(what string, done func() bool) {
	f.t.Helper()
	for deadline := time.Now().Add(patience); !done(); f.pass(.05) {
		f.True(time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}

func (n *node) await(id queue.ID, state queue.State) (job *queue.Job) {
	n.f.t.Helper()
	n.f.until("the job is "+state.String(), func() bool {
		job = n.job(id)
		return job.State == state
	})
	return job
}

func (n *node) awaitCount(state queue.State, count int) {
	n.f.t.Helper()
	n.f.until(fmt.Sprintf("%d jobs are %v", count, state), func() bool { return n.counts()[state] == count })
}

func receive[T any](f *fixture, c <-chan T) (value T) {
	f.t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		f.FailNow("gave up waiting for an event")
	}
	return value
}

// forever blocks a handler, whatever its context says, until the test is over.
func (f *fixture) forever() { <-f.ctx.Done() }

// write is an effect that adds n to the application's table.
func (f *fixture) write(n int) func(*sql.Tx) error {
	return func(tx *sql.Tx) error {
		_, err := tx.Exec(fmt.Sprintf("INSERT INTO %s (n) VALUES (%d)", f.Table, n))
		return err
	}
}

func (f *fixture) written() (numbers []int) {
	f.t.Helper()
	rows, err := f.DB.QueryContext(f.ctx, "SELECT n FROM "+f.Table+" ORDER BY n")
	f.NoError(err)
	defer rows.Close()
	for rows.Next() {
		var n int
		f.NoError(rows.Scan(&n))
		numbers = append(numbers, n)
	}
	f.NoError(rows.Err())
	return numbers
}

// tally records the payloads that handlers were started with.
type tally struct {
	mu   sync.Mutex
	seen []int
}

// add returns how often n has now been seen.
func (t *tally) add(n int) (times int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.seen = append(t.seen, n)
	for _, seen := range t.seen {
		if seen == n {
			times++
		}
	}
	return times
}

func (t *tally) handle(_ context.Context, n int) error {
	t.add(n)
	return nil
}

// failing returns a handler that records its job, and fails the given ones for good.
func (t *tally) failing(doomed ...int) work.Handler[int] {
	return func(_ context.Context, n int) error {
		t.add(n)
		if slices.Contains(doomed, n) {
			return work.Permanent(fmt.Errorf("job %d is doomed", n))
		}
		return nil
	}
}

// taking returns a handler that records its job and then takes d over it.
func (t *tally) taking(d time.Duration) work.Handler[int] {
	return func(ctx context.Context, n int) error {
		t.add(n)
		return work.Sleep(ctx, d)
	}
}

func (t *tally) list() []int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.seen)
}

type lockedBuffer struct {
	mu      sync.Mutex
	buffer  bytes.Buffer
	discard atomic.Bool
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	if b.discard.Load() {
		return len(p), nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func (f *fixture) awaitLog(text string) {
	f.t.Helper()
	f.until("the log says "+text, func() bool { return strings.Contains(f.logs.String(), text) })
}

// startedWithin checks how soon after its enqueue a job started. It does so only under fake time,
// since by a real clock a busy machine can make any job late.
func (f *fixture) startedWithin(job *queue.Job, limit time.Duration) {
	f.t.Helper()
	if f.faked {
		f.Less(job.StartedAt.Sub(job.CreatedAt), limit)
	}
}
