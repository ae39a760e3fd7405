package sqlserverstore

import (
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlretry"
)

// In implements [driver.Store].
func (s *Store) In(tx *sql.Tx) driver.Tables { return txTables{store: s, tx: tx} }

// txTables sends each call once, in a caller's transaction, and leaves its options as they are.
type txTables struct {
	store *Store
	tx    *sql.Tx
}

func (t txTables) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	r := newRead(t.store.newBatch(prefix, true), query)
	return r.result(errorInTx(r.send(ctx, t.tx)))
}

func (t txTables) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	if t.store.cfg.ReadOnly {
		return nil, errReadOnly
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	w := newWrite(t.store.newBatch(prefix, true), change)
	err := w.send(ctx, t.tx)
	switch {
	case errors.Is(err, sql.ErrTxDone):
		return nil, err
	case err != nil:
		// A batch that was cancelled, or that failed to compile, stops where it is, and half a change must not commit.
		_ = t.tx.Rollback()
		if sqlretry.HasNumber(err, errTooNew, errTxEnded) {
			return nil, refusalIn(err)
		}
		return nil, markBusy(fmt.Errorf("the transaction was rolled back: %w", err))
	case w.refusal != 0:
		return nil, refusalOf(int32(w.refusal))
	}
	return &w.written, nil
}

func errorInTx(err error) error {
	if err == nil {
		return nil
	}
	if refusal := refusalIn(err); refusal != nil {
		return refusal
	}
	return markBusy(err)
}

// Transact implements [driver.Store]. It runs a READ COMMITTED transaction on the program's pool.
func (s *Store) Transact(ctx context.Context, body func(tx *sql.Tx, tables driver.Tables) error) error {
	if s.cfg.ReadOnly {
		return errReadOnly
	}
	if exhausted(s.db) {
		s.warnOnce.Do(func() {
			s.cfg.Telemetry.Log().WarnContext(ctx, "the pool that handlers share is used up, so they wait for each other; "+
				"raise Max Pool Size or lower Slots", "pool_size", s.db.Stats().MaxOpenConnections)
		})
	}
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return markBusy(err)
	}
	defer conn.Close()

	err = s.transactOn(ctx, conn, body)
	// An I/O error of the body may be about something else than the database, so the driver is asked.
	lost := err != nil && ctx.Err() == nil && (sqlretry.NeedsNewConnection(err) || !alive(conn))
	if lost {
		discard(conn)
		discardIdle(ctx, s.db)
	}
	if (lost || sqlretry.IsTransient(err)) && !errors.Is(err, driver.ErrNoReply) && !errors.Is(err, driver.ErrBusy) {
		return fmt.Errorf("%w: %w", driver.ErrBusy, err)
	}
	return err
}

func (s *Store) transactOn(ctx context.Context, conn *sql.Conn, body func(*sql.Tx, driver.Tables) error) error {
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadCommitted})
	if err != nil {
		return err
	}
	defer tx.Rollback()
	err = body(tx, s.In(tx))
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = commit(tx)
	}
	switch {
	case !errors.Is(err, sql.ErrTxDone):
		return err
	case ctx.Err() != nil:
		return ctx.Err()
	}
	return driver.ErrEffectEndedTx
}

// errNoTransaction is SQL Server's error for a commit outside any transaction.
const errNoTransaction = 3902

func commit(tx *sql.Tx) error {
	err := tx.Commit()
	switch {
	case sqlretry.HasNumber(err, errNoTransaction):
		return driver.ErrEffectEndedTx
	case err != nil && lostServer(err) && !sqlretry.WasRefused(err):
		return fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	}
	return err
}

func alive(conn *sql.Conn) bool {
	valid := false
	_ = conn.Raw(func(raw any) error {
		validator, validates := raw.(sqldriver.Validator)
		valid = !validates || validator.IsValid()
		return nil
	})
	return valid
}
