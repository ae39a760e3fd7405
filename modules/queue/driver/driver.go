// Package driver is what a store implements. Programs do not use it: they pass a store to queue.New.
//
// A store holds no rule of the queue. It keeps six kinds of row, reads sets of them ([Query]) and
// writes sets of them ([Change]):
//
//   - A [Job] is found by its id alone.
//   - A [Place] puts a job in a lane, which is a list of jobs in the order of time. Workers take their
//     jobs from lanes, and lists, due times and batches are lanes too.
//   - A [LaneRow] says how long a lane is and where its head stands.
//   - A [Record] is a named piece of JSON: a setting, a link, an error, a result and so on.
//   - A [Worker] has a worker's lease and the jobs that it holds.
//   - A [Tally] is a counter.
//
// The engine reads, decides in Go, and writes a change that is guarded by the versions that it read.
// Package storetest checks an implementation.
package driver

import (
	"context"
	"database/sql"
	"time"
)

// Reader is the part of a store that a replica can serve.
type Reader interface {
	// Read answers a query in one round trip. It sees only committed rows of the prefix. It need not
	// see one snapshot, but it reads the parts in the order of the query's fields.
	Read(ctx context.Context, prefix string, query *Query) (*Rows, error)
}

// Tables reads and writes a store's rows, in transactions of its own or inside a caller's.
type Tables interface {
	Reader
	// Write applies a change whole or not at all, in one round trip. Outside a caller's transaction the
	// change is on disk when Write returns. Write must not alter the change, which may be sent again,
	// nor keep it after a success.
	//
	// An error that wraps [ErrNoReply] leaves it open whether the change was stored. After any other
	// it was not, and a caller's transaction stays usable after [ErrConflict] and [ErrLocked].
	Write(ctx context.Context, prefix string, change *Change) (*Written, error)
}

// Store keeps the rows of any number of queues, each under its prefix. It is safe for concurrent use.
// A write that has a [Change.Worker] carries a lease's renewal, so no other call may starve it.
type Store interface {
	Tables
	// In returns the tables as they are seen from inside a caller's transaction. Only the fields
	// Records, Ranges, Workers and Jobs of a query are used there, and no change takes from a lane.
	In(tx *sql.Tx) Tables
	// Transact runs body in a new transaction, and commits if it returns nil. It returns body's error
	// as it is, unless that came from the database and may pass. It sets no time limit of its own.
	// It may call body again if the transaction was undone, and on another goroutine.
	// A body that calls runtime.Goexit has its writes undone, and harms no other caller.
	Transact(ctx context.Context, body func(tx *sql.Tx, tables Tables) error) error
	// PollInterval is how often an idle worker should look for jobs, unless it is told otherwise.
	PollInterval() time.Duration
}

// Watcher is a [Store] that knows better than a timer when an idle worker should look for jobs.
type Watcher interface {
	// Watch calls look, which never blocks, whenever another process may have written something:
	// about once an interval, unless the store knows better. It returns when ctx ends.
	Watch(ctx context.Context, prefix string, interval time.Duration, look func())
}

// Coroner is a [Store] that can tell that a worker's process is gone before its lease runs out.
type Coroner interface {
	// Dead reports true only if it is certain.
	Dead(worker WorkerID) bool
}
