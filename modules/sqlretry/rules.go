package sqlretry

import (
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"slices"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/jobmill/jobmill/modules/work"
)

// Rule says what [DB.Do] may assume of the work that it repeats.
type Rule uint8

const (
	// Write is for one statement that must not take effect twice. It is repeated when the server
	// refused it or rolled it back. Use [DB.Transact] for several statements.
	Write Rule = iota
	// Read is for work that changes nothing. It is also repeated after a timeout or a lost connection.
	Read
	// Idempotent is for a write that is safe to repeat even while the first try still runs.
	// It is repeated whenever a Read is.
	Idempotent
	// transaction is for Transact, where nothing has taken effect before the commit is sent.
	transaction
)

// judge says whether to try again and, if not, whether the outcome is unknown.
func (r Rule) judge(f fault, err error) (retry, unknown bool) {
	if f == none || work.IsPermanent(err) {
		return false, false
	}
	if r == Read || r == Idempotent {
		return f != cancelled, false
	}
	// The driver answers ErrBadConn only for a request that it could not send.
	if f.refused() || f == unreached || errors.Is(err, driver.ErrBadConn) {
		return true, false
	}
	if _, committing := errors.AsType[commitError](err); r == Write || committing {
		return false, true
	}
	return f.losesConnection(), false
}

// fault is the kind of a failure, in rising order of doubt about what became of the command.
type fault uint8

const (
	none        fault = iota // Waiting will not cure it.
	contended                // The server rolled the command back, for want of a lock or of memory.
	throttled                // The server refused the command.
	misdirected              // The server refused the command, since it is no longer the primary.
	unreached                // There was no connection to send the command on.
	broken                   // The connection ended.
	unavailable              // The database is failing over, paused or offline.
	timedOut                 // The command timeout passed.
	cancelled                // The caller's context ended.
)

func (f fault) losesConnection() bool { return f == misdirected || f == broken || f == unavailable }

func (f fault) refused() bool { return f == contended || f == throttled || f == misdirected }

// fatalClass is the severity from which SQL Server ends the connection.
const fatalClass = 20

// serverFault sorts SQL Server's errors by their numbers, which is all that Microsoft's documentation calls them.
func serverFault(err error) fault {
	worst := none
	for _, e := range serverErrors(err) {
		switch e.Number {
		case 701, 1204, 1205, 1222, 8645, 8651:
			worst = max(worst, contended)
		case 10928, 10929, 10936, 40501, 49918, 49919, 49920:
			worst = max(worst, throttled)
		case 976, 978, 983, 3906:
			worst = max(worst, misdirected)
		case 233, 997, 10060:
			worst = max(worst, broken)
		case 615, 926, 4060, 4221, 6005, 40143, 40197, 40540, 40613, 42108, 42109:
			worst = max(worst, unavailable)
		}
		if e.Class >= fatalClass {
			worst = max(worst, broken)
		}
	}
	return worst
}

func connectFault(err error) fault {
	_, network := errors.AsType[net.Error](err)
	_, stream := errors.AsType[mssql.StreamError](err)
	if network || stream || serverFault(err) != none ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, driver.ErrBadConn) {
		return unreached
	}
	return none
}

// serverErrors returns all the errors of a batch: the driver puts the last on top, and the cause is often the first.
func serverErrors(err error) []mssql.Error {
	last, ok := errors.AsType[mssql.Error](err)
	if ok && len(last.All) == 0 {
		return []mssql.Error{last}
	}
	return last.All
}

// HasNumber reports whether err holds a SQL Server error with one of the given numbers.
func HasNumber(err error, numbers ...int32) bool {
	return slices.ContainsFunc(serverErrors(err), func(e mssql.Error) bool { return slices.Contains(numbers, e.Number) })
}

// IsTransient reports whether err holds a SQL Server error that waiting may cure.
// It says nothing about whether the command is safe to repeat.
func IsTransient(err error) bool { return serverFault(err) != none }

// WasRefused reports whether err holds a transient error after which the command is known not to have taken effect.
func WasRefused(err error) bool { return serverFault(err).refused() }

// NeedsNewConnection reports whether err holds a SQL Server error after which the connection is of no more use.
// The pool's idle connections then most likely lead to the same place.
func NeedsNewConnection(err error) bool { return serverFault(err).losesConnection() }
