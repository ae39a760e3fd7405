// Package rules holds the rules of the queue, as plain Go over values. It never talks to a database.
//
// A rule runs on a [Unit], which shows it the rows of a [Snapshot] and collects its edits. When a rule
// asks for a row that has not been read, the unit says that there is none, and remembers the question.
// The engine then reads all such rows at once, and runs the rule again from the start. Once a run has
// asked for nothing new, [Unit.Change] gives its edits, guarded by the versions of what it read.
package rules

import "github.com/jobmill/jobmill/modules/queue/driver"

// Snapshot is the rows that have been read for one decision. Rules never alter it.
type Snapshot struct {
	Now driver.Time // The database's clock at the latest read. Zero if nothing has been read.

	jobs       map[driver.ID]*driver.Job // A nil entry is known not to exist, here and below.
	records    map[driver.RecordKey]*driver.Record
	ranges     map[driver.RangeQuery][]driver.Record
	workers    []driver.Worker
	hasWorkers bool

	// These are made from the rows when they are first needed.
	holds Holds
	links map[string]*Links // By their JSON.
}

// NewSnapshot returns a snapshot that knows nothing yet, with room for the given number of jobs.
func NewSnapshot(jobs int) *Snapshot {
	return &Snapshot{jobs: make(map[driver.ID]*driver.Job, jobs)}
}

// AddJob adds a row that the caller has already, such as that of a claim.
func (s *Snapshot) AddJob(job *driver.Job) { s.jobs[job.ID] = job }

// Add takes in the answer to a query.
func (s *Snapshot) Add(query *driver.Query, rows *driver.Rows) {
	s.Now = rows.Now
	for _, id := range query.Jobs {
		s.jobs[id] = nil
	}
	for _, key := range query.Records {
		set(&s.records, key, nil)
	}
	// A job that a record points to may exist although it did not come with it, so only a read by its id proves it gone.
	s.AddRecords(rows.Records)
	for _, job := range rows.Jobs {
		s.jobs[job.ID] = job
	}
	for i, records := range rows.Ranges {
		set(&s.ranges, query.Ranges[i], records)
		s.AddRecords(records)
	}
	if query.Workers {
		s.workers, s.hasWorkers, s.holds = rows.Workers, true, nil
	}
}

// AddRecords adds records that the caller has already.
func (s *Snapshot) AddRecords(records []driver.Record) {
	for i := range records {
		set(&s.records, records[i].RecordKey, &records[i])
	}
}
