package rules

import (
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Profile is what a worker says about itself.
type Profile struct {
	Name   string   `json:"name"`
	Slots  int      `json:"slots"`
	Queues []string `json:"queues"`
	Kinds  []string `json:"kinds"`
}

// WorkerData is the JSON of a worker's row.
type WorkerData struct {
	Profile
	StartedAt driver.Time   `json:"started_at,omitempty"` // Zero in the worker's first write, which is its start.
	Lease     time.Duration `json:"lease_ns"`             // How long after the write its jobs are safe from rescue.
	Shared    bool          `json:"shared,omitempty"`     // Other workers run in the same process.
	// Flows has the kinds whose handlers have used durable steps on this worker. Its holds on their jobs are armed.
	Flows []string `json:"flows,omitempty"`

	Holds []Hold  `json:"holds,omitempty"` // The jobs of earlier exchanges that it still runs.
	Taken []Owner `json:"taken,omitempty"` // What the lanes of the row's own claims are, by index.
}

// Owner is the queue, kind and limit key whose limits a job counts against.
type Owner struct {
	Queue string `json:"q"`
	Kind  string `json:"k"`
	Key   string `json:"l,omitempty"`
}

// Hold is a worker's right to settle one attempt at a job. It counts against limits until the worker
// gives it up, even if the job has been cancelled.
type Hold struct {
	Job       driver.ID       `json:"j"`
	Ticket    driver.Version  `json:"t"`
	StartedAt driver.Time     `json:"s"`
	Worker    driver.WorkerID `json:"-"`
	Armed     bool            `json:"-"` // It stands for [Flow.Armed], which saves each attempt a write.
	Owner
}

// Covers reports whether the job is still running under this hold.
func (h *Hold) Covers(job *driver.Job) bool {
	return job != nil && job.State == driver.Ready && job.Ticket == h.Ticket
}

// Ended reports whether the hold's attempt is the latest that the job's row tells of.
func (h *Hold) Ended(job *driver.Job) bool {
	return job != nil && job.Worker == h.Worker && job.StartedAt == h.StartedAt
}

// Worker is a worker's row, decoded. Its Holds include the row's own claims.
type Worker struct {
	WorkerData
	ID      driver.WorkerID
	Version driver.Version
	SeenAt  driver.Time
}

// Expires returns when the worker's lease runs out.
func (w *Worker) Expires() driver.Time { return w.SeenAt.Add(w.Lease) }

// Encode returns the stored form.
func (d *WorkerData) Encode() []byte { return encode(d) }

// DecodeWorker reads a worker's row. One that is unreadable has no lease and no holds.
func DecodeWorker(row driver.Worker) *Worker {
	worker := &Worker{ID: row.ID, Version: row.Version, SeenAt: row.At}
	var reader Unit
	reader.decode("worker", row.Data, &worker.WorkerData)
	if worker.StartedAt == 0 {
		worker.StartedAt = row.At
	}
	for _, claim := range row.Claims {
		if claim.Lane < len(worker.Taken) {
			worker.Holds = append(worker.Holds, Hold{Job: claim.Job, Ticket: claim.Ticket, StartedAt: row.At, Owner: worker.Taken[claim.Lane]})
		}
	}
	for i := range worker.Holds {
		worker.Holds[i].Worker = row.ID
		worker.Holds[i].Armed = slices.Contains(worker.Flows, worker.Holds[i].Kind)
	}
	return worker
}

// Holds finds the hold under which a job runs.
type Holds map[driver.ID][]Hold

// HoldsOf gathers the holds of some workers.
func HoldsOf(rows []driver.Worker) Holds {
	holds := Holds{}
	for _, row := range rows {
		for _, hold := range DecodeWorker(row).Holds {
			holds[hold.Job] = append(holds[hold.Job], hold)
		}
	}
	return holds
}

// Of returns the hold that covers a job, if it is running.
func (h Holds) Of(job *driver.Job) (hold Hold, running bool) {
	for _, hold := range h[job.ID] {
		if hold.Covers(job) {
			return hold, true
		}
	}
	return Hold{}, false
}

// Workers returns every worker's row.
func (u *Unit) Workers() []driver.Worker {
	if !u.snapshot.hasWorkers {
		u.wants.Workers = true
		u.wanting = true
	}
	return u.snapshot.workers
}

// holdOf returns the hold that covers a job, if it is running.
func (u *Unit) holdOf(job *Job) (hold Hold, running bool) {
	if job.State != driver.Ready || job.Ticket == u.version {
		return Hold{}, false
	}
	workers := u.Workers()
	if u.snapshot.holds == nil {
		u.snapshot.holds = HoldsOf(workers)
	}
	return u.snapshot.holds.Of(&job.Job)
}
