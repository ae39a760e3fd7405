// Package sqlitestore keeps a jobmill queue in one SQLite file, which the processes of one machine
// can share. It needs no cgo and no server. Each commit is flushed to disk before it is confirmed.
//
// The queue's tables all start with "jobmill_", and sit beside the program's own: see [Store.DB].
package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/combine"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// Store is a [queue.Store] on a SQLite file. It is safe for concurrent use.
type Store struct {
	path       string
	databaseID int64
	now        func() time.Time
	access     access

	writer      *writer
	readers     chan *sqlite.Conn // A nil entry is a connection not opened yet.
	completions combine.Group[*completion]
	db          *sql.DB
	liveness    liveness
	files       files

	closed    chan struct{}
	closeOnce sync.Once
}

var _ queue.Store = (*Store)(nil)

// ErrClosed is the error of every call after [Store.Close].
var ErrClosed = errors.New("sqlitestore: the store is closed")

// Option changes how [Open] works.
type Option func(*Store)

// Clock replaces the database's clock, which is the machine's, so that a test can move time.
func Clock(now func() time.Time) Option { return func(s *Store) { s.now = now } }

type access int

const (
	createAndMigrate access = iota
	existing
	readOnly
)

// Existing makes it an error if the file does not hold a queue in a usable format already.
// Open then creates and migrates nothing.
func Existing() Option { return func(s *Store) { s.access = max(s.access, existing) } }

// ReadOnly is [Existing] for a store that cannot write, to serve as [queue.Config.Reader].
func ReadOnly() Option { return func(s *Store) { s.access = readOnly } }

// fullfsync makes macOS flush the drive's cache, which its fsync does not.
const durable = `PRAGMA synchronous = FULL; PRAGMA fullfsync = on; PRAGMA journal_size_limit = 67108864;`

const maxReaders = 4

// Open opens the queue in the file at path, creating and migrating it as needed; several processes
// may do so at once. A file that is no SQLite database, or whose format is too new, is refused
// untouched. The file must be on a local disk, and in a container its whole directory must be mounted.
func Open(ctx context.Context, path string, options ...Option) (*Store, error) {
	if path == "" || path == ":memory:" || strings.HasPrefix(path, "file:") {
		return nil, fmt.Errorf("sqlitestore: %q is not a file's path; a durable queue needs one, such as jobs.db", path)
	}
	if strings.Contains(path, "://") || strings.Contains(path, ";") && strings.Contains(path, "=") {
		// It may hold a password, so it is not shown.
		return nil, errors.New("sqlitestore: that looks like a connection string; " +
			"give a file's path, such as jobs.db, or use pgstore or sqlserverstore")
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: open %s: %w", path, err)
	}
	s := &Store{path: absolute, now: time.Now, readers: make(chan *sqlite.Conn, maxReaders), closed: make(chan struct{})}
	for _, option := range options {
		option(s)
	}
	conn, err := s.openAndMigrate(ctx)
	if err != nil {
		return nil, fmt.Errorf("sqlitestore: open %s: %w", path, advise(err))
	}
	if s.access == readOnly {
		s.readers <- conn
	} else {
		s.writer, err = newWriter(conn)
	}
	for len(s.readers) < maxReaders {
		s.readers <- nil
	}
	s.completions.Flush = s.flushCompletions
	s.db = sqlite.NewDB(s.connect)
	s.db.SetMaxOpenConns(64) // Each connection has its own page cache.
	s.db.SetMaxIdleConns(16)
	s.db.SetConnMaxIdleTime(time.Minute)
	if err := errors.Join(err, s.files.remember(s.liveness.path)); err != nil {
		return nil, errors.Join(fmt.Errorf("sqlitestore: open %s: %w", path, err), s.Close())
	}
	return s, nil
}

func (s *Store) connect(ctx context.Context) (*sqlite.Conn, error) {
	return sqlite.Open(ctx, s.path, s.access.flags()&^sqlite3.OPEN_CREATE, durable)
}

// DB returns a pool on the same file for the program's own tables, as durable as the queue.
// Use its transactions with EnqueueTx. A write transaction holds up every other writer, the queue
// included, so keep it short. The store closes the pool.
func (s *Store) DB() *sql.DB { return s.db }

// Path returns the absolute path of the file. SQLite keeps "-wal" and "-shm" files beside it,
// and each running worker an empty lock file.
func (s *Store) Path() string { return s.path }

// PollInterval implements [queue.Store].
func (s *Store) PollInterval() time.Duration { return 25 * time.Millisecond }

// Close waits for calls under way and closes the file. Stop workers first.
func (s *Store) Close() (err error) {
	s.closeOnce.Do(func() {
		close(s.closed)
		err = errors.Join(s.db.Close(), s.liveness.close())
		for range maxReaders {
			if conn := <-s.readers; conn != nil {
				err = errors.Join(err, conn.Close())
			}
		}
		if s.writer != nil {
			err = errors.Join(err, s.writer.close(&s.files))
		}
		err = errors.Join(err, s.files.close())
	})
	return err
}
