package queue

import "time"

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
	Profile  *Profile      // Set in exchange 1.
	Notes    []Note        // Stored before Outcomes. One whose lease is not the job's latest is ignored.
	Outcomes []Outcome     // One whose lease the worker does not hold is ignored.
	Demand   Demand

	// Leave removes the worker after Outcomes, which must settle every job that it holds.
	Leave bool
	// Evict marks a Leave sent by another worker on a dead one's behalf. It is refused unless
	// the worker is an [Orphan] and Number follows the worker's latest.
	Evict bool
}

// Note is what a handler has reported since the last exchange.
type Note struct {
	Lease
	Progress   *Progress // Nil if unchanged.
	Checkpoint []byte    // Nil if unchanged. Ignored unless the job is still running.
	Logs       []LogLine // Appended; the store keeps a job's last [MaxLogLines].
}

// Demand says which jobs a worker wants. Within a queue, higher priority comes first; then the kind
// and limit key that has waited longest, in the order in which its jobs became ready. A claim takes nothing
// from a paused queue, exceeds no limit, and ends a job that is past its deadline as Expired.
type Demand struct {
	Slots   int      // The most jobs to claim.
	Queues  []string // Earlier queues are emptied first.
	Shares  []int    // If set, each of Queues first gets up to this many slots; the rest go by order.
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
	Meta                 []byte
	Waited               time.Duration // Since the job became ready.
	Memo                 any           // The store's own, for the outcome to bring back.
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
	Failure FailureID // With Failed, the group that the job joins.
	Result  []byte    // With Succeeded; nil if there is none.
	Memo    any       // That of the claim, or nil. It only saves the store work.
}

// Reply is a store's answer to an [Exchange].
type Reply struct {
	Claims []Claim // In the order in which they should start.
	// Revoked lists the worker's jobs that were cancelled or deleted as they ran. Each goes on
	// counting against its limits, and stays listed, until the worker sends an outcome for it.
	Revoked []Lease
	More    bool // The store stopped short, and another exchange may claim more.
	// NextDue is how long until time alone may make a job claimable. Zero means that nothing is coming.
	NextDue time.Duration
}
