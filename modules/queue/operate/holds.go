package operate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Cause names the sort of an [Obstacle] that an operator can lift.
type Cause string

// These are the causes.
const (
	Paused        Cause = "paused"         // The queue, the kind, the key or the key's whole group is paused.
	OutsideWindow Cause = "outside_window" // The window of the queue or the kind is closed.
	BreakerOpen   Cause = "breaker_open"   // [ResetBreaker] lifts it.
	FailedFirst   Cause = "failed_first"   // The first job of an ordered key has failed.
)

// causeOf names what [rules.Standing.Closed] describes. A handler's hold has no cause, since only time lifts it.
func causeOf(standing rules.Standing) Cause {
	switch {
	case standing.Paused:
		return Paused
	case strings.Contains(standing.Closed, "outside its window"):
		return OutsideWindow
	case strings.Contains(standing.Closed, "breaker open"):
		return BreakerOpen
	}
	return ""
}

// WhatHoldsBack returns the pauses, windows, breakers, holds and failed first jobs that keep jobs of a scope from starting.
// It includes those of the other queues, kinds and keys that these jobs belong to. The zero scope stands for all jobs.
// Limits are left out, since jobs go on starting under them. Among thousands of keys it may miss some, as [Keys] does.
func WhatHoldsBack(ctx context.Context, q *queue.Queue, scope queue.Scope) ([]Obstacle, error) {
	obstacles, err := readHolds(ctx, q, scope)
	if err != nil {
		return nil, fmt.Errorf("find out what holds jobs back: %w", err)
	}
	return obstacles, nil
}

func readHolds(ctx context.Context, q *queue.Queue, within queue.Scope) ([]Obstacle, error) {
	e, _ := engine.Of(q)
	keys, _, keysErr := e.Keys(ctx, e.Store, rules.Scope{Group: within.Group, Key: within.Key})
	streams, streamsErr := q.Primary().Streams(ctx)
	if err := cmp.Or(keysErr, streamsErr); err != nil {
		return nil, err
	}
	var scopes []rules.Scope
	if within.Queue != "" || within.Kind != "" {
		scopes = append(scopes, rules.Scope(within))
		maps.DeleteFunc(keys, func(_ string, key *engine.Key) bool {
			return !slices.Contains(queuesAndKinds(key), rules.Scope(within))
		})
	}
	for _, stream := range streams {
		ofStream := []rules.Scope{{Queue: stream.Queue}, {Kind: stream.Kind}}
		if stream.Counts.Unfinished() > 0 && (within == queue.Scope{} || slices.Contains(ofStream, rules.Scope(within))) {
			scopes = append(scopes, ofStream...)
		}
	}
	if within.Group != "" {
		scopes = scopesOfKeys(keys)
	} else {
		for limitKey := range keys {
			scopes = append(scopes, rules.KeyScope(limitKey))
		}
	}
	slices.SortFunc(scopes, widestFirst)
	scopes = slices.Compact(scopes)
	standings, err := e.Standings(ctx, scopes)
	if err != nil {
		return nil, err
	}
	return obstaclesIn(scopes, standings, keys), nil
}

func widestFirst(a, b rules.Scope) int {
	return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Key, b.Key), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Queue, b.Queue))
}

func obstaclesIn(scopes []rules.Scope, standings map[rules.Scope]rules.Standing, keys map[string]*engine.Key) (obstacles []Obstacle) {
	for _, scope := range scopes {
		if standing := standings[scope]; standing.Closed != "" {
			obstacles = append(obstacles, Obstacle{Text: standing.Closed, Scope: queue.Scope(scope), Cause: causeOf(standing)})
		}
		if key := keys[scope.LimitKey()]; key != nil && key.FirstState == queue.Failed {
			text := fmt.Sprintf("its key is blocked by the failed job %v", key.First)
			obstacles = append(obstacles, Obstacle{Text: text, Scope: queue.Scope(scope), Job: key.First, Cause: FailedFirst})
		}
	}
	return obstacles
}
