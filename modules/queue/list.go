package queue

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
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
	LimitKey     string    // The jobs of one limit key, written "group:key", or of a whole group.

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
	// CutShort means that the list ran out of time before it had filled the page; Next goes on.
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
	c.At = time.UnixMicro(micros).UTC()
	if err != nil || c.ID.UnmarshalText(id) != nil {
		return fmt.Errorf("%.80q is not a cursor; pass the one that came with the previous page", text)
	}
	return nil
}

func cursorAt(position *driver.Position) *Cursor {
	if position == nil {
		return nil
	}
	return &Cursor{At: position.At.UTC(), ID: position.Job}
}

// bound converts a time that a list compares with. No job has a time before 1970, or after the year 9999.
func bound(t time.Time) driver.Time {
	switch {
	case t.IsZero():
		return 0
	case t.Year() < 1970:
		return 1
	case t.Year() > 10_000:
		return driver.Never - 1
	}
	return max(driver.TimeOf(t), 1)
}

// searchTime is how long one call reads jobs in search of text, or counts them.
const searchTime = time.Second

// List returns a page of the jobs that match filter. Each page costs the same however deep it lies.
func (q *Queue) List(ctx context.Context, filter Filter, page Page) (*JobPage, error) {
	page.Size = cmp.Or(page.Size, 50)
	if err := checkRange("the page's size", page.Size, 1, MaxPage); err != nil {
		return nil, fmt.Errorf("queue: list jobs: %w", err)
	}
	result, began := &JobPage{}, time.Now()
	var rows []*driver.Job
	err := q.scan(ctx, filter, page, func(found *engine.Listing) (bool, error) {
		rows = append(rows, found.Jobs...)
		result.Next, result.Now = cursorAt(found.Next), found.Now.UTC()
		if len(rows) > page.Size {
			rows = rows[:page.Size]
			result.Next = &Cursor{At: rows[page.Size-1].At.UTC(), ID: rows[page.Size-1].ID}
		}
		full := len(rows) == page.Size
		result.CutShort = !full && found.Next != nil && time.Since(began) >= searchTime
		return !full && !result.CutShort, nil
	})
	if err != nil {
		return nil, err
	}
	parts := withProgress
	if page.Details || filter.needsSieve() {
		parts |= withAllErrors
	}
	result.Jobs, err = describeJobs(ctx, q.engine, q.cfg.Reader, rows, parts)
	if err != nil {
		return nil, failed("list jobs", err)
	}
	return result, nil
}

// Count returns the number of jobs that match filter. States, queues, kinds and groups of failures are counted
// from kept totals. Other filters read jobs for up to a second; if that was not enough, exact is false.
func (q *Queue) Count(ctx context.Context, filter Filter) (count int, exact bool, err error) {
	if filter.ByStream() {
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
	if filter.isWholeGroup() {
		groups, err := q.engine.Failures(ctx, q.cfg.Reader, countedGroups)
		if err != nil {
			return 0, false, failed("count jobs", err)
		}
		for _, group := range groups {
			if FailureID(group.Latest.Failure) == filter.Failure {
				return group.Count, true, nil
			}
		}
	}
	began := time.Now()
	err = q.scan(ctx, filter, Page{}, func(found *engine.Listing) (bool, error) {
		count, exact = count+len(found.Jobs), found.Next == nil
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
	return f.Since.IsZero() && f.Until.IsZero() && f.Batch.IsZero() && f.Node == 0 && f.Failure == 0 &&
		f.ID.IsZero() && f.UniqueKey == "" && f.LimitKey == "" && f.Text == ""
}

// Admits reports whether the filter's States, Queue and Kind allow the given ones.
func (f *Filter) Admits(queue, kind string, state State) bool {
	return (f.Queue == "" || f.Queue == queue) && (f.Kind == "" || f.Kind == kind) &&
		(len(f.States) == 0 || slices.Contains(f.States, state))
}

// scan reads the list from the page's start on, and hands each part to visit, for as long as that returns true.
func (q *Queue) scan(ctx context.Context, filter Filter, page Page, visit func(*engine.Listing) (bool, error)) error {
	if filter.UniqueKey != "" {
		if err := checkKey("a unique key", filter.UniqueKey); err != nil {
			return failed("list jobs", err)
		}
	}
	query := engine.Filter{
		States: filter.States, Queue: filter.Queue, Kind: filter.Kind, Since: bound(filter.Since), Until: bound(filter.Until),
		Batch: filter.Batch, Node: filter.Node, Failure: int64(filter.Failure), ID: filter.ID, UniqueKey: filter.UniqueKey,
		LimitKey: filter.LimitKey,
	}
	part := engine.Page{Limit: cmp.Or(page.Size, MaxPage-1) + 1, Ascending: page.OldestFirst, Payloads: page.Details}
	if page.After != nil {
		part.After = &driver.Position{At: bound(page.After.At), Job: page.After.ID}
	}
	if filter.needsSieve() {
		part.Payloads, part.Limit = true, firstSearchLimit
	}
	for {
		found, err := q.engine.List(ctx, q.cfg.Reader, query, part)
		if err != nil {
			return failed("list jobs", err)
		}
		part.After, part.Limit = found.Next, nextLimit(part.Limit, found.Jobs)
		if filter.needsSieve() {
			if found.Jobs, err = q.sift(ctx, filter, found.Jobs); err != nil {
				return failed("list jobs", err)
			}
		}
		more, err := visit(found)
		if err != nil || !more || found.Next == nil {
			return err
		}
	}
}

// firstSearchLimit is how many jobs a search reads before it knows how large they are.
const firstSearchLimit = 16

// nextLimit lets the reads of a long scan grow, up to about 8 MB of payloads by the last one.
func nextLimit(limit int, jobs []*driver.Job) int {
	largest := 1
	for _, job := range jobs {
		largest = max(largest, len(job.Payload))
	}
	return min(max(8<<20/largest, 2), 4*limit, MaxPage)
}
