package sqlitestore

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/moby/sys/mountinfo"
	"github.com/ncruces/go-sqlite3"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

// SQLite keeps its log, and an index of the log, beside the database.
const logSuffix, indexSuffix = "-wal", "-shm"

// refuseLoneMount refuses a file that has been mounted by itself, since its log would be written
// beside the mount point and be lost with the container.
func refuseLoneMount(path string) error {
	if mounted, _ := mountinfo.Mounted(path); mounted { // A file that does not exist is no mount.
		return errors.New("the file is mounted by itself, so jobs in SQLite's log beside it would be lost; " +
			"mount its directory instead, as in -v ./state:/state")
	}
	return nil
}

// files makes sure that the files which a store has open are those that the next start will open.
// SQLite goes on writing to a file that has been deleted, renamed or replaced.
type files struct {
	path   string // With links resolved.
	opened map[string]fs.FileInfo
	index  *os.File // It stays open, since closing it would drop the POSIX locks of other drivers in this process.

	mu        sync.Mutex
	lost      error // It is set for good once a check has failed.
	foreign   bool  // Another program's files or bytes have taken the place of ours.
	checkedAt time.Time
	// Only a checkpoint writes to the database file. This is how both stood at the latest check.
	checkpoint checkpoint
	modified   time.Time
}

// checkpoint is what the log's index says of the latest checkpoint.
type checkpoint struct {
	salt            uint64 // It changes when the log starts over.
	done, attempted uint32 // Frames. They differ while a checkpoint runs.
}

// remember notes which files are open. The log and its index exist for as long as a connection does.
func (f *files) remember(path string) (err error) {
	f.path, f.opened = path, map[string]fs.FileInfo{}
	for _, suffix := range []string{"", logSuffix, indexSuffix} {
		info, err := os.Stat(path + suffix)
		if err == nil {
			f.opened[suffix] = info
		} else if suffix == "" {
			return err
		}
	}
	if f.opened[indexSuffix] != nil {
		f.index, err = os.Open(path + indexSuffix)
	}
	return errors.Join(err, f.check())
}

func (f *files) close() error {
	if f.index == nil {
		return nil
	}
	return f.index.Close()
}

// checkInterval is how often reads check the files. Writes always do.
const checkInterval = 250 * time.Millisecond

func (f *files) checkNowAndThen() error {
	f.mu.Lock()
	recent, lost := time.Since(f.checkedAt) < checkInterval, f.lost
	f.mu.Unlock()
	if recent {
		return lost
	}
	return f.check()
}

// check returns an error that wraps [driver.ErrUnusable] if what the store writes may not be there at the next start.
func (f *files) check() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.checkedAt = time.Now()
	if f.lost != nil {
		return f.lost
	}
	before, known := f.readCheckpoint()
	var modified time.Time
	for suffix, opened := range f.opened {
		if suffix != "" && isStillAt(f.path+suffix, opened) {
			continue
		}
		info, err := os.Stat(f.path + suffix)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			f.lose(suffix, "has been deleted or renamed", "")
		case err != nil: // The file may well be there.
		case !os.SameFile(opened, info):
			f.lose(suffix, "has been replaced", "")
			f.foreign = f.foreign || suffix != ""
		case suffix == "":
			modified = info.ModTime()
		}
	}

	after, _ := f.readCheckpoint()
	if !known || before != after || after.done != after.attempted {
		modified = time.Time{} // A checkpoint may be writing.
	}
	if !modified.IsZero() && !f.modified.IsZero() && after == f.checkpoint && !modified.Equal(f.modified) {
		f.lose("", "has been written by something other than SQLite",
			"; to restore a copy, stop them all first and delete the -wal and -shm files")
		f.foreign = true
	}
	f.checkpoint, f.modified = after, modified
	return f.lost
}

func (f *files) lose(suffix, what, advice string) {
	if f.lost == nil || suffix == "" {
		f.lost = fmt.Errorf("%w: %s %s while it was open; restart every process that uses the queue%s",
			driver.ErrUnusable, f.path+suffix, what, advice)
	}
}

// readCheckpoint reads the header that https://sqlite.org/walformat.html describes. Its numbers are in the machine's byte order.
func (f *files) readCheckpoint() (_ checkpoint, known bool) {
	const saltAt, doneAt, attemptedAt = 32, 96, 128
	var header [attemptedAt + 4]byte
	if f.index == nil {
		return checkpoint{}, false
	}
	if _, err := f.index.ReadAt(header[:], 0); err != nil {
		return checkpoint{}, false
	}
	order := binary.NativeEndian
	return checkpoint{
		salt: order.Uint64(header[saltAt:]), done: order.Uint32(header[doneAt:]), attempted: order.Uint32(header[attemptedAt:]),
	}, true
}

func (f *files) state() (lost, foreign bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.lost != nil, f.foreign
}

// guardFiles checks the files every second until ctx ends, for a program that has no worker to notice their loss.
func (s *Store) guardFiles(ctx context.Context) error {
	for work.Sleep(ctx, time.Second) == nil {
		if err := s.files.check(); err != nil {
			return s.abandon(ctx, fmt.Errorf("sqlitestore: %w", err))
		}
	}
	return nil
}

// abandon saves what it can once the files are lost, and returns err. See [writer.salvage].
func (s *Store) abandon(ctx context.Context, err error) error {
	if s.writer == nil {
		return err
	}
	select {
	case s.writer.turn <- struct{}{}:
		defer func() { <-s.writer.turn }()
		s.writer.salvage(&s.files)
	case <-s.closed:
	case <-ctx.Done():
	}
	return err
}

// salvage moves the jobs that were accepted earlier from the log into the database file, so that they
// outlive a deleted log and follow a renamed file. It leaves files alone that another program now uses.
func (w *writer) salvage(f *files) {
	if _, foreign := f.state(); foreign || w.salvaged {
		return
	}
	w.salvaged = true
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	defer w.conn.Watch(ctx)()
	_, _, _ = w.conn.WALCheckpoint("", sqlite3.CHECKPOINT_TRUNCATE) // There is nothing else to try.
}
