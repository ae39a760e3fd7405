package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// ErrUnknownName means that nothing in the database has a name, which may thus be mistyped.
var ErrUnknownName = errors.New("unknown name")

// QueueNames returns the names of [queue.Queue.Queues].
func QueueNames(ctx context.Context, q *queue.Queue) (names []string, _ error) {
	queues, err := q.Queues(ctx)
	for _, status := range queues {
		names = append(names, status.Name)
	}
	return names, err
}

// KindNames returns each kind that has had a job, has a limit or is handled by a worker, sorted.
func KindNames(ctx context.Context, q *queue.Queue) (names []string, _ error) {
	streams, streamsErr := q.Streams(ctx)
	settings, settingsErr := q.Settings(ctx)
	nodes, nodesErr := q.Nodes(ctx)
	if err := cmp.Or(streamsErr, settingsErr, nodesErr); err != nil {
		return nil, err
	}
	for _, stream := range streams {
		names = append(names, stream.Kind)
	}
	for _, limit := range settings.Limits {
		if limit.Scope.Kind != "" {
			names = append(names, limit.Scope.Kind)
		}
	}
	for _, node := range nodes {
		names = append(names, node.Kinds...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// CheckKnown keeps a mistyped name from passing for a change that took effect. Its error wraps [ErrUnknownName]
// if the scope names a queue or a kind that is not among [QueueNames] or [KindNames].
func CheckKnown(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
	check := func(what, name string, list func(context.Context, *queue.Queue) ([]string, error)) error {
		if name == "" {
			return nil
		}
		known, err := list(ctx, q)
		if err != nil || slices.Contains(known, name) {
			return err
		}
		shown := redact.Cut(cmp.Or(strings.Join(known, ", "), "none"), 500)
		return fmt.Errorf("%w: there is no %s %.120q (known: %s)", ErrUnknownName, what, name, shown)
	}
	return errors.Join(check("queue", scope.Queue, QueueNames), check("kind", scope.Kind, KindNames))
}
