package sqlserverstore

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlretry"
)

// refusalOf returns what the engine calls a refusal, or nil if the number is not that of one.
func refusalOf(number int32) error {
	switch number {
	case errConflict, errDuplicateKey:
		return driver.ErrConflict
	case errLockTimeout:
		return driver.ErrLocked
	case errTxEnded:
		return driver.ErrEffectEndedTx
	case errTooNew:
		return fmt.Errorf("%w: %w: a later release has migrated it; upgrade the program", driver.ErrUnusable, driver.ErrFormatTooNew)
	}
	return nil
}

// refusalIn returns the refusal among a batch's errors, or nil.
func refusalIn(err error) error {
	for _, number := range []int32{errTooNew, errTxEnded, errConflict, errDuplicateKey, errLockTimeout} {
		if sqlretry.HasNumber(err, number) {
			return refusalOf(number)
		}
	}
	return nil
}

// classify tells the engine what became of a batch that ran in a transaction of its own.
func (b *batch) classify(err error) error {
	_, fromServer := errors.AsType[mssql.Error](err)
	notSent := errors.Is(err, sqldriver.ErrBadConn) // The driver says this only of a request that it could not send.
	switch refusal := refusalIn(err); {
	case b.writes && b.answered: // Results follow the commit.
		return fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	case refusal != nil:
		return refusal
	case notSent, sqlretry.WasRefused(err):
		return fmt.Errorf("%w: %w", driver.ErrBusy, err)
	case fromServer && !sqlretry.IsTransient(err):
		return fmt.Errorf("sqlserverstore: %w", err)
	case b.writes:
		return fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	}
	return markBusy(err)
}

// markBusy marks an error as one that may pass, if it is. Nothing must have been written.
func markBusy(err error) error {
	if sqlretry.IsTransient(err) || unreachable(err) {
		return fmt.Errorf("%w: %w", driver.ErrBusy, err)
	}
	return err
}

// unreachable tells a server that may come back from a connection string or a login that will not get better.
func unreachable(err error) bool {
	_, network := errors.AsType[net.Error](err)
	_, stream := errors.AsType[mssql.StreamError](err)
	_, fatal := errors.AsType[mssql.ServerError](err)
	return network || stream || fatal || errors.Is(err, context.Canceled) ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, sqldriver.ErrBadConn)
}

// lostServer reports whether an error puts the connection in doubt, and with it the idle ones.
func lostServer(err error) bool { return sqlretry.NeedsNewConnection(err) || unreachable(err) }
