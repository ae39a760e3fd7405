package sqlserverstore

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// view runs a read and returns what collect makes of its results.
func view[T any](ctx context.Context, s *Store, name, prefix string, collect func(*results) T, args ...any) (value T, err error) {
	err = s.read(ctx, call{variant: shaped(name, s.cfg.ReadOnly), prefix: prefix, args: args, read: func(r *results) { value = collect(r) }})
	return value, err
}

func readNow(r *results) time.Time {
	var now number
	r.each(nil, &now)
	return now.time()
}

// Streams implements [queue.Reader].
func (s *Store) Streams(ctx context.Context, prefix string) ([]queue.Stream, error) {
	return view(ctx, s, "streams", prefix, func(r *results) (streams []queue.Stream) {
		var stream queue.Stream
		var counts [queue.Expired]int
		var handlers, age number
		targets := []any{&stream.Queue, &stream.Kind}
		for i := range counts {
			targets = append(targets, &counts[i])
		}
		r.each(func() {
			stream.Queue, stream.Counts, stream.OldestAge = queue.WithoutPrefix(stream.Queue), queue.Counts{}, age.duration()
			for i, state := range queue.States() {
				stream.Counts[state] = max(counts[i], 0) // Without snapshot reads, a sum can miss a commit and see a later one.
			}
			streams = append(streams, stream)
		}, append(targets, &handlers, &age)...)
		return streams
	})
}

// Failures implements [queue.Reader].
func (s *Store) Failures(ctx context.Context, prefix string, limit int) ([]queue.FailureGroup, error) {
	return view(ctx, s, "failures", prefix, func(r *results) (groups []queue.FailureGroup) {
		jobs := readJobs(r)
		var id jobID
		var group queue.FailureGroup
		r.each(func() {
			if group.Latest = jobs[queue.ID(id)]; group.Latest != nil {
				groups = append(groups, group)
			}
		}, &id, &group.ID, &group.Count)
		return groups
	}, arg("limit", limit))
}

// Nodes implements [queue.Reader].
func (s *Store) Nodes(ctx context.Context, prefix string) ([]queue.Node, error) {
	return view(ctx, s, "nodes", prefix, func(r *results) (nodes []queue.Node) {
		var row queue.Node
		var started, seen number
		var profile text
		r.each(func() {
			node := row
			node.StartedAt, node.SeenAt, r.err = started.time(), seen.time(), json.Unmarshal(profile.bytes(), &node.Profile)
			nodes = append(nodes, node)
		}, &row.ID, &started, &seen, &row.Live, &row.Running, &profile)
		return nodes
	})
}

// History implements [queue.Reader].
func (s *Store) History(ctx context.Context, prefix string, span time.Duration) (minutes []queue.Minute, now time.Time, err error) {
	now, err = view(ctx, s, "history", prefix, func(r *results) time.Time {
		var minute queue.Minute
		var happened number
		var waited float64
		minutes = nil
		r.each(func() {
			minute.At, minute.Waited = happened.time(), time.Duration(min(waited*1e9, 9e18))
			minutes = append(minutes, minute)
		}, &happened, &minute.Started, &waited, &minute.Succeeded, &minute.Retried, &minute.Failed)
		return readNow(r)
	}, arg("span", span.Microseconds()))
	return minutes, now, err
}

// Settings implements [queue.Reader].
func (s *Store) Settings(ctx context.Context, prefix string) ([]queue.Setting, error) {
	return view(ctx, s, "settings", prefix, func(r *results) (settings []queue.Setting) {
		var setting queue.Setting
		var name text
		var per number
		r.each(func() {
			setting.Name, setting.Per = string(name), per.duration()
			settings = append(settings, setting)
		}, &setting.Type, &name, &setting.Concurrency, &setting.Rate, &per)
		slices.SortFunc(settings, func(a, b queue.Setting) int { return cmp.Or(cmp.Compare(a.Type, b.Type), cmp.Compare(a.Name, b.Name)) })
		return settings
	})
}

// Schedules implements [queue.Reader].
func (s *Store) Schedules(ctx context.Context, prefix, name string) (rows []queue.ScheduleRow, now time.Time, err error) {
	now, err = view(ctx, s, "schedules", prefix, func(r *results) time.Time {
		rows = readSchedules(r)
		return readNow(r)
	}, arg("name_text", name))
	return rows, now, err
}

func readSchedules(r *results) (rows []queue.ScheduleRow) {
	var row queue.ScheduleRow
	var next number
	var data text
	r.each(func() {
		row.NextAt, row.Data = next.time(), data.bytes()
		rows = append(rows, row)
	}, &row.Name, &row.Version, &next, &data)
	return rows
}

// Prefixes implements [queue.Reader].
func (s *Store) Prefixes(ctx context.Context) ([]string, error) {
	return view(ctx, s, "prefixes", "", func(r *results) (prefixes []string) {
		var prefix string
		r.each(func() { prefixes = append(prefixes, prefix) }, &prefix)
		return prefixes
	})
}
