package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// txTables is the store's tables inside a transaction that the program can see.
type txTables struct {
	store *Store
	send  sender
	// added, if it is set, collects the prefixes to announce after the commit. Otherwise the transaction
	// is a caller's, whose commit the store does not see.
	added map[string]bool
	ended func() bool // It is set with added, and reports whether the transaction is over.
}

// In implements [driver.Store]. The transaction must come from pgx's stdlib, as those of [Store.DB] do.
func (s *Store) In(tx *sql.Tx) driver.Tables { return &txTables{store: s, send: sendInSQL(tx)} }

// Tx returns a pgx transaction in the form that [queue.Queue.EnqueueIn] takes.
func (s *Store) Tx(tx pgx.Tx) driver.Tables { return &txTables{store: s, send: sendInPgx(tx)} }

func sendInSQL(tx *sql.Tx) sender {
	return func(ctx context.Context, statements []statement) error {
		for _, one := range forAnyMode(statements) {
			rows, err := tx.QueryContext(ctx, one.sql, one.args...) //nolint:rowserrcheck // The scan checks it.
			if err != nil {
				return err
			}
			if err := errors.Join(one.scan(rows), rows.Close()); err != nil {
				return err
			}
		}
		return nil
	}
}

func sendInPgx(tx pgx.Tx) sender {
	return func(ctx context.Context, statements []statement) error {
		return tx.SendBatch(ctx, batchOf(forAnyMode(statements), false)).Close()
	}
}

func (t *txTables) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	rows, err := t.store.read(ctx, t.send, prefix, query)
	return rows, explainInTx(err)
}

// likelyCommit is how long after an enqueue in a caller's transaction the workers are told to look.
// A notification from inside the transaction would make all such commits take turns.
const likelyCommit = 10 * time.Millisecond

func (t *txTables) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	if t.ended != nil && t.ended() {
		return nil, driver.ErrEffectEndedTx
	}
	written, err := t.store.write(ctx, t.send, prefix, change, t.added == nil)
	switch {
	case err != nil || !addsJobs(change):
	case t.added != nil:
		t.added[prefix] = true
	default:
		t.store.notifier.announce(prefix, likelyCommit)
	}
	return written, explainInTx(err)
}

func explainInTx(err error) error {
	if hasCode(err, unknownSchema, unknownTable, unknownFunction) {
		return fmt.Errorf("the transaction must be on the queue's database: %w", err)
	}
	return err
}
