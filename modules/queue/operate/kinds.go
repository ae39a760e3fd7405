package operate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Kind is how one kind of job stands, on all its queues together.
type Kind struct {
	Name      string        `json:"name"`
	Queues    []string      `json:"queues"`        // It has had a job on each of these queues.
	Counts    queue.Counts  `json:"counts"`        // They count its stored jobs.
	OldestAge time.Duration `json:"oldest_age_ns"` // How long its oldest ready job has been ready.
	Workers   int           `json:"workers"`       // The live workers that handle it.
	Attempts  Attempts      `json:"attempts"`
	RunTimes  RunTimes      `json:"run_times"`
	Controls
}

// Attempts counts how a kind's attempts ended within a span. A snooze or a flow's wait is not counted.
type Attempts struct {
	Succeeded int `json:"succeeded"`
	Retried   int `json:"retried"` // They failed, and their jobs were to run again.
	Failed    int `json:"failed"`  // They failed, and their jobs with them.
	// FailureRate is the share of the attempts that did not succeed, from 0 to 1. It is 0 if there were none.
	FailureRate float64 `json:"failure_rate"`
}

// Total returns the number of attempts that ended.
func (a Attempts) Total() int { return a.Succeeded + a.Retried + a.Failed }

// RunTimes says how long a kind's latest succeeded jobs ran, from the claim to the stored success.
// For a job with several attempts, such as a flow, that is its last attempt.
type RunTimes struct {
	Jobs    int           `json:"jobs"` // How many were measured: up to [TimedJobs] on each queue.
	Median  time.Duration `json:"median_ns"`
	P95     time.Duration `json:"p95_ns"`
	Longest time.Duration `json:"longest_ns"`
}

// TimedJobs is how many of the latest succeeded jobs of a queue and kind go into [RunTimes].
const TimedJobs = 200

// Kinds returns each kind that has had a job, has a setting or is handled by a worker, sorted by name.
// Attempts are counted over the given span up to now, in whole minutes, which is at most [queue.HistoryKept].
// The cost does not grow with the number of jobs.
func Kinds(ctx context.Context, q *queue.Queue, span time.Duration) ([]Kind, error) {
	if span < time.Minute || span > queue.HistoryKept {
		return nil, fmt.Errorf("list kinds: the history covers from 1 minute to %d days", queue.HistoryKept/day)
	}
	kinds, err := readKinds(ctx, q, span)
	if err != nil {
		return nil, fmt.Errorf("list kinds: %w", err)
	}
	return kinds, nil
}

const day = 24 * time.Hour

func readKinds(ctx context.Context, q *queue.Queue, span time.Duration) ([]Kind, error) {
	e, reader := engine.Of(q)
	streams, streamsErr := e.Streams(ctx, reader)
	settings, settingsErr := q.Settings(ctx)
	nodes, nodesErr := q.Nodes(ctx)
	if err := cmp.Or(streamsErr, settingsErr, nodesErr); err != nil {
		return nil, err
	}
	byName := gatherKinds(streams, settings, nodes)
	names := slices.Sorted(maps.Keys(byName))
	scopes := make([]rules.Scope, len(names))
	for i, name := range names {
		scopes[i].Kind = name
	}

	attempts, attemptsErr := e.AttemptsByKind(ctx, reader, span)
	times, timesErr := e.RunTimes(ctx, reader, streams, TimedJobs)
	standings, standingsErr := e.Standings(ctx, scopes)
	if err := cmp.Or(attemptsErr, timesErr, standingsErr); err != nil {
		return nil, err
	}
	kinds := make([]Kind, len(names))
	for i, name := range names {
		kinds[i] = *byName[name]
		kinds[i].Attempts = attemptsOf(attempts[name])
		kinds[i].RunTimes = runTimesOf(times[name])
		kinds[i].Controls = controlsOf(standings[scopes[i]])
	}
	return kinds, nil
}

func gatherKinds(streams []*engine.Stream, settings *queue.Settings, nodes []queue.Node) map[string]*Kind {
	byName := map[string]*Kind{}
	named := func(name string) *Kind {
		if byName[name] == nil {
			byName[name] = &Kind{Name: name, Queues: []string{}, Counts: TotalCounts(nil)}
		}
		return byName[name]
	}
	for _, stream := range streams {
		kind := named(stream.Kind)
		kind.Queues = append(kind.Queues, stream.Queue)
		kind.OldestAge = max(kind.OldestAge, stream.OldestAge)
		for _, state := range queue.States() {
			kind.Counts[state] += stream.Counts[state]
		}
	}
	for _, scope := range scopesOf(settings) {
		if scope.Kind != "" {
			named(scope.Kind)
		}
	}
	for _, node := range nodes {
		for _, name := range node.Kinds {
			if node.Live {
				named(name).Workers++
			}
		}
	}
	return byName
}

func attemptsOf(counted engine.Attempts) Attempts {
	attempts := Attempts{Succeeded: counted.Succeeded, Retried: counted.Retried, Failed: counted.Failed}
	if total := attempts.Total(); total > 0 {
		attempts.FailureRate = float64(total-attempts.Succeeded) / float64(total)
	}
	return attempts
}

func runTimesOf(times []time.Duration) RunTimes {
	if len(times) == 0 {
		return RunTimes{}
	}
	slices.Sort(times)
	const half, most, all = 50, 95, 100
	percentile := func(percent int) time.Duration { return times[(len(times)*percent-1)/all] }
	return RunTimes{Jobs: len(times), Median: percentile(half), P95: percentile(most), Longest: percentile(all)}
}
