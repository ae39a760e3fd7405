package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// In implements [driver.Store]. The transaction may come from any SQLite driver.
func (s *Store) In(tx *sql.Tx) driver.Tables { return callerTables{s, tx} }

type callerTables struct {
	store *Store
	tx    *sql.Tx
}

// begin takes the write lock, so that no read can be outdated by another writer.
func (c callerTables) begin(ctx context.Context) (*txn, error) {
	s := c.store
	lock := session{runner: callerTx{ctx, c.tx}}
	matched := lock.exec(`UPDATE jobmill_schema SET version = version WHERE database_id = ?`, s.databaseID)
	if lock.err != nil {
		return nil, fmt.Errorf("the transaction must be open, and able to write to %s: %w", s.path, lock.err)
	} else if matched == 0 {
		return nil, fmt.Errorf("the transaction is on another database; begin it on %s", s.path)
	}
	// An interrupted statement would roll back the caller's whole transaction.
	t := s.newTxn(callerTx{context.WithoutCancel(ctx), c.tx})
	t.fail(s.files.check())
	t.checkFormat()
	return t, t.err
}

func (c callerTables) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	t, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	rows := t.read(prefix, query)
	return rows, advise(t.err)
}

func (c callerTables) Write(ctx context.Context, prefix string, change *driver.Change) (written *driver.Written, _ error) {
	t, err := c.begin(ctx)
	if err != nil {
		return nil, err
	}
	intact := t.inSavepoint(func() {
		written = t.write(prefix, change)
		t.addTallies(prefix, change.Tallies)
	})
	if !intact {
		// SQLite has ended the transaction. Other drivers would go on, and commit each statement alone.
		_ = c.tx.Rollback()
	}
	return written, advise(t.err)
}

// inSavepoint keeps what body writes only if none of its statements fails. It reports false if one failed
// and the savepoint was gone.
func (t *txn) inSavepoint(body func()) (intact bool) {
	t.exec("SAVEPOINT jobmill")
	body()
	t.exec("RELEASE jobmill")
	if t.err == nil {
		return true
	}
	undo := session{runner: t.runner}
	undo.exec("ROLLBACK TO jobmill")
	undo.exec("RELEASE jobmill")
	return undo.err == nil
}
