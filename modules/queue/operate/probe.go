package operate

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Check returns the error with which [queue.Queue.Apply] would refuse an action now, or nil. It changes nothing.
func Check(ctx context.Context, q *queue.Queue, action queue.Action, id queue.ID) error {
	states := action.States()
	if action == queue.Cancel {
		states = append(states, queue.Failed) // The rules allow it for a job that holds up its key.
	}
	e, _ := engine.Of(q)
	return e.Foresee(ctx, func(u *rules.Unit) error { return u.Act(rules.Action(action), states, rules.Target{ID: id}) })
}

// LockedOut reports whether the database keeps workers from writing, as when another program holds a lock.
// It looks only if one of the nodes is late with its renewal, and then waits up to a second. It changes nothing.
func LockedOut(ctx context.Context, q *queue.Queue, nodes []queue.Node) (bool, error) {
	now, err := q.Now(ctx)
	if err != nil {
		return false, err
	}
	for _, node := range nodes {
		if now.Sub(node.SeenAt) > node.Lease/2 {
			probe, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			e, _ := engine.Of(q)
			return !e.TakesWrites(probe), ctx.Err()
		}
	}
	return false, nil
}

// HasReplica reports whether a queue's lists and counts come from a [queue.Config.Reader].
func HasReplica(q *queue.Queue) bool {
	e, reader := engine.Of(q)
	return !reflect.ValueOf(reader).Comparable() || reader != e.Store
}

// ReplicaLag returns how far [queue.Config.Reader] is behind the store. It measures that by the workers' renewals,
// so it is zero while no worker runs, and while the lag is shorter than their lease.
func ReplicaLag(ctx context.Context, q *queue.Queue) (time.Duration, error) {
	if !HasReplica(q) {
		return 0, nil
	}
	e, reader := engine.Of(q)
	lag, err := e.Lag(ctx, reader)
	if err != nil {
		return 0, fmt.Errorf("measure the replica's lag: %w", err)
	}
	return lag, nil
}
