package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// WorkerFileInfix joins the database's path and a worker's id in the name of that worker's lock file.
const WorkerFileInfix = "-worker-"

// liveness lets the operating system say that a worker's process is gone, long before its lease runs out.
// Each worker holds a lock on an empty file beside the database; a frozen process keeps it, and a dead
// one does not. Whenever that cannot be told, the lease decides.
type liveness struct {
	path string
	mu   sync.Mutex
	held map[driver.WorkerID]*flock.Flock
}

// resolveLinks follows links as SQLite does, so that all processes look in one place.
func resolveLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

func (l *liveness) file(worker driver.WorkerID) string {
	return fmt.Sprintf("%s%s%x", l.path, WorkerFileInfix, int64(worker))
}

// hold must come before the worker's row exists.
func (l *liveness) hold(worker driver.WorkerID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.held[worker] != nil {
		return
	}
	lock := flock.New(l.file(worker), flock.SetPermissions(0o644))
	if locked, _ := lock.TryLock(); locked {
		l.held[worker] = lock
	} else {
		_ = os.Remove(lock.Path()) // Left unlocked, it would say that the worker is dead.
	}
}

// forget removes the file of a worker that no longer has a row.
func (l *liveness) forget(worker driver.WorkerID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if lock := l.held[worker]; lock != nil {
		_ = lock.Close()
		delete(l.held, worker)
	}
	_ = os.Remove(l.file(worker)) // An empty file does no harm.
}

// Dead implements [driver.Coroner].
func (s *Store) Dead(worker driver.WorkerID) bool { return s.liveness.dead(worker) }

// locked reports whether some process is known to hold a worker's file.
func (l *liveness) locked(worker driver.WorkerID) bool {
	_, err := os.Stat(l.file(worker))
	return err == nil && !l.dead(worker)
}

func (l *liveness) dead(worker driver.WorkerID) bool {
	l.mu.Lock()
	ours := l.held[worker] != nil
	l.mu.Unlock()
	if ours {
		return false
	}
	probe := flock.New(l.file(worker), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, _ := probe.TryRLock()
	return free
}

// abandoned returns the dead workers whose files are too old to be about to be locked.
func (l *liveness) abandoned() (workers []driver.WorkerID) {
	entries, _ := os.ReadDir(filepath.Dir(l.path))
	for _, entry := range entries {
		hex, ours := strings.CutPrefix(entry.Name(), filepath.Base(l.path)+WorkerFileInfix)
		id, err := strconv.ParseInt(hex, 16, 64)
		if !ours || err != nil {
			continue
		}
		info, err := entry.Info()
		if err == nil && info.Size() == 0 && time.Since(info.ModTime()) > time.Minute && l.dead(driver.WorkerID(id)) {
			workers = append(workers, driver.WorkerID(id))
		}
	}
	return workers
}

// sweepWorkerFiles removes the files of workers that were killed while they had no row, which no rescue would find.
func (s *Store) sweepWorkerFiles(ctx context.Context) {
	for _, worker := range s.liveness.abandoned() {
		s.forgetIfGone(ctx, worker)
	}
}

// forgetIfGone removes a worker's file if the worker has no row.
func (s *Store) forgetIfGone(ctx context.Context, worker driver.WorkerID) {
	known := true
	err := s.read(ctx, func(t *txn) { known = t.exists(`SELECT 1 FROM jobmill_worker WHERE id = ?`, int64(worker)) })
	if err == nil && !known {
		s.liveness.forget(worker)
	}
}

// close removes the files too: handlers may outlive the store, so only their leases can tell.
func (l *liveness) close() (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, lock := range l.held {
		_ = os.Remove(lock.Path()) // Windows refuses this while the file is open.
		err = errors.Join(err, lock.Close())
		_ = os.Remove(lock.Path())
	}
	clear(l.held)
	return err
}
