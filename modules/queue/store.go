package queue

import (
	"context"
	"database/sql"
	"time"
)

// Store keeps jobs. The queue decides retries, backoff, blame and order; a store enforces leases
// and keeps counts. Programs do not call these methods; package storetest checks an implementation.
//
// Each method is atomic, durable once it returns, safe for concurrent use, and small enough to be one
// round trip. Times are the database's. Outside a caller's transaction, each call may be repeated with
// the same arguments, even while the first still runs, and then has no second effect.
// An error that wraps neither [ErrBusy] nor [ErrNoReply] means that nothing was written, for good.
type Store interface {
	// Insert stores groups of jobs, each all or none, and returns one result for each group.
	// A job whose id is stored already is left as it is. If tx is not nil, the work is done inside it.
	Insert(ctx context.Context, tx *sql.Tx, groups [][]NewJob) ([]InsertResult, error)

	// Exchange stores a worker's outcomes, renews its lease, makes due jobs ready and claims jobs.
	// It returns [ErrLeaseLost] if the worker has been evicted or the exchange is out of order.
	Exchange(ctx context.Context, exchange *Exchange) (*Reply, error)

	// Complete calls effect and stores outcome in one transaction, or returns effect's error and stores
	// nothing. It returns [ErrLeaseLost], without the effect, unless worker holds the lease. A repeat
	// after a success returns nil without calling effect. Calls must never hold up an Exchange for long.
	Complete(ctx context.Context, worker WorkerID, outcome Outcome, effect func(*sql.Tx) error) error

	// Pending reports, cheaply and without a write lock, whether an exchange may yield anything.
	Pending(ctx context.Context, demand Demand) (bool, error)

	// PollInterval is how often an idle worker should call Pending, unless told otherwise.
	PollInterval() time.Duration

	// Maintain reports what needs a worker's attention. With nothing to do it takes no write lock.
	Maintain(ctx context.Context) (*Chores, error)

	Reader
}

// Reader is the part of a [Store] that only reads.
type Reader interface {
	// Job returns one job with its errors, or [ErrNotFound].
	Job(ctx context.Context, id ID) (*Job, error)
	// Streams returns the kept counts of each queue and kind that has had a job.
	Streams(ctx context.Context) ([]Stream, error)
}

// NewJob is a checked job on its way into a [Store].
type NewJob struct {
	ID          ID
	Kind, Queue string
	Payload     []byte
	Priority    int
	MaxAttempts int
	Due         Moment // The zero value means now.
}

// Moment is a time on the database's clock: At if that is set, or else In from now.
type Moment struct {
	At time.Time
	In time.Duration
}

// Resolve returns the time that m stands for when the database's clock shows now.
func (m Moment) Resolve(now time.Time) time.Time {
	if m.At.IsZero() {
		return now.Add(m.In)
	}
	return m.At
}

// InsertResult is the fate of one group of [Store.Insert]: a receipt for each job, or why none was stored.
type InsertResult struct {
	Receipts []Receipt
	Err      error
}

// WorkerID is a random number of at least 1<<62. A worker that has lost its lease takes a new one.
type WorkerID int64

// Exchange is one cycle of a worker's talk with its store.
type Exchange struct {
	Worker WorkerID
	// Number counts the worker's exchanges. Number 1 registers the worker, and neither claims nor
	// settles jobs. A repeat of the latest number changes no job and returns the same claims.
	Number   int64
	Lease    time.Duration // How long from now the worker's jobs are safe from rescue.
	Shared   bool          // Whether other workers run in the same process.
	Outcomes []Outcome     // One whose lease the worker does not hold is ignored.
	Demand   Demand

	// Leave removes the worker after Outcomes, which must settle every job that it holds.
	Leave bool
	// Evict marks a Leave sent by another worker on a dead one's behalf. It is refused unless
	// the lease has run out and Number follows the worker's latest.
	Evict bool
}

// Demand says which jobs a worker wants. Within a queue, higher priority comes first; then the kind
// that has waited longest, in the order in which its jobs became ready.
type Demand struct {
	Slots   int      // The most jobs to claim.
	Queues  []string // Earlier queues are emptied first.
	Kinds   []string // Sorted.
	Suspect bool     // Whether one of the jobs may be a crash suspect.
}

// Lease is the right to settle one attempt at one job.
type Lease struct {
	Job   ID
	Token int64 // Made by the store; it differs between any two claims of the job by one worker.
}

// Claim is a job that a worker now holds. Claiming spends an attempt.
type Claim struct {
	Lease
	Kind, Queue          string
	Payload              []byte
	Attempt, MaxAttempts int
	Crashes              int
}

// SuspectCrashes is the number of crashes that makes a job a suspect, which runs apart from other suspects.
const SuspectCrashes = 2

// Outcome ends an attempt.
type Outcome struct {
	Lease
	// State is Succeeded, Failed, Scheduled (after Delay, behind jobs that are ready by then),
	// or Ready (ahead of jobs enqueued after it).
	State   State
	Delay   time.Duration
	Refund  bool   // Gives the attempt back.
	Crashed bool   // Adds one to the job's crashes.
	Error   string // If not empty, kept among the job's errors.
	Stack   string
}

// Reply is a store's answer to an [Exchange].
type Reply struct {
	Claims []Claim // In the order in which they should start.
	// NextDue is how long until time alone may make a job claimable. Zero means that nothing is coming.
	NextDue time.Duration
}

// Chores is what [Store.Maintain] found.
type Chores struct {
	Orphans []Orphan
	// NextDue is how long until time alone may bring another chore. Zero means that nothing is coming.
	NextDue time.Duration
}

// Orphan is a worker whose lease has run out, with the jobs that it holds (without payloads).
type Orphan struct {
	Worker WorkerID
	Number int64 // Its latest exchange.
	Shared bool
	Claims []Claim
}

// Stream is the jobs of one kind on one queue.
type Stream struct {
	Queue  string `json:"queue"`
	Kind   string `json:"kind"`
	Counts Counts `json:"counts"`
}
