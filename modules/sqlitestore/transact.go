package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// writer is the one connection through which a Store writes.
type writer struct {
	turn chan struct{} // Holds a token while the connection is in use; goroutines get it in arrival order.
	conn *sqlite.Conn

	salvaged bool

	lent    *sql.DB // Runs handlers' effects on conn.
	lending bool

	streakBegan, lastCommit time.Time
	commits                 int // Since the last checkpoint.
}

// SQLite has no queue for its write lock: waiters poll, about every millisecond. So a writer
// that has been busy for a whole streak pauses long enough for one of them to get in.
const streak, pause = 50 * time.Millisecond, time.Millisecond

func newWriter(conn *sqlite.Conn) (*writer, error) {
	w := &writer{turn: make(chan struct{}, 1), conn: conn, lent: sqlite.Lend(conn)}
	conn.CommitHook(func() bool { return !w.lending })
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

func (w *writer) close(f *files) error {
	w.turn <- struct{}{}
	var err error
	if f.check() != nil {
		w.salvage(f)
		// The last connection to close would fold the log into the file and delete it, whoever's they are by now.
		_, err = w.conn.Config(sqlite3.DBCONFIG_NO_CKPT_ON_CLOSE, true)
	}
	return errors.Join(err, w.lent.Close(), w.conn.Close())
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
func (s *Store) write(ctx context.Context, body func(*txn)) error {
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
		return fmt.Errorf("%w: %w", driver.ErrBusy, ctx.Err())
	}
	if err := s.files.check(); err != nil {
		w.salvage(&s.files)
		return err
	}
	w.letOthersIn()
	restore := w.conn.Watch(ctx)
	_, err := w.conn.Run("BEGIN IMMEDIATE", nil)
	restore()
	if err != nil {
		return classify(ctx, err)
	}
	defer func() { w.lastCommit = time.Now() }()
	return classify(ctx, s.commit(body))
}

// commit finishes the writer's transaction, and makes sure that it went to the files that the next start will open.
func (s *Store) commit(body func(*txn)) error {
	if err := s.finish(s.writer.conn, body); err != nil {
		return err
	}
	if err := s.files.check(); err != nil {
		s.writer.salvage(&s.files)
		return fmt.Errorf("%w: %w", driver.ErrNoReply, err)
	}
	return nil
}

// read runs body on one snapshot, and takes no write lock.
func (s *Store) read(ctx context.Context, body func(*txn)) (err error) {
	var conn *sqlite.Conn
	select {
	case conn = <-s.readers:
		defer func() { s.readers <- conn }()
	case <-s.closed:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("%w: %w", driver.ErrBusy, ctx.Err())
	}
	if conn == nil {
		conn, err = s.connect(ctx)
		if err != nil {
			return classify(ctx, err)
		}
	}
	if _, err := conn.Run("BEGIN", nil); err != nil {
		return classify(ctx, err)
	}
	return classify(ctx, s.finish(conn, func(t *txn) {
		defer conn.Watch(ctx)()
		body(t)
	}))
}

// finish runs body in the transaction that conn has open, and commits unless something failed.
func (s *Store) finish(conn *sqlite.Conn, body func(*txn)) (err error) {
	defer func() {
		if !conn.GetAutocommit() {
			err = errors.Join(err, conn.Exec("ROLLBACK"))
		}
	}()
	t := s.newTxn(conn)
	t.checkFormat()
	body(t)
	if t.err != nil {
		return t.err
	}
	return conn.Commit()
}
