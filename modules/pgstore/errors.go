package pgstore

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

var (
	errReadOnly = errors.New("pgstore: the store is read-only; use it only as queue.Config.Reader")
	errClosed   = errors.New("pgstore: the store is closed")
)

// The codes of PostgreSQL's errors, from Appendix A of its manual. One of two characters stands for its class.
const (
	connectionException  = "08"
	readOnlyTransaction  = "25006"
	invalidAuthorization = "28"
	unknownDatabase      = "3D000"
	unknownSchema        = "3F000"
	transactionRollback  = "40" // A deadlock or a serialization failure.
	unknownColumn        = "42703"
	unknownFunction      = "42883"
	unknownTable         = "42P01"
	tooManyConnections   = "53300"
	outOfResources       = "53"
	lockNotAvailable     = "55P03"
	operatorIntervention = "57" // A shutdown, a start, or a cancelled statement.
)

// hasCode reports whether the server has answered with one of the codes.
func hasCode(err error, codes ...string) bool {
	server, answered := errors.AsType[*pgconn.PgError](err)
	return answered && slices.ContainsFunc(codes, func(code string) bool { return strings.HasPrefix(server.Code, code) })
}

// mayPass reports whether the server has refused something that may work on another try, or another connection.
func mayPass(err error) bool {
	return hasCode(err, connectionException, readOnlyTransaction, transactionRollback,
		outOfResources, lockNotAvailable, operatorIntervention)
}

// unanswered reports whether the connection was lost, so that a commit on it may or may not have happened.
func unanswered(err error) bool {
	if server, answered := errors.AsType[*pgconn.PgError](err); answered {
		return server.SeverityUnlocalized != "ERROR" || hasCode(err, connectionException)
	}
	return !pgconn.SafeToRetry(err)
}

// classifyConnect marks the failures to connect that may pass. A wrong password or database does not.
func classifyConnect(err error) error {
	if err == nil || hasCode(err, invalidAuthorization, unknownDatabase) {
		return err
	}
	return fmt.Errorf("%w: %w", driver.ErrBusy, err)
}

// classify marks the error of a round trip on one of the store's own connections.
func classify(err error, writes, connectionLost bool) error {
	switch {
	case err == nil:
		return nil
	case connectionLost && writes && unanswered(err):
		return fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	case connectionLost, mayPass(err), pgconn.SafeToRetry(err):
		return fmt.Errorf("%w: %w", driver.ErrBusy, err)
	case hasCode(err, unknownSchema, unknownTable, unknownColumn, unknownFunction):
		return fmt.Errorf("%w: its tables have been dropped, or changed by a later release: %w", driver.ErrUnusable, err)
	}
	return err
}
