package queue

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Stream is the jobs of one kind on one queue.
type Stream struct {
	Queue     string        `json:"queue"`
	Kind      string        `json:"kind"`
	Counts    Counts        `json:"counts"`
	OldestAge time.Duration `json:"oldest_age_ns"` // How long its oldest Ready job has been ready.
}

// Streams returns the counts of each queue and kind that has had a job, sorted by both.
// Like [Queue.Counts] and [Queue.Queues], it reads kept totals and scans no jobs.
func (q *Queue) Streams(ctx context.Context) ([]Stream, error) {
	return read(ctx, q, "count jobs", q.cfg.Reader.Streams)
}

// Counts returns the number of jobs in every state.
func (q *Queue) Counts(ctx context.Context) (Counts, error) {
	streams, err := q.Streams(ctx)
	if err != nil {
		return nil, err
	}
	counts := noCounts()
	for _, stream := range streams {
		counts.Add(stream.Counts)
	}
	return counts, nil
}

func noCounts() Counts {
	counts := Counts{}
	for _, state := range States() {
		counts[state] = 0
	}
	return counts
}

// Add adds other to c, state by state.
func (c Counts) Add(other Counts) {
	for state, jobs := range other {
		c[state] += jobs
	}
}

// Status is how one named queue stands.
type Status struct {
	Name      string        `json:"name"`
	Counts    Counts        `json:"counts"`        // Its depth is Counts[Ready].
	OldestAge time.Duration `json:"oldest_age_ns"` // How long its oldest Ready job has been ready.
	Paused    bool          `json:"paused"`
	Limit     Limit         `json:"limit"`
	Workers   int           `json:"workers"`            // The live workers that serve it.
	Unserved  []string      `json:"unserved,omitempty"` // Kinds with Ready jobs that none of those handles.
}

// survey reads all that names a queue or a kind.
func (q *Queue) survey(ctx context.Context) (streams []Stream, settings *Settings, nodes []Node, err error) {
	if streams, err = q.Streams(ctx); err != nil {
		return nil, nil, nil, err
	}
	if settings, err = q.Settings(ctx); err != nil {
		return nil, nil, nil, err
	}
	nodes, err = q.Nodes(ctx)
	return streams, settings, nodes, err
}

// Queues returns each queue that has had a job, has a setting or is served, sorted by name.
func (q *Queue) Queues(ctx context.Context) ([]Status, error) {
	streams, settings, nodes, err := q.survey(ctx)
	if err != nil {
		return nil, err
	}

	byName := map[string]*Status{}
	named := func(name string) *Status {
		if byName[name] == nil {
			byName[name] = &Status{Name: name, Counts: noCounts()}
		}
		return byName[name]
	}
	servers := map[string][]Node{}
	for _, node := range slices.DeleteFunc(nodes, func(n Node) bool { return !n.Live }) {
		for _, name := range node.Queues {
			named(name).Workers++
			servers[name] = append(servers[name], node)
		}
	}
	for _, stream := range streams {
		status := named(stream.Queue)
		status.Counts.Add(stream.Counts)
		status.OldestAge = max(status.OldestAge, stream.OldestAge)
		if stream.Counts[Ready] > 0 && !slices.ContainsFunc(servers[stream.Queue], func(n Node) bool { return slices.Contains(n.Kinds, stream.Kind) }) {
			status.Unserved = append(status.Unserved, stream.Kind)
		}
	}
	for _, name := range settings.Paused {
		named(name).Paused = true
	}
	for _, limit := range settings.Limits {
		if limit.Scope.Queue != "" {
			named(limit.Scope.Queue).Limit = limit.Limit
		}
	}
	statuses := []Status{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		statuses = append(statuses, *byName[name])
	}
	return statuses, nil
}

// TotalCounts adds up the counts of queues, for a caller of [Queue.Queues] that would also need [Queue.Counts].
func TotalCounts(queues []Status) Counts {
	counts := noCounts()
	for _, status := range queues {
		counts.Add(status.Counts)
	}
	return counts
}

// Profile is what a worker says about itself.
type Profile struct {
	Name   string   `json:"name"`
	Slots  int      `json:"slots"`
	Queues []string `json:"queues"`
	Kinds  []string `json:"kinds"`
}

// Node is a running worker. [Filter.Node] lists its jobs.
type Node struct {
	ID WorkerID `json:"id,string"`
	Profile
	Running   int       `json:"running"`
	StartedAt time.Time `json:"started_at"`
	SeenAt    time.Time `json:"seen_at"`
	Live      bool      `json:"live"` // False once its lease has run out; it is removed when its jobs are rescued.
}

// Nodes returns the workers of every process, the oldest first.
func (q *Queue) Nodes(ctx context.Context) ([]Node, error) {
	return read(ctx, q, "list nodes", q.cfg.Reader.Nodes)
}

// Minute is what workers did in one minute.
type Minute struct {
	At        time.Time     `json:"at"`
	Started   int           `json:"started"`   // Attempts that began,
	Waited    time.Duration `json:"waited_ns"` // and the sum of the times for which their jobs had been ready.
	Succeeded int           `json:"succeeded"`
	Retried   int           `json:"retried"` // Attempts that failed and will be followed by another.
	Failed    int           `json:"failed"`
}

// HistoryKept is how far back [Queue.History] reaches.
const HistoryKept = 7 * 24 * time.Hour

// History returns each minute of the given span up to now, oldest first. The last is not over yet.
func (q *Queue) History(ctx context.Context, span time.Duration) ([]Minute, error) {
	if err := checkRange("the span", span, time.Minute, HistoryKept); err != nil {
		return nil, fmt.Errorf("queue: read the history: %w", err)
	}
	return read(ctx, q, "read the history", func(ctx context.Context, prefix string) ([]Minute, error) {
		busy, now, err := q.cfg.Reader.History(ctx, prefix, span)
		minutes := make([]Minute, span/time.Minute)
		first := now.Truncate(time.Minute).Add(-time.Duration(len(minutes)-1) * time.Minute)
		for i := range minutes {
			minutes[i].At = first.Add(time.Duration(i) * time.Minute)
		}
		for _, minute := range busy {
			if i := int(minute.At.Sub(first) / time.Minute); i >= 0 && i < len(minutes) {
				minutes[i] = minute
			}
		}
		return minutes, err
	})
}

// Prefixes returns every [Config.Prefix] under which the database has had a job, sorted.
func (q *Queue) Prefixes(ctx context.Context) ([]string, error) {
	return read(ctx, q, "list prefixes", func(ctx context.Context, _ string) ([]string, error) { return q.cfg.Reader.Prefixes(ctx) })
}
