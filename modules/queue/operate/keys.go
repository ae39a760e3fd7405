package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Controls are the settings that apply to a kind or a key, and what they do to it now.
type Controls struct {
	Paused      bool          `json:"paused,omitempty"`
	Limit       queue.Limit   `json:"limit,omitzero"`
	Breaker     queue.Breaker `json:"breaker,omitzero"`
	BreakerOpen bool          `json:"breaker_open,omitempty"`
	Failures    int           `json:"failures_in_a_row,omitempty"` // They are counted only under a breaker.
	// Window is a kind's own. A key has none of its own, and shows that of its jobs' queue or kind.
	Window queue.Window `json:"window,omitzero"`
	// Held says why it starts no job whatever its limit, such as "its key is paused". It is empty if it may.
	Held string `json:"held,omitempty"`
	// AtLimit says why its limit has no room for another job. It is empty if there is room.
	AtLimit string `json:"at_limit,omitempty"`
}

func controlsOf(standing rules.Standing) Controls {
	return Controls{
		Paused: standing.Paused, Limit: queue.Limit(standing.Limit), Window: queue.Window(standing.Window),
		Breaker: queue.Breaker(standing.Breaker), BreakerOpen: standing.BreakerOpen, Failures: standing.Failures,
		Held: standing.Closed, AtLimit: standing.Full,
	}
}

// Key is how one limit key stands.
type Key struct {
	Scope     queue.Scope   `json:"scope"`
	Ready     int           `json:"ready"`
	Behind    int           `json:"behind"` // It counts the ready jobs that wait for their turn.
	Running   int           `json:"running"`
	OldestAge time.Duration `json:"oldest_age_ns"`   // How long its oldest ready job has been ready.
	Kinds     []string      `json:"kinds,omitempty"` // Its ready and running jobs are of these kinds.

	// First is the job that the key's other ordered jobs wait for. It is zero if the key has no ordered job.
	First      queue.ID    `json:"first,omitzero"`
	FirstState queue.State `json:"first_state,omitempty"`

	Controls
}

// Name returns the key as "group:key", which is what [queue.Filter.LimitKey] takes.
func (k Key) Name() string { return rules.Scope(k.Scope).LimitKey() }

// Ordered reports whether the key has ordered jobs that are not done with.
func (k Key) Ordered() bool { return !k.First.IsZero() }

// Blocked reports whether the key's first job has failed. Its other ordered jobs then wait until someone
// retries, cancels or deletes that one.
func (k Key) Blocked() bool { return k.FirstState == queue.Failed }

// urgency ranks the keys that need a person above those that are held back, and those above the rest.
func (k Key) urgency() int {
	const flowing, held, blocked = 0, 1, 2
	switch {
	case k.Blocked():
		return blocked
	case k.Held != "":
		return held
	}
	return flowing
}

// KeyList is what [Keys] found.
type KeyList struct {
	Keys []Key `json:"keys"`
	// Partial means that there are thousands of keys, and that some with short backlogs are missing or undercounted.
	// A call for one key is always exact.
	Partial bool `json:"partial,omitempty"`
}

// Keys lists the limit keys that have ready or running jobs, ordered jobs, a setting of their own, failures under
// a breaker, or a handler's hold. Blocked keys come first, then those that are held back, then the longest backlogs.
//
// The zero scope lists all groups, and one with a Group lists that group. One with a Key too returns exactly that
// key, even if nothing is known of it. The cost does not grow with the number of jobs.
func Keys(ctx context.Context, q *queue.Queue, within queue.Scope) (*KeyList, error) {
	e, reader := engine.Of(q)
	found, partial, err := e.Keys(ctx, reader, rules.Scope(within))
	if err != nil {
		return nil, fmt.Errorf("list keys: %w", err)
	}
	standings, err := e.Standings(ctx, scopesOfKeys(found))
	if err != nil {
		return nil, fmt.Errorf("list keys: %w", err)
	}
	list := &KeyList{Keys: make([]Key, 0, len(found)), Partial: partial}
	for limitKey, key := range found {
		list.Keys = append(list.Keys, keyOf(rules.KeyScope(limitKey), key, standings))
	}
	slices.SortFunc(list.Keys, func(a, b Key) int {
		return cmp.Or(b.urgency()-a.urgency(), b.Ready-a.Ready, b.Running-a.Running,
			cmp.Compare(a.Scope.Group, b.Scope.Group), cmp.Compare(a.Scope.Key, b.Scope.Key))
	})
	return list, nil
}

// scopesOfKeys returns the scope of each key, and each queue and kind in which the keys have jobs.
func scopesOfKeys(keys map[string]*engine.Key) (scopes []rules.Scope) {
	seen := map[rules.Scope]bool{}
	for limitKey, key := range keys {
		scopes = append(scopes, rules.KeyScope(limitKey))
		for _, scope := range queuesAndKinds(key) {
			if !seen[scope] {
				seen[scope] = true
				scopes = append(scopes, scope)
			}
		}
	}
	return scopes
}

func queuesAndKinds(key *engine.Key) (scopes []rules.Scope) {
	for _, owner := range key.Owners {
		scopes = append(scopes, rules.Scope{Queue: owner.Queue}, rules.Scope{Kind: owner.Kind})
	}
	return scopes
}

func keyOf(scope rules.Scope, found *engine.Key, standings map[rules.Scope]rules.Standing) Key {
	key := Key{
		Scope: queue.Scope(scope), Ready: found.Ready, Behind: found.Behind, Running: found.Running,
		OldestAge: found.OldestAge, First: found.First, FirstState: found.FirstState,
		Controls: controlsOf(standings[scope]),
	}
	for _, wider := range queuesAndKinds(found) {
		key.Held = cmp.Or(key.Held, standings[wider].Closed)
		if key.Window.IsZero() {
			key.Window = queue.Window(standings[wider].Window)
		}
		if wider.Kind != "" {
			key.Kinds = append(key.Kinds, wider.Kind)
		}
	}
	slices.Sort(key.Kinds)
	key.Kinds = slices.Compact(key.Kinds)
	return key
}

// Skip cancels a failed job that holds up the ordered jobs of its key, so that they go on. Unlike
// [queue.Queue.Cancel], it leaves alone a job that someone has retried meanwhile.
func Skip(ctx context.Context, q *queue.Queue, id queue.ID) error {
	e, _ := engine.Of(q)
	refusals, _, err := e.Act(ctx, rules.Cancel, []queue.State{queue.Failed}, []rules.Target{{ID: id}})
	err = cmp.Or(err, refusals[0])
	if errors.Is(err, queue.ErrWrongState) {
		err = fmt.Errorf("%w: it is not a failed job that holds up its key", err)
	}
	if err != nil {
		return fmt.Errorf("skip job %v: %w", id, err)
	}
	return nil
}
