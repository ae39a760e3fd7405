package host

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

// Group names a dig value group of func(context.Context) error. A nil function in a group is skipped.
type Group string

// These are the groups. A service blocks until its context ends and it has drained; if it fails, the process
// shuts down with [ExitFailure]. Shutdown goes from Sources to Flushers. The members of one group
// run at the same time.
const (
	Checks   Group = "checks"   // They run at each Init, before the job's constructor.
	Sources  Group = "sources"  // They bring work in, as schedules and brokers do, and stop with the loop.
	Channels Group = "channels" // They run the in-memory queues.
	Workers  Group = "workers"  // They run the workers of durable queues.
	Support  Group = "support"  // They serve the other groups, and they alone start before the first good Init.
	Closers  Group = "closers"  // They close pools and stores.
	Flushers Group = "flushers" // They send the last telemetry.
)

// Serve returns a provider that adds the Run method of the container's T to group:
//
//	host.Serve[*queue.Worker](host.Workers)
func Serve[T interface{ Run(context.Context) error }](group Group) func(*dig.Container) error {
	return Add(group, func(service T) func(context.Context) error { return service.Run })
}

// Add returns a provider that adds the result of constructor, a func(context.Context) error, to group.
func Add(group Group, constructor any) func(*dig.Container) error {
	return func(c *dig.Container) error {
		if !slices.Contains([]Group{Checks, Sources, Channels, Workers, Support, Closers, Flushers}, group) {
			return errors.New("the group " + string(group) + " is unknown; use one of the host's Group constants")
		}
		if !returnsTask(constructor) {
			return errors.New("a constructor for the group " + string(group) + " must return a func(context.Context) error")
		}
		return errors.Join(c.Provide(constructor, dig.Group(string(group))), wiring.Announce(c, constructor))
	}
}

type task = func(context.Context) error

func returnsTask(constructor any) bool {
	t := reflect.TypeOf(constructor)
	return t != nil && t.Kind() == reflect.Func && t.NumOut() > 0 && t.Out(0) == reflect.TypeFor[task]()
}

type groups struct {
	dig.In
	Checks   []task `group:"checks"`
	Sources  []task `group:"sources"`
	Channels []task `group:"channels"`
	Workers  []task `group:"workers"`
	Support  []task `group:"support"`
}

type closers struct {
	dig.In
	Tasks []task `group:"closers"`
}

type flushers struct {
	dig.In
	Tasks []task `group:"flushers"`
}

func withoutNil(tasks ...[]task) []task {
	return slices.DeleteFunc(slices.Concat(tasks...), func(t task) bool { return t == nil })
}

// callAll runs tasks at the same time, and waits for them all.
func callAll(ctx context.Context, tasks []task) error {
	tasks = withoutNil(tasks)
	problems := make([]error, len(tasks))
	var running sync.WaitGroup
	for i, run := range tasks {
		running.Go(func() { problems[i] = work.Isolate(func() error { return run(ctx) }) })
	}
	running.Wait()
	return errors.Join(problems...)
}
