package engine

import (
	"context"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Filter picks jobs as users see them. A job must match every field that is set.
type Filter struct {
	States       []driver.State
	Queue, Kind  string
	Since, Until driver.Time // Bounds of a job's At, both inclusive.
	Batch        driver.ID
	Node         driver.WorkerID
	Failure      int64
	ID           driver.ID
	IDPart       string // The start or the end of an id, in lower case.
	UniqueKey    string
	LimitKey     string // A limit key, or only its group.
}

// Page says which part of a list to read.
type Page struct {
	After     *driver.Position
	Limit     int
	Ascending bool
	Payloads  bool
	Split     *Split // If it is set, it decides where each job stands.
}

// Listing is part of a list. It can have fewer jobs than were asked for, or none, and still go on.
type Listing struct {
	Jobs []*driver.Job    // As [rules.Present] gives them.
	Next *driver.Position // Where to go on. Nil at the end.
	Now  driver.Time
}

// jobTallies asks for the number of stored jobs by queue, kind and state.
var jobTallies = driver.TallyQuery{Measure: rules.MeasureJobs, From: int64(driver.Waiting), To: int64(driver.Expired)}

// lastID comes after every job's id.
var lastID = driver.ID(slices.Repeat([]byte{0xff}, len(driver.ID{})))

// wholeLane is the bounds of a query for every place of a lane.
var wholeLane = driver.PlaceQuery{Before: driver.Position{At: driver.Never}}

func (f *Filter) wants(state driver.State) bool {
	if f.Node != 0 && state != driver.Running || f.Failure != 0 && state != driver.Failed {
		return false
	}
	return len(f.States) == 0 || slices.Contains(f.States, state)
}

func (f *Filter) admits(queue, kind string) bool {
	return (f.Queue == "" || f.Queue == queue) && (f.Kind == "" || f.Kind == kind)
}

func (f *Filter) admitsKey(limitKey string) bool {
	return f.LimitKey == "" || f.LimitKey == limitKey || f.LimitKey == rules.KeyScope(limitKey).Group
}

func (f *Filter) admitsID(id driver.ID) bool {
	if f.IDPart == "" {
		return true
	}
	text := id.String()
	return strings.HasPrefix(text, f.IDPart) || strings.HasSuffix(text, f.IDPart)
}

func (f *Filter) matches(job *driver.Job) bool {
	switch {
	case !f.wants(job.State), !f.admits(job.Queue, job.Kind), !f.admitsID(job.ID),
		job.At < f.Since, f.Until != 0 && job.At > f.Until,
		f.Node != 0 && job.Worker != f.Node, f.Failure != 0 && job.Failure != f.Failure,
		!f.ID.IsZero() && job.ID != f.ID, f.UniqueKey != "" && job.UniqueKey != f.UniqueKey, !f.admitsKey(job.LimitKey):
		return false
	case f.Batch.IsZero():
		return true
	}
	links, err := rules.DecodeLinks(job)
	return err == nil && slices.Contains(links.Batches, f.Batch)
}

// bounds returns the positions between which a page lies.
func (f *Filter) bounds(page Page) driver.PlaceQuery {
	bounds := wholeLane
	if f.Since != 0 {
		bounds.After = driver.Position{At: f.Since - 1, Job: lastID}
	}
	if f.Until != 0 {
		bounds.Before = driver.Position{At: f.Until + 1}
	}
	if page.After != nil {
		bounds = past(bounds, *page.After, !page.Ascending)
	}
	return bounds
}

func within(bounds driver.PlaceQuery, position driver.Position) bool {
	return position.Compare(bounds.After) > 0 && position.Compare(bounds.Before) < 0
}

// List reads part of the list of the jobs that match, which is ordered by their At and then by id.
func (e *Engine) List(ctx context.Context, reader driver.Reader, filter Filter, page Page) (*Listing, error) {
	if !filter.ID.IsZero() || filter.UniqueKey != "" {
		return e.listNamed(ctx, reader, filter, page)
	}
	rows, err := e.Read(ctx, reader, e.sourcesQuery(&filter))
	if err != nil {
		return nil, err
	}
	listing := &Listing{Now: rows.Now}
	if !filter.Batch.IsZero() && len(rows.Jobs) == 0 {
		return listing, nil
	}
	holds := rules.HoldsOf(rows.Workers)
	positions, next, err := e.positionsOf(ctx, reader, &filter, page, rows)
	if err != nil {
		return nil, err
	}
	listing.Next = next

	// Few of the jobs that are read have a given limit key, so their payloads are read only once they match.
	payloadsLater := page.Payloads && filter.LimitKey != ""
	rows, err = e.Read(ctx, reader, &driver.Query{Jobs: distinct(jobsAt(positions)), Payloads: page.Payloads && !payloadsLater})
	if err != nil {
		return nil, err
	}
	stored := jobsByID(rows)
	for _, position := range positions {
		if stored[position.Job] == nil {
			continue
		}
		// A job that stands elsewhere by now, or that runs, belongs to another part of the list.
		job := rules.Present(stored[position.Job], holds, listing.Now)
		if page.Split.PositionOf(job) == position && filter.matches(job) {
			listing.Jobs = append(listing.Jobs, job)
		}
	}
	if payloadsLater {
		err = e.addPayloads(ctx, reader, listing.Jobs)
	}
	return listing, err
}

// positionsOf returns the positions of a page in its order, and where the next page starts.
func (e *Engine) positionsOf(ctx context.Context, reader driver.Reader, filter *Filter, page Page, rows *driver.Rows) (
	positions []driver.Position, next *driver.Position, err error,
) {
	bounds := filter.bounds(page)
	running := filter.running(rules.HoldsOf(rows.Workers), bounds)
	switch {
	case page.Split != nil:
		positions, err = e.steadyPositions(ctx, reader, filter, page, rows)
	case filter.IDPart != "":
		positions, err = e.idPartPositions(ctx, reader, filter.IDPart, e.lanesOf(filter, bounds, rows), running)
	default:
		positions, err = e.merge(ctx, reader, e.lanesOf(filter, bounds, rows), page.Limit, !page.Ascending)
		positions = append(positions, running...)
	}
	slices.SortFunc(positions, order(!page.Ascending))
	if len(positions) >= page.Limit {
		positions = positions[:page.Limit]
		next = new(positions[page.Limit-1])
	}
	return slices.Compact(positions), next, err
}

func (e *Engine) addPayloads(ctx context.Context, reader driver.Reader, jobs []*driver.Job) error {
	query := &driver.Query{Payloads: true}
	for _, job := range jobs {
		query.Jobs = append(query.Jobs, job.ID)
	}
	rows, err := e.Read(ctx, reader, query)
	if err != nil {
		return err
	}
	stored := jobsByID(rows)
	for _, job := range jobs {
		if whole := stored[job.ID]; whole != nil {
			job.Meta, job.Payload = whole.Meta, whole.Payload
		}
	}
	return nil
}

// distinct sorts ids and drops their repeats.
func distinct(ids []driver.ID) []driver.ID {
	slices.SortFunc(ids, driver.ID.Compare)
	return slices.Compact(ids)
}

// running returns the positions of the holds that may be running jobs which match.
func (f *Filter) running(holds rules.Holds, bounds driver.PlaceQuery) (positions []driver.Position) {
	if !f.wants(driver.Running) {
		return nil
	}
	for _, ofJob := range holds {
		for _, hold := range ofJob {
			position := driver.Position{At: hold.StartedAt, Job: hold.Job}
			onNode := f.Node == 0 || f.Node == hold.Worker
			if onNode && within(bounds, position) && f.admits(hold.Queue, hold.Kind) && f.admitsKey(hold.Key) {
				positions = append(positions, position)
			}
		}
	}
	return positions
}

// listNamed lists the few jobs that have an id or a unique key.
func (e *Engine) listNamed(ctx context.Context, reader driver.Reader, filter Filter, page Page) (*Listing, error) {
	ids := []driver.ID{filter.ID}
	if filter.UniqueKey != "" {
		keys := driver.RangeQuery{RecordRange: rules.UniqueKeys(filter.UniqueKey), Limit: everything}
		rows, err := e.Read(ctx, reader, &driver.Query{Ranges: []driver.RangeQuery{keys}})
		if err != nil {
			return nil, err
		}
		ids = nil
		for _, record := range rows.Ranges[0] {
			ids = append(ids, record.Job)
		}
	}
	jobs, now, err := e.Present(ctx, reader, ids, page.Payloads)
	if err != nil {
		return nil, err
	}
	listing, bounds := &Listing{Now: now}, filter.bounds(page)
	for _, job := range jobs {
		if filter.matches(job) && within(bounds, positionOf(job)) {
			listing.Jobs = append(listing.Jobs, job)
		}
	}
	slices.SortFunc(listing.Jobs, func(a, b *driver.Job) int { return order(!page.Ascending)(positionOf(a), positionOf(b)) })
	return listing, nil
}

// Present reads some jobs as users see them. Those that do not exist are left out.
func (e *Engine) Present(ctx context.Context, reader driver.Reader, ids []driver.ID, payloads bool) (
	map[driver.ID]*driver.Job, driver.Time, error,
) {
	query := &driver.Query{Jobs: distinct(ids), Payloads: payloads}
	rows, err := e.Read(ctx, reader, query)
	if err == nil && slices.ContainsFunc(rows.Jobs, func(job *driver.Job) bool { return job.State == driver.Ready }) {
		query.Workers = true // Only they know whether such a job runs.
		rows, err = e.Read(ctx, reader, query)
	}
	if err != nil {
		return nil, 0, err
	}
	jobs, holds := jobsByID(rows), rules.HoldsOf(rows.Workers)
	for id, job := range jobs {
		jobs[id] = rules.Present(job, holds, rows.Now)
	}
	return jobs, rows.Now, nil
}
