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

// KindNames returns each kind that has had a job, has a setting or is handled by a worker, sorted.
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
	for _, scope := range scopesOf(settings) {
		if scope.Kind != "" {
			names = append(names, scope.Kind)
		}
	}
	for _, node := range nodes {
		names = append(names, node.Kinds...)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// scopesOf returns each scope that has a setting, but for the queues that are only paused.
func scopesOf(settings *queue.Settings) (scopes []queue.Scope) {
	for _, limit := range settings.Limits {
		scopes = append(scopes, limit.Scope)
	}
	for _, more := range settings.Scopes {
		scopes = append(scopes, more.Scope)
	}
	return scopes
}

// checkKeyKnown looks in the settings, among the backlogs, and for up to a second among the latest jobs.
func checkKeyKnown(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
	settings, settingsErr := q.Settings(ctx)
	backlogs, backlogsErr := q.Backlogs(ctx)
	if err := cmp.Or(settingsErr, backlogsErr); err != nil {
		return err
	}
	known := scopesOf(settings)
	for _, backlog := range backlogs {
		known = append(known, backlog.Scope)
	}
	if slices.ContainsFunc(known, func(other queue.Scope) bool {
		return other == scope ||
			scope == queue.Scope{Group: other.Group}
	}) {
		return nil
	}
	what, name := "group", scope.Group
	if scope.Key != "" {
		what, name = "key", scope.Group+":"+scope.Key
	}
	page, err := q.List(ctx, queue.Filter{LimitKey: name}, queue.Page{Size: 1})
	if err != nil || len(page.Jobs) > 0 {
		return err
	}
	return fmt.Errorf("%w: no job was found with the %s %.120q", ErrUnknownName, what, name)
}

// longestNameList is the most bytes of known names that an error lists.
const longestNameList = 500

// CheckKnown keeps a mistyped name from passing for a change that took effect. Its error wraps [ErrUnknownName]
// if the scope names a queue or a kind that is not among [QueueNames] or [KindNames], or a group or a key
// that has neither a setting nor a job.
func CheckKnown(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
	if scope.Group != "" {
		return checkKeyKnown(ctx, q, scope)
	}
	check := func(what, name string, list func(context.Context, *queue.Queue) ([]string, error)) error {
		if name == "" {
			return nil
		}
		known, err := list(ctx, q)
		if err != nil || slices.Contains(known, name) {
			return err
		}
		shown := redact.Cut(cmp.Or(strings.Join(known, ", "), "none"), longestNameList)
		return fmt.Errorf("%w: there is no %s %.120q (known: %s)", ErrUnknownName, what, name, shown)
	}
	return errors.Join(check("queue", scope.Queue, QueueNames), check("kind", scope.Kind, KindNames))
}
