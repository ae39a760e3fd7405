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
