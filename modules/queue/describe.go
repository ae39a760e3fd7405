package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// parts says what to read about a job besides its row and its latest error.
type parts int

const (
	withProgress parts = 1 << iota
	withAllErrors
)

func jobOf(row *driver.Job) *Job {
	job := &Job{
		ID: row.ID, Kind: row.Kind, Queue: row.Queue, State: row.State, Priority: row.Priority,
		Attempt: row.Attempt, MaxAttempts: row.MaxAttempts, Crashes: row.Crashes, ErrorCount: row.Errors,
		Payload: row.Payload, UniqueKey: row.UniqueKey, LimitKey: row.LimitKey, Node: row.Worker,
		CreatedAt: row.CreatedAt.UTC(), StartedAt: row.StartedAt.UTC(), At: row.At.UTC(), EnteredAt: row.EnteredAt.UTC(),
		Deadline: row.Deadline.UTC(), InLine: rules.Is(row, rules.InLine),
	}
	if row.State == Failed {
		job.Failure = FailureID(row.Failure)
	}
	return job
}

// details collects the records that some jobs need, with what to do with each.
type details struct {
	query   driver.Query
	readers []func(*driver.Record) error // There is one for each of the query's records.
}

func (d *details) want(key driver.RecordKey, read func(*driver.Record) error) {
	d.query.Records = append(d.query.Records, key)
	d.readers = append(d.readers, read)
}

func (d *details) wantParts(job *Job, parts parts) {
	numbers := rules.KeptErrors(job.ErrorCount)
	if parts&withAllErrors == 0 {
		numbers = numbers[max(len(numbers)-1, 0):]
	}
	for _, number := range numbers {
		d.want(rules.ErrorKey(job.ID, number), func(record *driver.Record) error {
			stored := AttemptError{Number: number, At: record.At.UTC()}
			err := json.Unmarshal(record.Data, &stored)
			job.Errors = append(job.Errors, stored)
			return err
		})
	}
	if parts&withProgress != 0 && !job.StartedAt.IsZero() {
		d.want(rules.ProgressKey(job.ID), func(record *driver.Record) error { return json.Unmarshal(record.Data, &job.Progress) })
	}
}

// read hands each record that exists to its reader, in the order in which they were wanted.
func (d *details) read(ctx context.Context, e *engine.Engine, reader Reader) (*driver.Rows, error) {
	rows, err := e.Read(ctx, reader, &d.query)
	if err != nil {
		return nil, err
	}
	found := make(map[driver.RecordKey]*driver.Record, len(rows.Records))
	for i := range rows.Records {
		found[rows.Records[i].RecordKey] = &rows.Records[i]
	}
	for i, key := range d.query.Records {
		if record := found[key]; record != nil {
			err = errors.Join(err, d.readers[i](record))
		}
	}
	return rows, err
}

// describeJobs turns rows into jobs, as a list shows them.
func describeJobs(ctx context.Context, e *engine.Engine, reader Reader, rows []*driver.Job, parts parts) ([]*Job, error) {
	jobs := make([]*Job, len(rows))
	described := map[ID]bool{} // A job that moves can come twice in a list, and a query names a record once.
	var d details
	for i, row := range rows {
		jobs[i] = jobOf(row)
		if (row.Errors > 0 || row.StartedAt != 0) && !described[row.ID] {
			described[row.ID] = true
			d.wantParts(jobs[i], parts)
		}
	}
	if len(d.readers) == 0 {
		return jobs, nil
	}
	_, err := d.read(ctx, e, reader)
	return jobs, err
}

// readJob reads one job in full. It starts over, a few times, if the job changes between its reads.
func readJob(ctx context.Context, e *engine.Engine, id ID) (job *Job, err error) {
	const tries = 3
	settled := false
	for try := 0; try < tries && !settled && err == nil; try++ {
		job, settled, err = readJobOnce(ctx, e, id)
	}
	if err != nil {
		return nil, failed("job "+id.String(), err)
	}
	return job, nil
}

func readJobOnce(ctx context.Context, e *engine.Engine, id ID) (_ *Job, settled bool, _ error) {
	found, _, err := e.Present(ctx, e.Store, []ID{id}, true)
	row := found[id]
	if row == nil {
		return nil, false, cmp.Or(err, ErrNotFound)
	}
	job := jobOf(row)
	links, err := rules.DecodeLinks(row)
	if err != nil {
		return nil, false, err
	}
	job.Reason = reasonOf(job.State, links)
	if job.State == Ready || rules.Is(row, rules.Behind) {
		job.Held, job.Behind, err = e.WhyHeld(ctx, row)
		if err != nil {
			return nil, false, err
		}
	}
	if batch := links.Batch; batch.When != 0 {
		job.Batch = &Batch{
			When: batch.When, Total: batch.Total, Succeeded: batch.Succeeded, Failed: batch.Failed, Cancelled: batch.Cancelled,
		}
	}

	d := details{query: driver.Query{Jobs: []ID{id}, Ranges: []driver.RangeQuery{
		{RecordRange: rules.LogChunks(id), Limit: MaxLogLines},
		{RecordRange: rules.Children(id), Limit: MaxChildLinks},
	}}}
	d.wantParts(job, withProgress|withAllErrors)
	d.want(rules.ResultKey(id), keepData(&job.Result))
	d.want(rules.CheckpointKey(id), keepData(&job.Checkpoint))
	rows, err := d.read(ctx, e, e.Store)
	if err != nil {
		return nil, false, err
	}
	settled = len(rows.Jobs) == 1 && rows.Jobs[0].Version == row.Version
	logs, toChildren := rows.Ranges[0], rows.Ranges[1]
	err = errors.Join(job.addLogs(logs), job.addLinks(ctx, e, links, toChildren), job.addTimeline(ctx, e, &links.Flow))
	return job, settled, err
}

func keepData(field *json.RawMessage) func(*driver.Record) error {
	return func(record *driver.Record) error {
		*field = record.Data
		return nil
	}
}

func reasonOf(state State, links *rules.Links) string {
	switch state {
	case Expired:
		return "it did not start by its deadline"
	case Cancelled:
		return cmp.Or(links.Reason, rules.CancelledOnRequest)
	}
	return ""
}

func (j *Job) addLogs(chunks []driver.Record) error {
	for _, chunk := range chunks {
		var lines []LogLine
		if err := json.Unmarshal(chunk.Data, &lines); err != nil {
			return err
		}
		j.Logs = append(j.Logs, lines...)
	}
	j.Logs = j.Logs[max(len(j.Logs)-MaxLogLines, 0):]
	return nil
}

// addLinks reads the job's parents, children and batches.
func (j *Job) addLinks(ctx context.Context, e *engine.Engine, links *rules.Links, toChildren []driver.Record) error {
	below := slices.Clone(links.Batches)
	for _, link := range toChildren {
		below = append(below, rules.LastID(link))
	}
	ids := slices.Clone(below)
	for _, parent := range links.Parents {
		ids = append(ids, parent.ID)
	}
	if len(ids) == 0 {
		return nil
	}
	others, _, err := e.Present(ctx, e.Store, ids, false)
	if err != nil {
		return err
	}
	for _, parent := range links.Parents {
		link := Link{ID: parent.ID, State: parent.State, When: parent.When}
		if row := others[parent.ID]; row != nil && !parent.Gone {
			link.Kind, link.State = row.Kind, row.State
		}
		j.Parents = append(j.Parents, link)
	}
	slices.SortFunc(below, ID.Compare)
	for _, id := range slices.Compact(below) {
		if child := others[id]; child != nil {
			err = errors.Join(err, j.addChild(child, slices.Contains(links.Batches, id)))
		}
	}
	j.Children = j.Children[:min(len(j.Children), MaxChildLinks)]
	return err
}

func (j *Job) addChild(child *driver.Job, isOwnBatch bool) error {
	links, err := rules.DecodeLinks(child)
	for _, parent := range links.Parents {
		if parent.ID == j.ID {
			j.Children = append(j.Children, Link{ID: child.ID, Kind: child.Kind, State: child.State, When: parent.When})
		}
	}
	if isOwnBatch {
		j.Children = append(j.Children, Link{ID: child.ID, Kind: child.Kind, State: child.State, When: AsMember})
	}
	return err
}
