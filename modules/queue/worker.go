package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// WorkerConfig tunes a [Worker]. The zero value is ready to use.
type WorkerConfig struct {
	Name   string   // It tells the worker apart in [Queue.Nodes]. Empty means the host's name and process id.
	Slots  int      // This many jobs may run at once. Zero means 10.
	Queues []string // It serves these queues, and empties earlier ones first. Empty means "default".
	// Weights, if set, replaces that strict order: busy queues then share the starts in these
	// proportions, from 1 to 1,000,000. A queue that is left out has the weight 1.
	Weights map[string]int

	// Lease is how long after a worker falls silent its jobs are rescued. The worker renews it
	// however long a job runs. Zero means 15 s; at least 100 ms.
	Lease time.Duration
	// Grace is how long running jobs may go on once Run's context has ended. Zero means 20 s.
	Grace time.Duration
	// PollInterval is how often an idle worker checks for jobs from other processes and from
	// transactions. Zero means the store's own figure: 25 ms on SQLite.
	PollInterval time.Duration

	// Timeout ends the context of an attempt. Zero means no timeout.
	Timeout time.Duration
	// Backoff spaces retries. The zero value waits about 1 s, 3 s, 9 s and so on, up to 2 h,
	// which spreads 10 attempts over two and a half hours.
	Backoff work.Backoff
}

// Worker runs jobs of the kinds that [Kind.Handle] has given it, and claims no others.
type Worker struct {
	q   *Queue
	cfg WorkerConfig

	mu       sync.Mutex
	runners  map[string]*work.Runner[[]byte]
	many     map[string]*worker.Many
	mistakes []error // Handle collects them, and Run returns them.
	running  bool
}

// These are the defaults and the bounds of [WorkerConfig].
const (
	defaultSlots          = 10
	defaultLease          = 15 * time.Second
	defaultGrace          = 20 * time.Second
	defaultBackoffFactor  = 3
	defaultLongestBackoff = 2 * time.Hour
	longestWorkerName     = 200
	shortestLease         = 100 * time.Millisecond
	longestGrace          = 365 * 24 * time.Hour
)

// NewWorker checks cfg and returns an idle Worker. Nothing happens until [Worker.Run].
func NewWorker(q *Queue, cfg WorkerConfig) (*Worker, error) {
	if q == nil {
		return nil, errors.New("queue: NewWorker needs a Queue; make one with queue.New")
	}
	const day = 24 * time.Hour
	if cfg.Name == "" {
		host, _ := os.Hostname() // The process id alone will do.
		cfg.Name = fmt.Sprintf("%s:%d", host, os.Getpid())
	}
	cfg.Name = redact.Cut(cfg.Name, longestWorkerName)
	cfg.Slots = cmp.Or(cfg.Slots, defaultSlots)
	cfg.Lease = cmp.Or(cfg.Lease, defaultLease)
	cfg.Grace = cmp.Or(cfg.Grace, defaultGrace)
	cfg.PollInterval = cmp.Or(cfg.PollInterval, q.engine.Store.PollInterval())
	cfg.Backoff = cmp.Or(cfg.Backoff, work.Backoff{
		Initial: time.Second, Factor: defaultBackoffFactor, Max: defaultLongestBackoff,
	})
	cfg.Queues = slices.Clone(cfg.Queues)
	if len(cfg.Queues) == 0 {
		cfg.Queues = []string{DefaultQueue}
	}
	mistakes := []error{
		checkRange("Slots", cfg.Slots, 1, maxSlots),
		checkRange("Lease", cfg.Lease, shortestLease, day),
		checkRange("Grace", cfg.Grace, time.Nanosecond, longestGrace),
		checkRange("PollInterval", cfg.PollInterval, time.Millisecond, day),
		work.Policy{Timeout: cfg.Timeout, Backoff: cfg.Backoff}.Validate(),
	}
	for i, name := range cfg.Queues {
		mistakes = append(mistakes, checkQueueName(name))
		if slices.Contains(cfg.Queues[:i], name) {
			mistakes = append(mistakes, fmt.Errorf("queue %q is in Queues twice; list it once", name))
		}
	}
	cfg.Weights = maps.Clone(cfg.Weights)
	for name, weight := range cfg.Weights {
		mistakes = append(mistakes, checkRange("the weight of "+name, weight, 1, maxWeight))
		if !slices.Contains(cfg.Queues, name) {
			mistakes = append(mistakes, fmt.Errorf("queue %q has a weight but is not in Queues; add it there", name))
		}
	}
	if err := errors.Join(mistakes...); err != nil {
		return nil, fmt.Errorf("queue: worker: %w", err)
	}
	w := &Worker{q: q, cfg: cfg, runners: map[string]*work.Runner[[]byte]{}, many: map[string]*worker.Many{}}
	if q.cfg.OnFailed != nil {
		failureHook.Handle(w, q.callOnFailed)
	}
	return w, nil
}

// Run works jobs until ctx ends, and rides out database outages. It then claims no more and gives
// running jobs their grace; any still running are cancelled and released at no attempt's cost.
//
// Run returns nil once it has drained, within about 3 s after the grace. It returns an error if
// a handler was registered wrongly, if the database can no longer be used, or if the last outcomes could
// not be stored, in which case those jobs run again. A handler that ignores its context may outlive Run.
func (w *Worker) Run(ctx context.Context) error {
	return w.onShift(func(cfg worker.Config) error { return worker.Run(ctx, w.q.engine, cfg) })
}

// RunUntilIdle is like Run, but also returns once no job is running and none can start now.
// It first fires recurring jobs that are due, and applies deadlines and retention.
// It returns how long until time alone may bring more work, or zero if nothing is coming.
func (w *Worker) RunUntilIdle(ctx context.Context) (next time.Duration, err error) {
	err = w.onShift(func(cfg worker.Config) (err error) {
		next, err = worker.RunUntilIdle(ctx, w.q.engine, cfg)
		return err
	})
	return next, err
}

func (w *Worker) onShift(run func(worker.Config) error) error {
	runners, many, err := w.begin()
	if err != nil {
		return fmt.Errorf("queue: worker: %w", err)
	}
	defer func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.running = false
	}()
	defer w.q.observeDepth()()
	cfg := worker.Config{
		Name: w.cfg.Name, Slots: w.cfg.Slots, Queues: w.cfg.Queues, Weights: w.cfg.Weights,
		Lease: w.cfg.Lease, Grace: w.cfg.Grace, PollInterval: w.cfg.PollInterval,
		Runners: runners, Many: many, MaxPayload: w.q.cfg.MaxPayload, Telemetry: w.q.cfg.Telemetry,
		Metrics:    w.q.metrics.worker,
		AdmitChild: w.q.admitChild, EncodeResult: w.q.encodeResult,
	}
	if w.q.cfg.OnFailed != nil {
		cfg.HookAttempts = w.q.cfg.MaxAttempts
	}
	return run(cfg)
}

func (w *Worker) begin() (map[string]*work.Runner[[]byte], map[string]*worker.Many, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case len(w.mistakes) > 0:
		return nil, nil, errors.Join(w.mistakes...)
	case len(w.runners) == 0:
		return nil, nil, errors.New("it has no handlers; call Handle on a Kind before Run")
	case w.running:
		return nil, nil, errors.New("it is running already; make another with NewWorker, or raise Slots")
	}
	w.running = true
	return maps.Clone(w.runners), maps.Clone(w.many), nil
}
