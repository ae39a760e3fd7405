package queue

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Filter picks jobs. A job must match every field that is set.
type Filter struct {
	States       []State
	Queue, Kind  string
	Since, Until time.Time // They bound [Job.At], and both are inclusive.
	Batch        ID        // It picks the jobs in this batch.
	Node         WorkerID  // It picks the jobs that this worker is running.
	Failure      FailureID // It picks the failed jobs in this group.
	ID           ID        // It picks the job with this id.
	IDPart       string    // It picks the jobs whose ids start or end with this. It goes through all ids, but reads no other jobs.
	UniqueKey    string    // It picks the jobs that hold this key now.
	LimitKey     string    // It picks the jobs of one limit key, written "group:key", or of a whole group.

	// Text is looked for, in any letter case, within keys, errors and payloads, and at either end
	// of ids. That reads each job. [Queue.Search] chooses between it and the fields that are quicker.
	Text string
	// Redact, if set, edits each job before a text or a key is looked for, so that no search finds what is hidden.
	Redact func(*Job)
}

// MaxPage is the most jobs on a page.
const MaxPage = 1000

const defaultPage = 50

// Page says which part of a list to return. The zero value is the 50 jobs with the latest [Job.At].
type Page struct {
	Size        int
	After       *Cursor // To go on from a page, set it to that page's Next.
	OldestFirst bool
	Details     bool // It adds payloads and all errors. Without it, a job has only its latest error.

	// Steady keeps each job on one page while workers move it from state to state. The jobs that were unfinished when
	// the first page was read then count as the latest, in the order of their ids. It has no effect on a list of
	// one state, or while more than 50,000 jobs are unfinished; [JobPage.Steady] tells.
	Steady bool
}

// JobPage is one page of a list.
type JobPage struct {
	Jobs []*Job  `json:"jobs"`
	Next *Cursor `json:"next,omitempty"` // Nil on the last page.
	// CutShort means that the list ran out of time before it had filled the page; Next goes on.
	CutShort bool      `json:"cut_short,omitempty"`
	Now      time.Time `json:"now"`              // This is the time on the database's clock.
	Steady   bool      `json:"steady,omitempty"` // The list has the order of [Page.Steady].
}

// Cursor is a position in a list. It stays valid however the jobs change.
type Cursor struct {
	At time.Time
	ID ID

	split driver.Time // For a steady list, this is the time of its [engine.Split].
}

func (c Cursor) String() string {
	text := fmt.Sprintf("%d_%v", c.At.UnixMicro(), c.ID)
	if c.split != 0 {
		text += fmt.Sprintf("_%d", c.split)
	}
	return text
}

// MarshalText implements [encoding.TextMarshaler].
func (c Cursor) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (c *Cursor) UnmarshalText(text []byte) error {
	atText, rest, _ := strings.Cut(string(text), "_")
	idText, splitText, _ := strings.Cut(rest, "_")
	at, atErr := strconv.ParseInt(atText, 10, 64)
	id, idErr := ParseID(idText)
	split, splitErr := strconv.ParseUint(cmp.Or(splitText, "0"), 10, 62)
	if cmp.Or(atErr, idErr, splitErr) != nil {
		return fmt.Errorf("%.80q is not a cursor; pass the one that came with the previous page", text)
	}
	*c = Cursor{At: time.UnixMicro(at).UTC(), ID: id, split: driver.Time(split)}
	return nil
}

func cursorAt(position *driver.Position, split *engine.Split) *Cursor {
	if position == nil {
		return nil
	}
	cursor := &Cursor{At: position.At.UTC(), ID: position.Job}
	if split != nil {
		cursor.split = split.At
	}
	return cursor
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
	page.Size = cmp.Or(page.Size, defaultPage)
	if err := checkRange("the page's size", page.Size, 1, MaxPage); err != nil {
		return nil, fmt.Errorf("queue: list jobs: %w", err)
	}
	split, err := q.splitOf(ctx, filter, page)
	if err != nil {
		return nil, failed("list jobs", err)
	}
	result, began := &JobPage{Steady: split != nil}, time.Now()
	var rows []*driver.Job
	err = q.scan(ctx, filter, page, split, func(found *engine.Listing) (bool, error) {
		rows = append(rows, found.Jobs...)
		result.Next, result.Now = cursorAt(found.Next, split), found.Now.UTC()
		if len(rows) > page.Size {
			rows = rows[:page.Size]
			result.Next = cursorAt(new(split.PositionOf(rows[page.Size-1])), split)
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

// splitOf returns what keeps a list steady, or nil if it is in the plain order of time.
func (q *Queue) splitOf(ctx context.Context, filter Filter, page Page) (*engine.Split, error) {
	if page.After != nil && page.After.split != 0 {
		return &engine.Split{At: page.After.split}, nil
	}
	oneState := len(filter.States) == 1 || filter.Failure != 0 || filter.Node != 0
	named := !filter.ID.IsZero() || filter.IDPart != "" || filter.UniqueKey != ""
	if !page.Steady || page.After != nil || oneState || named {
		return nil, nil
	}
	query, err := filter.forEngine()
	if err != nil {
		return nil, err
	}
	return q.engine.NewSplit(ctx, q.cfg.Reader, query)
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
	err = q.scan(ctx, filter, Page{}, nil, func(found *engine.Listing) (bool, error) {
		count += len(found.Jobs)
		exact = found.Next == nil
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
		f.ID.IsZero() && f.IDPart == "" && f.UniqueKey == "" && f.LimitKey == "" && f.Text == ""
}

// Admits reports whether the filter's States, Queue and Kind allow the given ones.
func (f *Filter) Admits(queue, kind string, state State) bool {
	return (f.Queue == "" || f.Queue == queue) && (f.Kind == "" || f.Kind == kind) &&
		(len(f.States) == 0 || slices.Contains(f.States, state))
}

// forEngine refuses the keys that no job can have, since a store may not even be able to look for them.
func (f *Filter) forEngine() (_ engine.Filter, err error) {
	if f.UniqueKey != "" {
		err = checkKey("a unique key", f.UniqueKey)
	}
	if scope := Scope(rules.KeyScope(f.LimitKey)); scope.Key != "" {
		err = cmp.Or(err, scope.validate())
	}
	return engine.Filter{
		States: f.States, Queue: f.Queue, Kind: f.Kind, Since: bound(f.Since), Until: bound(f.Until),
		Batch: f.Batch, Node: f.Node, Failure: int64(f.Failure),
		ID: f.ID, IDPart: strings.ToLower(f.IDPart), UniqueKey: f.UniqueKey, LimitKey: f.LimitKey,
	}, err
}

// scan reads the list from the page's start on, and hands each part to visit, for as long as that returns true.
func (q *Queue) scan(
	ctx context.Context, filter Filter, page Page, split *engine.Split, visit func(*engine.Listing) (bool, error),
) error {
	query, err := filter.forEngine()
	if err != nil {
		return failed("list jobs", err)
	}
	part := engine.Page{Limit: cmp.Or(page.Size, MaxPage-1) + 1, Ascending: page.OldestFirst, Payloads: page.Details, Split: split}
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
			found.Jobs, err = q.sift(ctx, filter, found.Jobs)
			if err != nil {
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
	const payloadBytes, growth = 8 << 20, 4
	largest := 1
	for _, job := range jobs {
		largest = max(largest, len(job.Payload))
	}
	return min(max(payloadBytes/largest, 2), growth*limit, MaxPage)
}
