package operate

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// FailingKind is a kind that has failed jobs, or jobs that are being retried, whatever their errors.
type FailingKind struct {
	Name   string `json:"name"`
	Failed int    `json:"failed"`
	// LatestFailed is nil if none has failed. It can also be nil for a kind whose failures are both few and old.
	LatestFailed *queue.Job `json:"latest_failed,omitempty"`
	// Retrying adds up the kind's groups from [queue.Queue.Retrying]. Its Latest is that of the largest, or nil.
	Retrying queue.RetryGroup `json:"retrying,omitzero"`
}

// FailingKinds returns the kinds that are in trouble, those with the most jobs first. Pass it [queue.Queue.Retrying].
// The failed jobs are counted from kept totals, so a kind shows however many groups its errors make.
func FailingKinds(ctx context.Context, q *queue.Queue, retrying []queue.RetryGroup) ([]*FailingKind, error) {
	streams, err := q.Streams(ctx)
	if err != nil {
		return nil, err
	}
	byName := map[string]*FailingKind{}
	named := func(name string) *FailingKind {
		if byName[name] == nil {
			byName[name] = &FailingKind{Name: name}
		}
		return byName[name]
	}
	for _, stream := range streams {
		if failed := stream.Counts[queue.Failed]; failed > 0 {
			named(stream.Kind).Failed += failed
		}
	}
	for _, group := range retrying {
		sum := &named(group.Latest.Kind).Retrying
		sum.Count += group.Count
		sum.Attempts = max(sum.Attempts, group.Attempts)
		if sum.Latest == nil {
			latest := *group.Latest // A caller may redact both the groups and the kinds.
			latest.Errors = slices.Clone(latest.Errors)
			sum.Latest = &latest
		}
	}
	kinds := slices.SortedFunc(maps.Values(byName), func(a, b *FailingKind) int {
		return cmp.Or(b.Failed+b.Retrying.Count-a.Failed-a.Retrying.Count, cmp.Compare(a.Name, b.Name))
	})
	return kinds, addLatestFailed(ctx, q, kinds)
}

// addLatestFailed looks among the latest failures of all kinds, and then asks for each of the largest kinds that is left.
func addLatestFailed(ctx context.Context, q *queue.Queue, kinds []*FailingKind) error {
	const latestJobs, largestKinds = 100, 20
	filter := queue.Filter{States: []queue.State{queue.Failed}}
	latest, err := q.List(ctx, filter, queue.Page{Size: latestJobs})
	if err != nil {
		return err
	}
	for i, kind := range kinds {
		at := slices.IndexFunc(latest.Jobs, func(job *queue.Job) bool { return job.Kind == kind.Name })
		switch {
		case kind.Failed == 0:
		case at >= 0:
			kind.LatestFailed = latest.Jobs[at]
		case i < largestKinds:
			filter.Kind = kind.Name
			kind.LatestFailed, err = firstJob(ctx, q, filter, queue.Page{})
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// firstJob returns the first job of a list, or nil.
func firstJob(ctx context.Context, q *queue.Queue, filter queue.Filter, page queue.Page) (*queue.Job, error) {
	page.Size = 1
	found, err := q.List(ctx, filter, page)
	if err != nil || len(found.Jobs) == 0 {
		return nil, err
	}
	return found.Jobs[0], nil
}

// Variants returns one job for each different error among a sample of one group of failures. More than one means
// that the group is mixed. Errors that differ only in their ids and mail addresses count as the same.
func Variants(sample []*queue.Job) []*queue.Job {
	byWording := firstOfEach(sample, func(text string) any {
		return [2]any{rules.FailureOf("", text), rules.Wording(text)}
	})
	// An id is different in every job. Numbers that keep coming back, such as unknown error codes, tell a cause.
	const leastRepeats = 3
	if byText := firstOfEach(sample, func(text string) any { return Gist(text) }); len(byText)*leastRepeats <= len(sample) {
		return byText
	}
	return byWording
}

func firstOfEach(jobs []*queue.Job, keyOf func(lastError string) any) (firsts []*queue.Job) {
	seen := map[any]bool{}
	for _, job := range jobs {
		if key := keyOf(job.LastError()); !seen[key] {
			seen[key] = true
			firsts = append(firsts, job)
		}
	}
	return firsts
}
