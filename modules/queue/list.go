package queue

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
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

	// Text finds the job with this id, or the holders of this unique key. If there is none, it
	// finds the text, in any letter case, within unique keys, errors and payloads, which reads each job.
	Text string
	// Redact, if set, edits each job before Text is looked for, so that a search cannot find what is hidden.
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

// Count returns the number of jobs that match filter. States, queues and kinds are counted from kept
// totals. Other filters read jobs for up to a second; if that was not enough, exact is false.
func (q *Queue) Count(ctx context.Context, filter Filter) (count int, exact bool, err error) {
	if filter.Since.IsZero() && filter.Until.IsZero() && filter.Batch.IsZero() && filter.Node == 0 && filter.Failure == 0 && filter.Text == "" {
		streams, err := q.Streams(ctx)
		for _, stream := range streams {
			for state, jobs := range stream.Counts {
				if filter.Admits(stream.Queue, stream.Kind, state) {
					count += jobs
				}
			}
		}
		return count, true, err
	}
	began := time.Now()
	err = q.scan(ctx, q.cfg.Reader, filter, Page{}, func(jobs []*Job, _ time.Time, next *Cursor) (bool, error) {
		count, exact = count+len(jobs), next == nil
		return time.Since(began) < searchTime, nil
	})
	return count, exact, err
}

// Admits reports whether the filter's States, Queue and Kind allow the given ones.
func (f *Filter) Admits(queue, kind string, state State) bool {
	return (f.Queue == "" || f.Queue == queue) && (f.Kind == "" || f.Kind == kind) && (len(f.States) == 0 || slices.Contains(f.States, state))
}

// scan reads the list from the page's start on, and hands the matches of each read to visit, with the
// position that it has reached (nil at the end), for as long as visit returns true.
func (q *Queue) scan(ctx context.Context, reader Reader, filter Filter, page Page, visit func(jobs []*Job, now time.Time, next *Cursor) (bool, error)) error {
	list := func(query Query) (*Listing, error) {
		return read(ctx, q, "list jobs", func(ctx context.Context, prefix string) (*Listing, error) { return reader.List(ctx, prefix, query) })
	}
	query := Query{Filter: filter, After: page.After, Limit: cmp.Or(page.Size, MaxPage-1) + 1, Ascending: page.OldestFirst, Details: page.Details}
	query.Text, query.Redact = "", nil
	text, err := lookUp(filter, &query, list)
	if err != nil {
		return err
	}
	if text != "" {
		query.Details, query.Limit = true, 16
	}
	for more := true; more; {
		listing, err := list(query)
		if err != nil {
			return err
		}
		jobs := listing.Jobs
		if query.After = nil; len(jobs) == query.Limit {
			query.After = jobs[len(jobs)-1].cursor()
		}
		if text != "" {
			query.Limit = nextSearchLimit(jobs)
			jobs = slices.DeleteFunc(jobs, func(job *Job) bool { return !job.mentions(text, filter.Redact) })
		}
		if more, err = visit(jobs, listing.Now, query.After); err != nil || query.After == nil {
			return err
		}
	}
	return nil
}

// lookUp turns the filter's text into an exact query if it is an id or a unique key.
// Otherwise it returns the text to search for, in lower case.
func lookUp(filter Filter, query *Query, list func(Query) (*Listing, error)) (text string, err error) {
	exact := *query
	if id, err := ParseID(strings.TrimSpace(filter.Text)); err == nil && !id.IsZero() {
		exact.ID = id
	}
	byKey := *query
	if checkKey("", filter.Text) == nil {
		byKey.UniqueKey = filter.Text
	}
	for _, candidate := range []Query{exact, byKey} {
		if candidate.ID.IsZero() && candidate.UniqueKey == "" {
			continue
		}
		probe := candidate
		probe.After, probe.Limit = nil, 1
		listing, err := list(probe)
		if err != nil {
			return "", err
		}
		if len(listing.Jobs) > 0 && (candidate.UniqueKey == "" || listing.Jobs[0].mentions(strings.ToLower(filter.Text), filter.Redact)) {
			*query = candidate
			return "", nil
		}
	}
	return strings.ToLower(filter.Text), nil
}

// nextSearchLimit sizes a search's next read to about 8 MB, going by the last one.
func nextSearchLimit(jobs []*Job) int {
	largest := 1
	for _, job := range jobs {
		largest = max(largest, len(job.Payload))
	}
	return min(max(8<<20/largest, 2), 4*len(jobs)+2, MaxPage)
}

// mentions looks for text, which is in lower case, in a copy of j that redact has edited.
func (j *Job) mentions(text string, redact func(*Job)) bool {
	if redact != nil {
		copied := *j
		copied.Errors, copied.Payload = slices.Clone(j.Errors), slices.Clone(j.Payload)
		if j.Progress != nil {
			copied.Progress = new(*j.Progress)
		}
		redact(&copied)
		j = &copied
	}
	return strings.Contains(strings.ToLower(j.UniqueKey), text) || bytes.Contains(bytes.ToLower(j.Payload), []byte(text)) ||
		slices.ContainsFunc(j.Errors, func(e AttemptError) bool { return strings.Contains(strings.ToLower(e.Text), text) })
}
