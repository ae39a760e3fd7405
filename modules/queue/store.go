package queue

import (
	"context"
	"database/sql"
	"strings"
	"time"
)

// Store keeps jobs. The queue decides retries, backoff, blame, order and ticks; a store enforces leases,
// uniqueness, limits and dependencies, and keeps counts. Programs do not call these methods; package
// storetest checks an implementation.
//
// Each method is atomic, durable once it returns, safe for concurrent use, and small enough to be one
// round trip. It sees only what belongs to its prefix. Times are the database's. Outside a caller's
// transaction, each call may be repeated with the same arguments, even while the first still runs, and
// then has no second effect. An error that wraps neither [ErrBusy] nor [ErrNoReply] means that nothing
// was written, for good.
type Store interface {
	// Insert stores groups of jobs, each all or none and in order, and returns one result for each group.
	// A job whose id is stored already is left as it is. If tx is not nil, the work is done inside it.
	Insert(ctx context.Context, prefix string, tx *sql.Tx, groups [][]NewJob) ([]InsertResult, error)

	// Exchange stores a worker's notes and outcomes, renews its lease, makes due jobs ready and claims jobs.
	// It returns [ErrLeaseLost] if the worker has been evicted or the exchange is out of order.
	Exchange(ctx context.Context, prefix string, exchange *Exchange) (*Reply, error)

	// Complete calls effect and stores the job's success, with the result that effect returns, in one
	// transaction; or it returns effect's error and stores nothing. It returns [ErrLeaseLost], and keeps
	// no effect, unless worker holds the lease. A repeat after a success returns nil and has no effect.
	// Calls must never hold up an Exchange for long.
	Complete(ctx context.Context, prefix string, worker WorkerID, lease Lease, effect func(*sql.Tx) ([]byte, error)) error

	// Pending reports, cheaply and without a write lock, whether an exchange may yield a claim or a
	// revocation that the worker has not been told of.
	Pending(ctx context.Context, prefix string, worker WorkerID, demand Demand) (bool, error)

	// PollInterval is how often a worker should call Pending, unless told otherwise.
	PollInterval() time.Duration

	// Maintain expires and purges one small batch of jobs, and reports what needs a worker's attention.
	// With nothing to do it takes no write lock.
	Maintain(ctx context.Context, prefix string) (*Chores, error)

	// Control applies an action to up to 1,000 jobs. For each it returns nil or why it did not:
	// [ErrNotFound], [ErrWrongState] or a [*DuplicateError].
	Control(ctx context.Context, prefix string, command Command) ([]error, error)

	// Configure stores a setting, or removes it if its values are all zero.
	Configure(ctx context.Context, prefix string, setting Setting) error

	// SaveSchedule replaces a schedule's row and inserts jobs, if the row's version is still previous
	// (zero for a row that does not exist). It reports whether the row now has the new version.
	// A row with no Data is deleted.
	SaveSchedule(ctx context.Context, prefix string, row ScheduleRow, previous int64, jobs []NewJob) (bool, error)

	Reader
}

// Watcher is a [Store] that can spare an idle worker the polls that would find nothing.
type Watcher interface {
	// Watch calls poll, which never blocks, whenever [Store.Pending] may have a new answer:
	// about once an interval, unless it knows better. It returns when ctx ends.
	Watch(ctx context.Context, prefix string, interval time.Duration, poll func())
}

// Reader is the part of a [Store] that only reads, and that a replica can serve.
type Reader interface {
	// Job returns one job in full, or [ErrNotFound].
	Job(ctx context.Context, prefix string, id ID) (*Job, error)
	// Result returns a job's result, or nil. A result outlives its job while a child of the job is stored.
	Result(ctx context.Context, prefix string, id ID) ([]byte, error)
	// List returns the jobs that match, ordered by At and then by id.
	List(ctx context.Context, prefix string, query Query) (*Listing, error)
	// Streams returns the kept counts of each queue and kind that has had a job, sorted by both.
	Streams(ctx context.Context, prefix string) ([]Stream, error)
	// Failures returns the largest groups of failed jobs, the largest first.
	Failures(ctx context.Context, prefix string, limit int) ([]FailureGroup, error)
	// Nodes returns the workers that have not left or been evicted.
	Nodes(ctx context.Context, prefix string) ([]Node, error)
	// History returns the minutes within the given span in which anything happened, and the database's time.
	History(ctx context.Context, prefix string, span time.Duration) ([]Minute, time.Time, error)
	// Settings returns the stored settings, sorted by type and name.
	Settings(ctx context.Context, prefix string) ([]Setting, error)
	// Schedules returns the schedule with the given name, or all by name if that is empty, and the database's time.
	Schedules(ctx context.Context, prefix, name string) ([]ScheduleRow, time.Time, error)
	// Prefixes returns every prefix that has had a job, sorted.
	Prefixes(ctx context.Context) ([]string, error)
}

// StoredQueue returns the name under which a store keeps a prefix's queue.
func StoredQueue(prefix, queue string) string {
	if prefix == "" {
		return queue
	}
	return prefix + "." + queue
}

// WithoutPrefix undoes [StoredQueue].
func WithoutPrefix(storedQueue string) string {
	return storedQueue[strings.IndexByte(storedQueue, '.')+1:]
}

// NewJob is a checked job on its way into a [Store].
type NewJob struct {
	ID          ID
	Kind, Queue string
	Payload     []byte
	Meta        []byte // JSON that the store hands back with each claim; nil for most jobs.
	Priority    int
	MaxAttempts int
	Due         Moment // The zero value means now.
	Deadline    Moment // The zero value means none.
	LimitKey    string // "group:value", or empty.

	UniqueKey   string
	OnDuplicate DuplicatePolicy
	// Replace gives this job's payload and options to a holder that has never been claimed. If the holder
	// has been and is unfinished, this job takes the key and waits for the holder's end.
	Replace bool

	// Parents and Batch name jobs that are stored or come earlier in the group; if one of those proves
	// a duplicate, they stand for its holder. A duplicate's own Parents are dropped, and its holder joins Batch.
	Parents []Parent
	Batch   ID
	Follows Condition // If set, the job is the follow-up of a new batch, which has its id.
}

// Parent is a job that another waits for.
type Parent struct {
	ID   ID
	When Condition
}

// Moment is a time on the database's clock: At if that is set, or else In from now.
type Moment struct {
	At time.Time
	In time.Duration
}

// IsZero reports whether m is the zero value.
func (m Moment) IsZero() bool { return m.At.IsZero() && m.In == 0 }

// Resolve returns the time that m stands for when the database's clock shows now.
func (m Moment) Resolve(now time.Time) time.Time {
	if m.At.IsZero() {
		return now.Add(m.In)
	}
	return m.At
}

// InsertResult is the fate of one group of [Store.Insert]: a receipt for each job, or why none was
// stored, which is a [*DuplicateError], a [*MissingError], [ErrBatchClosed] or [ErrCycle]; or wraps
// [ErrBusy], if another transaction holds one of its keys.
type InsertResult struct {
	Receipts []Receipt
	Err      error
}

// Chores is what [Store.Maintain] found.
type Chores struct {
	Now       time.Time
	Orphans   []Orphan
	Schedules []ScheduleRow // Those that are due.
	Expired   int           // Jobs that this call ended, whose children may now be ready.
	More      bool          // The batch was full.
	// NextDue is how long until the next tick, deadline or end of a lease. Zero means that none is coming.
	NextDue time.Duration
}

// Sooner returns the shorter of two waits, of which zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// Orphan is a worker whose lease has run out or whose process is gone, with the jobs that it holds.
// Its claims have no payload, meta, wait or memo.
type Orphan struct {
	Worker WorkerID
	Number int64 // Its latest exchange.
	Shared bool
	Dead   bool // The store knows that its process is gone.
	Claims []Claim
}

// Command is an [Action] on some jobs.
type Command struct {
	Action  Action
	States  []State // The states in which it applies.
	Targets []Target
}

// Target is a job to act on. If At is set, the job must still have that [Job.At].
type Target struct {
	ID ID
	At time.Time
}

// SettingType says what a [Setting] is about, and so what its name is. The numbers are stored.
type SettingType uint8

// The types of setting.
const (
	SettingPause      SettingType = 1 // Names a queue; Concurrency is 1.
	SettingQueueLimit SettingType = 2 // Names a queue.
	SettingKindLimit  SettingType = 3 // Names a kind.
	SettingGroupLimit SettingType = 4 // Names a group of limit keys, and applies to each by itself.
	SettingKeyLimit   SettingType = 5 // Names one "group:value", and overrides its group's limit.
	SettingRetention  SettingType = 6 // Names a finished state; Per is how long its jobs are kept.
)

// Setting is a row of a store's settings table.
type Setting struct {
	Type SettingType
	Name string
	Limit
}

// ScheduleRow is a recurring job as a store sees it.
type ScheduleRow struct {
	Name    string
	Version int64     // Random, and new at each save.
	NextAt  time.Time // Zero while it is paused.
	Data    []byte    // JSON that only the queue reads.
}

// Query is one page of a [Reader.List]. Its zero fields match every job.
type Query struct {
	Filter            // Without Text and Redact, which the queue applies.
	After     *Cursor // Starts past this position.
	Limit     int
	Ascending bool
	Details   bool // Adds the payload and every error; without it a job has only its latest error.
}

// Listing is the answer to a [Query]. Its jobs have no links, batch, logs, checkpoint or result.
type Listing struct {
	Jobs []*Job
	Now  time.Time
}
