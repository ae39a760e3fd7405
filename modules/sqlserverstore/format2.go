package sqlserverstore

import (
	"net/url"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/driver/format2"
)

// Each function readOld... adds the reads of some rows of format 2 to a batch. Once the batch has run,
// the function that it returns gives the change that stores those rows.

func format2Tables() []string {
	return []string{
		"worker", "job", "job_error", "job_log", "job_result", "unique_key", "link", "gate", "tally", "history", "lane",
		"setting", "key_use", "rate_use", "revoked", "schedule", "purge",
	}
}

// oldText reads free text of format 2, in which an apostrophe stood for a double quote and the rest was percent-encoded.
func (r *row) oldText() string {
	text, err := url.PathUnescape(strings.ReplaceAll(r.text(), "'", `"`))
	r.fail(err)
	return text
}

func (r *row) oldJSON() []byte {
	if text := r.oldText(); text != "" {
		return []byte(text)
	}
	return nil
}

// oldQueue reads a queue's name, which was stored behind its prefix and a dot.
func (r *row) oldQueue() string {
	stored := r.text()
	return stored[strings.IndexByte(stored, '.')+1:]
}

func (r *row) oldJob() format2.Job {
	job := format2.Job{
		Row: driver.Job{
			ID: r.id(), Queue: r.oldQueue(), Kind: r.text(), State: driver.State(r.int()), At: r.time(), EnteredAt: r.time(),
			Priority: r.int(), Attempt: r.int(), MaxAttempts: r.int(), Crashes: r.int(), Worker: driver.WorkerID(r.int64()),
			StartedAt: r.time(), CreatedAt: r.time(), Deadline: r.time(), Failure: r.int64(),
			LimitKey: r.oldText(), UniqueKey: r.oldText(), Meta: r.oldJSON(), Payload: r.oldJSON(),
		},
		Checkpoint: r.oldJSON(), Result: r.oldJSON(), HoldsKey: r.bool(), HasChildren: r.bool(),
	}
	if !r.isNull() {
		job.Progress = &format2.Progress{Fraction: next[float64](r), Message: r.oldText()}
	}
	return job
}

func readOldJobs(b *batch, prefix string) func() *driver.Change {
	var jobs []format2.Job
	index := map[driver.ID]int{}
	b.query("find old jobs", func(row *row) {
		job := row.oldJob()
		index[job.Row.ID] = len(jobs)
		jobs = append(jobs, job)
	})
	details := func(statement string, add func(*format2.Job, *row)) {
		b.query(statement, func(row *row) { add(&jobs[index[row.id()]], row) })
	}
	details("find old gates", func(job *format2.Job, row *row) {
		job.Gate = &format2.Gate{
			Due: row.time(), Opened: row.bool(), Sealed: row.bool(), Follows: row.int(),
			Total: row.int(), Succeeded: row.int(), Failed: row.int(), Cancelled: row.int(),
		}
	})
	details("find old parents", func(job *format2.Job, row *row) {
		parent := format2.Parent{ID: row.id(), Condition: row.int(), State: driver.State(row.int())}
		parent.Gone = parent.State != 0 // The link kept the last state of a parent that was deleted.
		if !parent.Gone {
			parent.State = driver.State(row.int())
		}
		job.Parents = append(job.Parents, parent)
	})
	details("find old batches", func(job *format2.Job, row *row) { job.Batches = append(job.Batches, row.id()) })
	details("find old errors", func(job *format2.Job, row *row) {
		job.Errors = append(job.Errors, format2.Error{Attempt: row.int(), At: row.time(), Text: row.oldText(), Stack: row.oldText()})
	})
	details("find old logs", func(job *format2.Job, row *row) {
		job.Logs = append(job.Logs, format2.LogLine{Attempt: row.int(), At: row.time(), Level: row.int(), Text: row.oldText()})
	})
	return func() *driver.Change { return format2.Jobs(prefix, jobs) }
}

func readOldResults(b *batch, prefix string) func() *driver.Change {
	var results []format2.Result
	b.query("find old results", func(row *row) { results = append(results, format2.Result{Job: row.id(), Data: row.oldJSON()}) })
	return func() *driver.Change { return format2.Results(prefix, results) }
}

func readOldSchedules(b *batch, prefix string) func() *driver.Change {
	var schedules []format2.Schedule
	b.query("find old schedules", func(row *row) {
		schedules = append(schedules, format2.Schedule{Name: row.text(), NextAt: row.time(), Data: row.oldJSON()})
	})
	return func() *driver.Change { return format2.Schedules(prefix, schedules) }
}

func readOldSettings(b *batch, prefix string) func() *driver.Change {
	var settings []format2.Setting
	b.query("find old settings", func(row *row) {
		settings = append(settings, format2.Setting{
			Type: row.int(), Name: row.oldText(), Concurrency: row.int(), Rate: row.int(), Per: row.time().Sub(0),
		})
	})
	var starts []format2.Start
	b.query("find old starts", func(row *row) {
		start := format2.Start{Type: row.int(), Name: row.oldText(), At: row.time(), Expires: row.time(), Jobs: row.int()}
		if start.Name != "" { // Otherwise its limit has been removed, or its key has no job left to name it.
			starts = append(starts, start)
		}
	})
	return func() *driver.Change { return format2.Settings(prefix, settings, starts) }
}

func readOldHistory(b *batch, prefix string) func() *driver.Change {
	const longestWait = 9e18 // In nanoseconds, just short of what a Duration holds.
	var minutes []format2.Minute
	b.query("find old history", func(row *row) {
		minutes = append(minutes, format2.Minute{
			At: row.time(), Waited: time.Duration(min(next[float64](row)*float64(time.Second), longestWait)),
			Started: row.int(), Succeeded: row.int(), Retried: row.int(), Failed: row.int(),
		})
	})
	var streams []format2.Stream
	b.query("find old streams", func(row *row) { streams = append(streams, format2.Stream{Queue: row.oldQueue(), Kind: row.text()}) })
	return func() *driver.Change { return format2.History(prefix, minutes, streams) }
}
