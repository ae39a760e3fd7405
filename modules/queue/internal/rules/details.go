package rules

import (
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// A job keeps its first and its latest errors, and the latest lines of its log.
const (
	FirstErrors  = 5
	LatestErrors = 15
	MaxLogLines  = 500
)

// Details is every record that goes when its job does.
func Details(job driver.ID) driver.RecordRange { return Starting(TypeDetail, job.String()+"/") }

func detailKey(job driver.ID, part string) driver.RecordKey {
	return driver.RecordKey{Type: TypeDetail, Name: job.String() + "/" + part}
}

// OwnerOfDetail returns the job that a record of the type [TypeDetail] belongs to.
func OwnerOfDetail(record driver.Record) driver.ID {
	owner, _, _ := strings.Cut(record.Name, "/")
	id, _ := driver.ParseID(owner) // The zero id names no job.
	return id
}

// CheckpointKey names the record of a job's checkpoint.
func CheckpointKey(job driver.ID) driver.RecordKey { return detailKey(job, "checkpoint") }

// ProgressKey names the record of a job's [Progress].
func ProgressKey(job driver.ID) driver.RecordKey { return detailKey(job, "progress") }

// ErrorKey names the record of one [Error] of a job. They are numbered from 1.
func ErrorKey(job driver.ID, number int) driver.RecordKey {
	return detailKey(job, fmt.Sprintf("error/%010d", number))
}

// KeptErrors returns the numbers of the errors that a job keeps, out of the given count.
func KeptErrors(count int) (numbers []int) {
	for number := 1; number <= count; number++ {
		if number > FirstErrors {
			number = max(number, count-LatestErrors+1)
		}
		numbers = append(numbers, number)
	}
	return numbers
}

// LogChunks is the records of a job's log, the oldest first. Each has a JSON array of [LogLine].
func LogChunks(job driver.ID) driver.RecordRange { return Starting(TypeDetail, job.String()+"/log/") }

func logChunkKey(job driver.ID, number int) driver.RecordKey {
	return detailKey(job, fmt.Sprintf("log/%010d", number))
}

func logIndexKey(job driver.ID) driver.RecordKey { return detailKey(job, "logs") }

// Error is why an attempt failed. Its record has its time.
type Error struct {
	Attempt int    `json:"attempt"`
	Text    string `json:"text"`
	Stack   string `json:"stack,omitempty"`
}

// Progress is how far a job has said that it is.
type Progress struct {
	Fraction float64 `json:"fraction"`
	Message  string  `json:"message,omitempty"`
}

// LogLine is a line of a job's log.
type LogLine struct {
	Attempt int        `json:"attempt"`
	At      time.Time  `json:"at"`
	Level   slog.Level `json:"level"`
	Text    string     `json:"text"`
}

// logIndex says which chunks a job's log has, so that it can be trimmed without reading them.
type logIndex struct {
	First int   `json:"first"` // The number of the oldest chunk.
	Lines []int `json:"lines"` // The length of each.
}

func (u *Unit) addError(job *Job, outcome *Outcome) {
	job.Errors++
	content := Error{Attempt: job.Attempt, Text: outcome.Error, Stack: outcome.Stack}
	record := driver.Record{RecordKey: ErrorKey(job.ID, job.Errors), Data: encode(content)}
	if outcome.State != driver.Failed {
		record.Due = driver.Now // Nothing falls due. This lets a query by time find the jobs that are being retried.
	}
	u.Put(record)
	if dropped := job.Errors - LatestErrors; dropped > FirstErrors {
		u.Drop(ErrorKey(job.ID, dropped))
	}
	if outcome.State != driver.Failed {
		u.countForKind(MeasureRetried, job.Kind, 1)
	}
}

// Report is what a running handler has said since its last report.
type Report struct {
	Hold       *Hold
	Progress   *Progress // Nil if it has not changed.
	Checkpoint []byte    // Nil if it has not changed.
	Logs       []LogLine
}

// Store keeps a report. A job that was cancelled takes reports until its handler has returned.
// The error is [ErrCancelled] if the job has been deleted, or [ErrLeaseLost] if it has passed to another attempt.
func (u *Unit) Store(report *Report) error {
	hold := report.Hold
	if len(report.Logs) > 0 {
		u.Record(logIndexKey(hold.Job)) // It is read together with the job.
	}
	job := u.Job(hold.Job)
	if job == nil {
		return ErrCancelled
	}
	running := hold.Covers(&job.Job) || job.is(Revoked) && hold.Ended(&job.Job)
	if !running && (report.Checkpoint != nil || !hold.Ended(&job.Job)) {
		return ErrLeaseLost
	}
	job.pinned = true
	if report.Progress != nil {
		u.Put(driver.Record{RecordKey: ProgressKey(job.ID), Data: encode(report.Progress)})
	}
	if report.Checkpoint != nil {
		u.Put(driver.Record{RecordKey: CheckpointKey(job.ID), Data: report.Checkpoint})
	}
	if len(report.Logs) > 0 {
		u.appendLog(job.ID, report.Logs)
	}
	return nil
}

// appendLog adds a chunk, and drops the oldest ones for as long as the rest have enough lines.
func (u *Unit) appendLog(job driver.ID, lines []LogLine) {
	var index logIndex
	indexKey := logIndexKey(job)
	if stored := u.Record(indexKey); stored != nil {
		u.decode("index of a log", stored.Data, &index)
	}
	u.Put(driver.Record{RecordKey: logChunkKey(job, index.First+len(index.Lines)), Data: encode(lines)})
	index.Lines = append(index.Lines, len(lines))
	total := 0
	for _, length := range index.Lines {
		total += length
	}
	for total-index.Lines[0] >= MaxLogLines {
		u.Drop(logChunkKey(job, index.First))
		total -= index.Lines[0]
		index.First, index.Lines = index.First+1, index.Lines[1:]
	}
	u.Put(driver.Record{RecordKey: indexKey, Data: encode(index)})
}
