package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Stream is the jobs of one kind on one queue.
type Stream struct {
	Queue     string        `json:"queue"`
	Kind      string        `json:"kind"`
	Counts    Counts        `json:"counts"`
	OldestAge time.Duration `json:"oldest_age_ns"` // Its oldest Ready job has been ready for this long.
}

// Streams returns the counts of each queue and kind that has had a job, sorted by both.
// Like [Queue.Counts] and [Queue.Queues], it reads kept totals, and no jobs but the running ones.
func (q *Queue) Streams(ctx context.Context) ([]Stream, error) {
	found, err := q.engine.Streams(ctx, q.cfg.Reader)
	var streams []Stream
	for _, stream := range found {
		counts := make(Counts, len(stream.Counts))
		for state := Waiting; state <= Expired; state++ {
			counts[state] = stream.Counts[state]
		}
		streams = append(streams, Stream{Queue: stream.Queue, Kind: stream.Kind, Counts: counts, OldestAge: stream.OldestAge})
	}
	return streams, failed("count jobs", err)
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
	OldestAge time.Duration `json:"oldest_age_ns"` // Its oldest Ready job has been ready for this long.
	Paused    bool          `json:"paused"`
	Limit     Limit         `json:"limit"`
	Workers   int           `json:"workers"`            // It counts the live workers that serve the queue.
	Unserved  []string      `json:"unserved,omitempty"` // These kinds have Ready jobs that none of those workers handles.
}

// Queues returns each queue that has had a job, has a setting or is served, sorted by name.
func (q *Queue) Queues(ctx context.Context) ([]Status, error) {
	streams, err := q.Streams(ctx)
	if err != nil {
		return nil, err
	}
	settings, settingsErr := q.Settings(ctx)
	nodes, nodesErr := q.Nodes(ctx)
	if err := cmp.Or(settingsErr, nodesErr); err != nil {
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
		handles := func(n Node) bool { return slices.Contains(n.Kinds, stream.Kind) }
		if stream.Counts[Ready] > 0 && !slices.ContainsFunc(servers[stream.Queue], handles) {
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

// Prefixes returns every [Config.Prefix] under which the database has had a job, sorted.
func (q *Queue) Prefixes(ctx context.Context) ([]string, error) {
	rows, err := q.engine.Read(ctx, q.cfg.Reader, &driver.Query{Prefixes: true})
	if err != nil {
		return nil, failed("list prefixes", err)
	}
	slices.Sort(rows.Prefixes)
	return rows.Prefixes, nil
}
