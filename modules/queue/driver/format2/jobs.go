// Package format2 turns what the SQLite and SQL Server stores kept in format 2 into changes of today's
// format. A store reads its own old tables into these types, and writes the changes that come out.
package format2

import (
	"encoding/json"
	"log/slog"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Revivable is the stored state of a job that was cancelled for a parent's sake.
const Revivable driver.State = 9

// asMember is the condition of the edge from a member of a batch to the batch's follow-up.
const asMember = 4

// Job is a job of format 2, with all that was kept about it.
type Job struct {
	// Row has the job's own columns, with its queue's name less the prefix. Its State may be Running or
	// [Revivable]. Its Version, Ticket, Errors, Flags and Links are not used.
	Row driver.Job

	HoldsKey    bool        // It holds its unique key.
	HasChildren bool        // A job waits for it, other than as the follow-up of its batch.
	Batches     []driver.ID // The follow-ups of the batches that it is a member of.
	Parents     []Parent    // In any order, without the members of its own batch.
	Gate        *Gate       // Nil if it has none.

	Errors     []Error   // The oldest first.
	Logs       []LogLine // The oldest first.
	Progress   *Progress
	Checkpoint []byte
	Result     []byte
}

// Parent is an edge from a parent to the job.
type Parent struct {
	ID        driver.ID
	Condition int
	State     driver.State // Its stored state, or its last if it is gone.
	Gone      bool
}

// Gate is what a job's edges added up to.
type Gate struct {
	Due                                 driver.Time
	Opened, Sealed                      bool
	Follows                             int // The condition of its batch, or zero.
	Total, Succeeded, Failed, Cancelled int
}

// Error is why an attempt failed.
type Error struct {
	Attempt     int
	At          driver.Time
	Text, Stack string
}

// LogLine is a line of a job's log.
type LogLine struct {
	Attempt int
	At      driver.Time
	Level   int
	Text    string
}

// Progress is how far a job has said that it is.
type Progress struct {
	Fraction float64
	Message  string
}

func newUnit(prefix string) *rules.Unit { return rules.NewUnit(prefix, rules.NewSnapshot(0)) }

func changeOf(u *rules.Unit) *driver.Change {
	change, _ := u.Change()
	return change
}

// Jobs returns the change that stores some jobs of one prefix. No worker may be running any of them.
// The change conflicts if one of the jobs is stored already.
func Jobs(prefix string, jobs []Job) *driver.Change {
	u := newUnit(prefix)
	for i := range jobs {
		adopt(u, &jobs[i])
	}
	return changeOf(u)
}

func adopt(u *rules.Unit, job *Job) {
	row, errors := job.Row, job.Errors
	row.Flags = 0
	switch row.State {
	case Revivable:
		row.State, row.Flags = driver.Cancelled, rules.Revivable
	case driver.Running: // Its worker is lost. That costs an attempt, but never the last.
		errors = append(slices.Clone(errors), Error{Attempt: row.Attempt, At: driver.Now, Text: rules.LostWorker})
		row.State, row.Flags, row.At, row.EnteredAt = driver.Ready, rules.Returned, driver.Now, driver.Now
		row.Crashes++
		row.Attempt = min(row.Attempt, row.MaxAttempts-1)
	case driver.Scheduled:
		row.Flags = rules.FixedDue
	}
	if row.StartedAt != 0 || row.State.Finished() && row.Flags&rules.Revivable == 0 {
		row.Deadline = 0
	}
	if row.State != driver.Failed {
		row.Failure = 0
	}
	if job.HasChildren {
		row.Flags |= rules.Watched
	}
	if job.Result != nil {
		row.Flags |= rules.HasResult
		u.Put(driver.Record{RecordKey: rules.ResultKey(row.ID), Data: job.Result})
	}
	row.Errors = len(errors)
	u.Adopt(&row, linksOf(job))

	if job.HoldsKey {
		u.Put(driver.Record{RecordKey: rules.UniqueKey(row.Kind, row.UniqueKey), Job: row.ID})
	}
	for i, one := range errors {
		content := rules.Error{Attempt: one.Attempt, Text: one.Text, Stack: one.Stack}
		u.Put(driver.Record{RecordKey: rules.ErrorKey(row.ID, i+1), At: one.At, Data: encode(content)})
	}
	adoptReports(u, job)
}

func adoptReports(u *rules.Unit, job *Job) {
	id := job.Row.ID
	if job.Progress != nil {
		u.Put(driver.Record{RecordKey: rules.ProgressKey(id), Data: encode(rules.Progress(*job.Progress))})
	}
	if job.Checkpoint != nil {
		u.Put(driver.Record{RecordKey: rules.CheckpointKey(id), Data: job.Checkpoint})
	}
	var lines []rules.LogLine
	for _, line := range job.Logs {
		lines = append(lines, rules.LogLine{Attempt: line.Attempt, At: line.At.UTC(), Level: slog.Level(line.Level), Text: line.Text})
	}
	if len(lines) > 0 {
		u.AdoptLog(id, lines)
	}
}

func linksOf(job *Job) *rules.Links {
	links := &rules.Links{Batches: job.Batches}
	for _, parent := range job.Parents {
		if parent.Condition == asMember {
			continue
		}
		adopted := rules.Parent{ID: parent.ID, When: rules.Condition(parent.Condition), State: parent.State, Gone: parent.Gone}
		if parent.State == Revivable {
			adopted.State = driver.Cancelled
		} else if !parent.State.Finished() {
			adopted.State = driver.Waiting
		}
		links.Parents = append(links.Parents, adopted)
	}
	slices.SortFunc(links.Parents, rules.CompareParents)

	gate := job.Gate
	if gate == nil {
		return links
	}
	if gate.Follows != 0 {
		links.Batch = rules.Batch{
			When: rules.Condition(gate.Follows), Sealed: gate.Sealed,
			Total: gate.Total, Succeeded: gate.Succeeded, Failed: gate.Failed, Cancelled: gate.Cancelled,
		}
	}
	if !gate.Opened {
		links.Gated, links.Due = true, rules.Due{At: gate.Due}
		if job.Row.State == Revivable || job.Row.State == driver.Cancelled {
			links.Reason = links.Obstacle()
		}
	}
	return links
}

// encode writes one of the rules' own types, none of which can fail to encode.
func encode(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}
