package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// QueueNames returns the names of [Queue.Queues].
func (q *Queue) QueueNames(ctx context.Context) (names []string, _ error) {
	queues, err := q.Queues(ctx)
	for _, status := range queues {
		names = append(names, status.Name)
	}
	return names, err
}

// KindNames returns each kind that has had a job, has a limit or is handled by a worker, sorted.
func (q *Queue) KindNames(ctx context.Context) (names []string, _ error) {
	streams, settings, nodes, err := q.survey(ctx)
	if err != nil {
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
// if the scope names a queue or a kind that is not among [Queue.QueueNames] or [Queue.KindNames].
func (q *Queue) CheckKnown(ctx context.Context, scope Scope) error {
	check := func(what, name string, list func(context.Context) ([]string, error)) error {
		if name == "" {
			return nil
		}
		known, err := list(ctx)
		if err != nil || slices.Contains(known, name) {
			return err
		}
		return fmt.Errorf("%w: there is no %s %.120q (known: %s)", ErrUnknownName, what, name, redact.Cut(cmp.Or(strings.Join(known, ", "), "none"), 500))
	}
	return errors.Join(check("queue", scope.Queue, q.QueueNames), check("kind", scope.Kind, q.KindNames))
}
