package rules

import (
	"encoding/binary"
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

// WorkerData is what a worker's row says.
type WorkerData struct {
	Profile
	StartedAt driver.Time   `json:"started_at,omitempty"` // Zero in the worker's first write, which is its start.
	Lease     time.Duration `json:"lease_ns"`             // How long after the write its jobs are safe from rescue.
	Shared    bool          `json:"shared,omitempty"`     // Other workers run in the same process.
	// Flows has the kinds whose handlers have used durable steps on this worker. Its holds on their jobs are armed.
	Flows []string `json:"flows,omitempty"`

	Holds []Hold  `json:"-"`               // The jobs of earlier exchanges that it still runs. See [storedWorker].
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
	Job       driver.ID
	Ticket    driver.Version
	StartedAt driver.Time
	Worker    driver.WorkerID
	Armed     bool // It stands for [Flow.Armed], which saves each attempt a write.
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

// storedWorker is the JSON of a worker's row. Each exchange writes every hold again, so they are packed.
type storedWorker struct {
	*WorkerData
	Owners []Owner `json:"owners,omitempty"`
	// Packed has for each hold the index of its owner in 4 bytes, its job in 16, and its ticket and its start in 8 each.
	Packed []byte `json:"holds,omitempty"`
}

const packedHold = 4 + 16 + 8 + 8

// Encode returns the stored form.
func (d *WorkerData) Encode() []byte {
	stored := storedWorker{WorkerData: d, Packed: make([]byte, 0, len(d.Holds)*packedHold)}
	indexes := map[Owner]int{}
	for i := range d.Holds {
		hold := &d.Holds[i]
		index, known := indexes[hold.Owner]
		if !known {
			index = len(stored.Owners)
			indexes[hold.Owner], stored.Owners = index, append(stored.Owners, hold.Owner)
		}
		stored.Packed = append(binary.BigEndian.AppendUint32(stored.Packed, uint32(index)), hold.Job[:]...)
		stored.Packed = binary.BigEndian.AppendUint64(stored.Packed, uint64(hold.Ticket))
		stored.Packed = binary.BigEndian.AppendUint64(stored.Packed, uint64(hold.StartedAt))
	}
	return encode(&stored)
}

func (s *storedWorker) holds() (holds []Hold) {
	for packed := range slices.Chunk(s.Packed, packedHold) {
		if len(packed) < packedHold || int(binary.BigEndian.Uint32(packed)) >= len(s.Owners) {
			return nil
		}
		holds = append(holds, Hold{
			Owner:     s.Owners[binary.BigEndian.Uint32(packed)],
			Job:       driver.ID(packed[4:20]),
			Ticket:    driver.Version(binary.BigEndian.Uint64(packed[20:])),
			StartedAt: driver.Time(binary.BigEndian.Uint64(packed[28:])),
		})
	}
	return holds
}

// DecodeWorker reads a worker's row. One that is unreadable has no lease and no holds.
func DecodeWorker(row driver.Worker) *Worker {
	worker := &Worker{ID: row.ID, Version: row.Version, SeenAt: row.At}
	var reader Unit
	stored := storedWorker{WorkerData: &worker.WorkerData}
	reader.decode("worker", row.Data, &stored)
	worker.Holds = stored.holds()
	if worker.StartedAt == 0 {
		worker.StartedAt = row.At
	}
	for _, claim := range row.Claims {
		if claim.Lane < len(worker.Taken) {
			hold := Hold{Job: claim.Job, Ticket: claim.Ticket, StartedAt: row.At, Owner: worker.Taken[claim.Lane]}
			worker.Holds = append(worker.Holds, hold)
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
