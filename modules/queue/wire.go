package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/queue/queuelock"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/solo"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

type queueDependencies struct {
	dig.In
	Store     Store
	Pointer   *Config        `optional:"true"`
	Reader    Reader         `optional:"true"`
	Config    Config         `optional:"true"`
	Telemetry work.Telemetry `optional:"true"`
}

type workerDependencies struct {
	dig.In
	Queue    *Queue
	Config   WorkerConfig    `optional:"true"`
	Pointer  *WorkerConfig   `optional:"true"`
	Handlers []func(*Worker) `group:"queue.handlers"`
}

// Provide adds a *[Queue] and a *[Worker]. They need a [Store], and take a [Config], a [WorkerConfig]
// and a [Reader] if the container has them, the first two also as pointers.
// A worker that has handlers joins the group "workers", which a host runs.
func Provide(c *dig.Container) error {
	return errors.Join(
		c.Provide(func(in queueDependencies) (*Queue, error) {
			in.Config = *cmp.Or(in.Pointer, &in.Config)
			in.Config.Telemetry = in.Config.Telemetry.Or(in.Telemetry)
			if in.Config.Reader == nil {
				in.Config.Reader = in.Reader
			}
			return New(in.Store, in.Config)
		}),
		c.Provide(func(in workerDependencies) (*Worker, error) {
			w, err := NewWorker(in.Queue, *cmp.Or(in.Pointer, &in.Config))
			if err != nil {
				return nil, err
			}
			for _, register := range in.Handlers {
				register(w)
			}
			return w, nil
		}),
		c.Provide(func(worker *Worker) func(context.Context) error {
			return func(ctx context.Context) error {
				if worker.unused() {
					<-ctx.Done()
					return nil
				}
				return worker.Run(ctx)
			}
		}, dig.Group("workers")),
		c.Provide(lockKeeper, dig.Group(solo.Group)),
	)
}

// lockKeeper offers the queue's store to a job that runs on one instance at a time.
func lockKeeper(q *Queue) solo.Keeper {
	return solo.Keeper{Kind: "queue", Open: func(section string) (solo.Locks, error) {
		if section != "" {
			return nil, errors.New("queue: a lock in its store takes no section; set OneRunner to queue alone")
		}
		return queuelock.In(q.engine.Store, q.cfg.Prefix), nil
	}}
}

// Provide returns a provider that makes the container's worker handle this kind.
// The constructor takes its dependencies from the container, and returns a work.Handler[T].
func (k Kind[T]) Provide(constructor any, options ...HandleOption) func(*dig.Container) error {
	return provideHandler(string(k), constructor, func(w *Worker, handler work.Handler[T]) {
		k.Handle(w, handler, options...)
	})
}

// ProvideMany is [Kind.Provide] for [Kind.HandleMany]. The constructor returns a work.Handler[[]T].
func (k Kind[T]) ProvideMany(most int, constructor any, options ...HandleOption) func(*dig.Container) error {
	return provideHandler(string(k), constructor, func(w *Worker, handler work.Handler[[]T]) {
		k.HandleMany(w, most, handler, options...)
	})
}

func provideHandler[T any](kind string, constructor any, handle func(*Worker, work.Handler[T])) func(*dig.Container) error {
	return func(c *dig.Container) error {
		given, want := reflect.TypeOf(constructor), reflect.TypeFor[work.Handler[T]]()
		if given == nil || given.Kind() != reflect.Func || !slices.Contains(slices.Collect(given.Outs()), want) {
			return fmt.Errorf("queue: the kind %q was given a %T; give it a constructor that returns a %v",
				kind, constructor, want)
		}
		scope, err := wiring.Scope(c, "queue "+kind, constructor)
		return errors.Join(
			err,
			// Without a worker, nothing would ask for the handler. This makes that an error at start-up.
			c.Provide(func(*Worker) func(context.Context) error { return func(context.Context) error { return nil } },
				dig.Group("checks")),
			scope.Provide(func(handler work.Handler[T]) func(*Worker) {
				return func(w *Worker) { handle(w, handler) }
			}, dig.Group("queue.handlers"), dig.Export(true)),
		)
	}
}

// ProvideRecurring returns a provider that calls [Kind.Recur] once, as a member of the group "checks".
func (k Kind[T]) ProvideRecurring(
	name string, recurrence Recurrence, payload T, options ...Option,
) func(*dig.Container) error {
	return func(c *dig.Container) error {
		return c.Provide(func(q *Queue) func(context.Context) error {
			registered := false
			return func(ctx context.Context) (err error) {
				if !registered {
					err = k.Recur(ctx, q, name, recurrence, payload, options...)
					registered = err == nil
				}
				return err
			}
		}, dig.Group("checks"))
	}
}

// unused reports whether the program only enqueues.
func (w *Worker) unused() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, hook := w.runners[string(failureHook)]
	return len(w.mistakes) == 0 && (len(w.runners) == 0 || hook && len(w.runners) == 1)
}
