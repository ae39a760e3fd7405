package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// writer is the one connection through which a Store writes.
type writer struct {
	turn chan struct{} // Holds a token while the connection is in use; goroutines get it in arrival order.
	conn *sqlite.Conn

	lent     *sql.DB // Runs handlers' effects on conn.
	inEffect bool

	streakBegan, lastCommit time.Time
	commits                 int // Since the last checkpoint.
}

// SQLite has no queue for its write lock: waiters poll, about every millisecond. So a writer
// that has been busy for a whole streak pauses long enough for one of them to get in.
const streak, pause = 50 * time.Millisecond, time.Millisecond

func newWriter(conn *sqlite.Conn) (*writer, error) {
	w := &writer{turn: make(chan struct{}, 1), conn: conn, lent: sqlite.Lend(conn)}
	conn.CommitHook(func() bool { return !w.inEffect })
	conn.WALHook(w.afterCommit)
	return w, conn.Exec(`PRAGMA cache_size = -10000; PRAGMA temp_store = memory`)
}

// afterCommit folds the log into the database. Commits that each change many pages tend to change
// the same ones again, so it lets a good number of them pass, as long as the log stays small.
func (w *writer) afterCommit(conn *sqlite3.Conn, schema string, pages int) error {
	const fewPages, enoughCommits, manyPages = 3000, 40, 12_000
	if w.commits++; pages >= manyPages || pages >= fewPages && w.commits >= enoughCommits {
		w.commits = 0
		_, _, _ = conn.WALCheckpoint(schema, sqlite3.CHECKPOINT_PASSIVE) // The commit stands, and a later one tries again.
	}
	return nil
}

func (w *writer) close() error {
	w.turn <- struct{}{}
	return errors.Join(w.lent.Close(), w.conn.Close())
}

func (w *writer) letOthersIn() {
	now := time.Now()
	if now.Sub(w.lastCommit) < pause {
		if now.Sub(w.streakBegan) < streak {
			return
		}
		time.Sleep(pause)
	}
	w.streakBegan = time.Now()
}

// write runs body in a write transaction. The context bounds only the wait for the lock.
func (s *Store) write(ctx context.Context, prefix string, body func(*txn)) error {
	w := s.writer
	if w == nil {
		return errors.New("sqlitestore: the store was opened read-only; use it only as queue.Config.Reader")
	}
	select {
	case w.turn <- struct{}{}:
		defer func() { <-w.turn }()
	case <-s.closed:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", queue.ErrBusy, ctx.Err())
	}
	w.letOthersIn()
	restore := w.conn.Watch(ctx)
	_, err := w.conn.Run("BEGIN IMMEDIATE", nil)
	restore()
	if err != nil {
		return classify(ctx, err)
	}
	defer func() { w.lastCommit = time.Now() }()
	return classify(ctx, s.finish(w.conn, prefix, body))
}

// read runs body on one snapshot, and takes no write lock.
func (s *Store) read(ctx context.Context, prefix string, body func(*txn)) (err error) {
	var conn *sqlite.Conn
	select {
	case conn = <-s.readers:
		defer func() { s.readers <- conn }()
	case <-s.closed:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", queue.ErrBusy, ctx.Err())
	}
	if conn == nil {
		if conn, err = s.connect(ctx); err != nil {
			return classify(ctx, err)
		}
	}
	if _, err := conn.Run("BEGIN", nil); err != nil {
		return classify(ctx, err)
	}
	return classify(ctx, s.finish(conn, prefix, func(t *txn) {
		defer conn.Watch(ctx)()
		body(t)
	}))
}

// view is read for a body that returns a value.
func view[T any](ctx context.Context, s *Store, prefix string, body func(*txn) T) (value T, _ error) {
	if err := s.read(ctx, prefix, func(t *txn) { value = body(t) }); err != nil {
		var none T
		return none, err
	}
	return value, nil
}

// finish runs body in the transaction that conn has open, and commits unless something failed.
func (s *Store) finish(conn *sqlite.Conn, prefix string, body func(*txn)) (err error) {
	defer func() {
		if !conn.GetAutocommit() {
			err = errors.Join(err, conn.Exec("ROLLBACK"))
		}
	}()
	t := s.newTxn(conn, prefix)
	body(t)
	t.flush()
	t.exec("COMMIT")
	return t.err
}

// writeInside runs body, all or nothing, inside a caller's transaction.
func (s *Store) writeInside(ctx context.Context, prefix string, tx *sql.Tx, body func(*txn)) error {
	// Writing first takes the lock, so no read below can be outdated by another writer.
	matched, err := callerTx{ctx, tx}.Run(`UPDATE jobmill_schema SET version = version WHERE database_id = ?`, []any{s.databaseID})
	if err != nil {
		return fmt.Errorf("the transaction must be open, and able to write to %s: %w", s.path, err)
	} else if matched == 0 {
		return fmt.Errorf("the transaction is on another database; begin it on %s", s.path)
	}
	// An interrupted statement would roll back the caller's whole transaction.
	t := s.newTxn(callerTx{context.WithoutCancel(ctx), tx}, prefix)
	t.exec("SAVEPOINT jobmill")
	body(t)
	t.flush()
	if t.exec("RELEASE jobmill"); t.err != nil {
		undo := session{runner: t.runner}
		undo.exec("ROLLBACK TO jobmill")
		undo.exec("RELEASE jobmill")
		if undo.err != nil {
			// SQLite has ended the transaction. Other drivers would go on, and commit each statement alone.
			_ = tx.Rollback()
		}
	}
	return advise(t.err)
}
