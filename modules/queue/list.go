package queue

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"
)

// Filter picks jobs. A job must match every field that is set.
type Filter struct {
	States       []State
	Queue, Kind  string
	Since, Until time.Time // Bounds of [Job.At], both inclusive.
	Batch        ID        // The jobs in this batch.
	Node         WorkerID  // The jobs that this worker is running.
	Failure      FailureID // The failed jobs in this group.
	ID           ID        // The job with this id.
	UniqueKey    string    // The jobs that hold this key now.

	// Text is looked for, in any letter case, within unique keys, errors and payloads, and at the end
	// of ids. That reads each job. [Queue.Search] chooses between it, ID and UniqueKey.
	Text string
	// Redact, if set, edits each job before Text or UniqueKey is looked for, so that neither finds what is hidden.
	Redact func(*Job)
}

// MaxPage is the most jobs on a page.
const MaxPage = 1000

// Page says which part of a list to return. The zero value is the 50 jobs with the latest [Job.At].
type Page struct {
	Size        int
	After       *Cursor // From the previous page's Next.
	OldestFirst bool
	Details     bool // Adds payloads and all errors; without it a job has only its latest error.
}

// JobPage is one page of a list.
type JobPage struct {
	Jobs []*Job  `json:"jobs"`
	Next *Cursor `json:"next,omitempty"` // Nil on the last page.
	// CutShort means that a search for text ran out of time before it had filled the page; Next goes on.
	CutShort bool      `json:"cut_short,omitempty"`
	Now      time.Time `json:"now"` // The database's time.
}

// Cursor is a position in a list. It stays valid however the jobs change.
type Cursor struct {
	At time.Time
	ID ID
}

func (c Cursor) String() string { return fmt.Sprintf("%d_%v", c.At.UnixMicro(), c.ID) }

// MarshalText implements [encoding.TextMarshaler].
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Cursor) UnmarshalText(text []byte) error {
	at, id, _ := bytes.Cut(text, []byte("_"))
	micros, err := strconv.ParseInt(string(at), 10, 64)
	if c.At = time.UnixMicro(micros).UTC(); err != nil || c.ID.UnmarshalText(id) != nil {
		return fmt.Errorf("%.80q is not a cursor; pass the one that came with the previous page", text)
	}
	return nil
}

func (j *Job) cursor() *Cursor { return &Cursor{At: j.At, ID: j.ID} }

// searchTime is how long one call reads jobs in search of text, or counts them.
const searchTime = time.Second

// List returns a page of the jobs that match filter. Each page costs the same however deep it lies.
func (q *Queue) List(ctx context.Context, filter Filter, page Page) (*JobPage, error) {
	page.Size = cmp.Or(page.Size, 50)
	if err := checkRange("the page's size", page.Size, 1, MaxPage); err != nil {
		return nil, fmt.Errorf("queue: list jobs: %w", err)
	}
	result, began := &JobPage{Jobs: []*Job{}}, time.Now()
	err := q.scan(ctx, q.cfg.Reader, filter, page, func(jobs []*Job, now time.Time, next *Cursor) (bool, error) {
		result.Jobs, result.Next, result.Now = append(result.Jobs, jobs...), next, now
		if len(result.Jobs) > page.Size {
			result.Jobs, result.Next = result.Jobs[:page.Size], result.Jobs[page.Size-1].cursor()
		}
		full := len(result.Jobs) == page.Size
		result.CutShort = !full && next != nil && time.Since(began) >= searchTime
		return !full && !result.CutShort, nil
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// Count returns the number of jobs that match filter. States, queues, kinds and groups of failures are counted
// from kept totals. Other filters read jobs for up to a second; if that was not enough, exact is false.
func (q *Queue) Count(ctx context.Context, filter Filter) (count int, exact bool, err error) {
	return q.count(ctx, q.cfg.Reader, filter)
}

func (q *Queue) count(ctx context.Context, reader Reader, filter Filter) (count int, exact bool, err error) {
	if filter.ByStream() {
		streams, err := read(ctx, q, "count jobs", reader.Streams)
		for _, stream := range streams {
			for state, jobs := range stream.Counts {
				if filter.Admits(stream.Queue, stream.Kind, state) {
					count += jobs
				}
			}
		}
		return count, true, err
	}
	if filter.isWholeGroup() {
		groups, err := q.failures(ctx, reader, countedGroups)
		if at := slices.IndexFunc(groups, func(g FailureGroup) bool { return g.ID == filter.Failure }); at >= 0 {
			return groups[at].Count, true, nil
		} else if err != nil {
			return 0, false, err
		}
	}
	began := time.Now()
	err = q.scan(ctx, reader, filter, Page{}, func(jobs []*Job, _ time.Time, next *Cursor) (bool, error) {
		count, exact = count+len(jobs), next == nil
		return time.Since(began) < searchTime, nil
	})
	return count, exact, err
}

// countedGroups is how many of the largest groups of failures are counted without reading their jobs.
const countedGroups = 200

func (f *Filter) isWholeGroup() bool {
	rest := *f
	rest.Failure = 0
	return f.Failure != 0 && rest.ByStream() && f.Admits("", "", Failed)
}

// ByStream reports whether the filter names nothing but states, a queue and a kind, so that [Queue.Streams] can count its jobs.
func (f *Filter) ByStream() bool {
	return f.Since.IsZero() && f.Until.IsZero() && f.Batch.IsZero() && f.Node == 0 && f.Failure == 0 && f.ID.IsZero() && f.UniqueKey == "" && f.Text == ""
}

// Admits reports whether the filter's States, Queue and Kind allow the given ones.
func (f *Filter) Admits(queue, kind string, state State) bool {
	return (f.Queue == "" || f.Queue == queue) && (f.Kind == "" || f.Kind == kind) && (len(f.States) == 0 || slices.Contains(f.States, state))
}

// scan reads the list from the page's start on, and hands the matches of each read to visit, with the
// position that it has reached (nil at the end), for as long as visit returns true.
func (q *Queue) scan(ctx context.Context, reader Reader, filter Filter, page Page, visit func(jobs []*Job, now time.Time, next *Cursor) (bool, error)) error {
	if filter.UniqueKey != "" {
		if err := checkKey("a unique key", filter.UniqueKey); err != nil {
			return fmt.Errorf("queue: list jobs: %w", err)
		}
	}
	query := Query{Filter: filter, After: page.After, Limit: cmp.Or(page.Size, MaxPage-1) + 1, Ascending: page.OldestFirst, Details: page.Details}
	query.Text, query.Redact = "", nil
	sieve := newSieve(filter)
	if sieve != nil {
		query.Details, query.Limit = true, 16
	}
	for more := true; more; {
		listing, err := read(ctx, q, "list jobs", func(ctx context.Context, prefix string) (*Listing, error) { return reader.List(ctx, prefix, query) })
		if err != nil {
			return err
		}
		jobs := listing.Jobs
		if query.After = nil; len(jobs) == query.Limit {
			query.After = jobs[len(jobs)-1].cursor()
		}
		if sieve != nil {
			query.Limit = nextSearchLimit(jobs)
			jobs = slices.DeleteFunc(jobs, sieve.rejects)
		}
		if more, err = visit(jobs, listing.Now, query.After); err != nil || query.After == nil {
			return err
		}
	}
	return nil
}
