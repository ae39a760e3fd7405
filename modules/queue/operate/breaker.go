package operate

import (
	"context"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// ResetBreaker closes the breaker of a queue, a kind or one key, and forgets its failures in a row.
// The breaker stays set, so it opens again if the jobs go on failing.
func ResetBreaker(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
	isKey := scope == queue.Scope{Group: scope.Group, Key: scope.Key} && scope.Group != "" && scope.Key != ""
	isQueue := scope == queue.Scope{Queue: scope.Queue} && scope.Queue != ""
	isKind := scope == queue.Scope{Kind: scope.Kind} && scope.Kind != ""
	if !isKey && !isQueue && !isKind {
		return fmt.Errorf("reset a breaker: %w: name one queue, one kind, or one key with its group", queue.ErrInvalidName)
	}
	e, _ := engine.Of(q)
	if err := e.ResetBreaker(ctx, rules.Scope(scope)); err != nil {
		return fmt.Errorf("reset a breaker: %w", err)
	}
	return nil
}

// ResetBreakers is [ResetBreaker] that also takes a whole group, and returns how many breakers were open.
// In a group of thousands of keys it may reach only some, which partial reports.
func ResetBreakers(ctx context.Context, q *queue.Queue, within queue.Scope) (closed int, partial bool, err error) {
	e, _ := engine.Of(q)
	scopes := []rules.Scope{rules.Scope(within)}
	if within.Group != "" && within.Key == "" {
		var keys map[string]*engine.Key
		keys, partial, err = e.Keys(ctx, e.Store, rules.Scope(within))
		if err != nil {
			return 0, false, fmt.Errorf("reset breakers: %w", err)
		}
		scopes = nil
		for limitKey := range keys {
			scopes = append(scopes, rules.KeyScope(limitKey))
		}
	}
	standings, err := e.Standings(ctx, scopes)
	if err != nil {
		return 0, false, fmt.Errorf("reset breakers: %w", err)
	}
	for scope, standing := range standings {
		if standing.Failures == 0 {
			continue
		}
		if err := ResetBreaker(ctx, q, queue.Scope(scope)); err != nil {
			return closed, partial, err
		}
		if standing.BreakerOpen {
			closed++
		}
	}
	return closed, partial, nil
}
