// Package conformance runs flows on a store. It takes the harness of package storetest.
package conformance

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/storetest"
	"github.com/jobmill/jobmill/modules/work"
)

type testCase struct {
	name string
	run  func(*fixture)
}

// Run runs the suite, each test on a database of its own. The harness must be able to shift the clock.
func Run(t *testing.T, h storetest.Harness) {
	for _, c := range slices.Concat(stepCases(), waitCases(), undoCases(), childCases()) {
		t.Run(c.name, func(t *testing.T) {
			run := func(t *testing.T) { c.run(newFixture(t, h)) }
			if h.Second == 0 {
				synctest.Test(t, run)
			} else {
				run(t)
			}
		})
	}
}

const (
	process = queue.Kind[int]("process")
	errand  = queue.Kind[int]("errand")
	day     = 24 * time.Hour
)

var errBroken = errors.New("it is broken")

type fixture struct {
	*testing.T
	storetest.Database
	ctx    context.Context
	q      *queue.Queue
	store  *faultyStore
	second time.Duration
	ahead  time.Duration

	process, errand work.Handler[int]

	mu     sync.Mutex
	events []string
}

func newFixture(t *testing.T, h storetest.Harness) *fixture {
	f := &fixture{T: t, Database: h.NewDatabase(t), second: cmp.Or(h.Second, time.Second)}
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	t.Cleanup(cancel)
	f.ctx = ctx
	f.q, f.store = f.node()
	return f
}

// node returns the queue as another process would have it.
func (f *fixture) node() (*queue.Queue, *faultyStore) {
	store := &faultyStore{Store: f.Open()}
	q, err := queue.New(store, queue.Config{Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}})
	require.NoError(f, err)
	return q, store
}

func (f *fixture) worker(q *queue.Queue, lease time.Duration) *queue.Worker {
	worker, err := queue.NewWorker(q, queue.WorkerConfig{
		Slots: 20, Lease: lease, Grace: f.second, Backoff: work.Constant(0),
	})
	require.NoError(f, err)
	process.Handle(worker, f.process)
	if f.errand != nil {
		errand.Handle(worker, f.errand)
	}
	return worker
}

// pass lets time go by, and then runs a fresh worker until it is idle.
func (f *fixture) pass(d time.Duration) {
	f.ahead += d
	f.ShiftClock(f.ahead)
	_, err := f.worker(f.q, time.Minute).RunUntilIdle(f.ctx)
	require.NoError(f, err)
}

// serve runs a worker until the test ends. If its lease is zero, that has the default.
func (f *fixture) serve(q *queue.Queue, lease time.Duration) {
	ctx, stop := context.WithCancel(f.ctx)
	worker := f.worker(q, lease)
	var running sync.WaitGroup
	running.Go(func() { _ = worker.Run(ctx) }) // One that has been cut off cannot store its last outcomes.
	f.Cleanup(func() {
		stop()
		running.Wait()
	})
}

func (f *fixture) enqueue(options ...queue.Option) queue.ID {
	receipt, err := process.Enqueue(f.ctx, f.q, 0, options...)
	require.NoError(f, err)
	return receipt.ID
}

// start enqueues a flow and runs it as far as it goes.
func (f *fixture) start(options ...queue.Option) queue.ID {
	id := f.enqueue(options...)
	f.pass(0)
	return id
}

// expect returns a job, which must be in the given state.
func (f *fixture) expect(id queue.ID, state queue.State) *queue.Job {
	f.Helper()
	job, err := f.q.Job(f.ctx, id)
	require.NoError(f, err)
	require.Equal(f, state, job.State, job.LastError())
	return job
}

// expectEnd is expect once the job has finished.
func (f *fixture) expectEnd(id queue.ID, state queue.State) *queue.Job {
	f.Helper()
	_, err := f.q.Wait(f.ctx, id)
	require.NoError(f, err)
	return f.expect(id, state)
}

func (f *fixture) note(event string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.events = append(f.events, event)
}

// happened checks the events since it was last called.
func (f *fixture) happened(want ...string) {
	f.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	require.Equal(f, want, f.events)
	f.events = nil
}

// noting returns a function that notes an event and returns err.
func (f *fixture) noting(event string, err error) func(context.Context) error {
	return func(context.Context) error {
		f.note(event)
		return err
	}
}

// do runs a step that notes its name.
func (f *fixture) do(ctx context.Context, name string) error {
	return flow.Do(ctx, name, f.noting(name, nil))
}

// doUndoably runs a step, and registers a compensation that notes "undo" and that name.
func (f *fixture) doUndoably(ctx context.Context, name string) error {
	err := f.do(ctx, name)
	if err == nil {
		flow.Undo(ctx, "undo "+name, f.noting("undo "+name, nil))
	}
	return err
}

// inTurn calls each function until one fails.
func inTurn(calls ...func() error) error {
	for _, call := range calls {
		if err := call(); err != nil {
			return err
		}
	}
	return nil
}

// leftovers counts the records that belong to jobs.
func (f *fixture) leftovers() (records int) {
	query := &driver.Query{}
	for _, recordType := range []string{"detail", "started", "note"} {
		query.Ranges = append(query.Ranges, driver.RangeQuery{
			RecordRange: driver.RecordRange{Type: recordType, Before: "~"}, Limit: 1000,
		})
	}
	rows, err := f.store.Read(f.ctx, "", query)
	require.NoError(f, err)
	return len(slices.Concat(rows.Ranges...))
}

// faultyStore puts a network's faults between a node and its store.
type faultyStore struct {
	queue.Store
	cutOff      atomic.Bool // No call reaches the store, as if the process had died.
	refuseSteps atomic.Bool // Every write but an exchange fails.
	loseReplies atomic.Bool // Every write happens, but the reply to its first copy is lost, unless it is an exchange.

	writes, transactions atomic.Int64
	seen                 sync.Map // The versions of the changes that have lost a reply.
}

var (
	errCutOff    = errors.New("cut off")
	errLostReply = fmt.Errorf("%w: the reply was lost", queue.ErrNoReply)
)

func (s *faultyStore) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	if s.cutOff.Load() {
		return nil, errCutOff
	}
	return s.Store.Read(ctx, prefix, query)
}

func (s *faultyStore) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	if s.cutOff.Load() || s.refuseSteps.Load() && change.Worker == nil {
		return nil, errCutOff
	}
	s.writes.Add(1)
	written, err := s.Store.Write(ctx, prefix, change)
	if err == nil && s.loseReplies.Load() && change.Worker == nil {
		if _, repeated := s.seen.LoadOrStore(change.Version, true); !repeated {
			return nil, errLostReply
		}
	}
	return written, err
}

func (s *faultyStore) Transact(ctx context.Context, body func(*sql.Tx, driver.Tables) error) error {
	err := s.Store.Transact(ctx, body)
	if err == nil && s.loseReplies.Load() && s.transactions.Add(1) == 1 {
		return errLostReply
	}
	return err
}

// crashOnce runs a job on a node that dies where the handler calls the returned function, and has another node take over.
func (f *fixture) crashOnce(prepare func(crash func()), options ...queue.Option) queue.ID {
	doomed, store := f.node()
	crashed := make(chan struct{})
	prepare(sync.OnceFunc(func() {
		store.cutOff.Store(true)
		close(crashed)
	}))
	id := f.enqueue(options...)
	f.serve(doomed, 3*f.second)
	<-crashed
	f.serve(f.q, 0)
	return id
}
