package sqlitestore

import (
	"context"
	"os"
	"runtime"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

var _ driver.Watcher = (*Store)(nil)

const (
	// A commit shows only once it is flushed, so polling goes on for settleTime after the last write.
	settleTime = 200 * time.Millisecond
	// longestSleep bounds the harm of a slower flush, or of a file system that reports no writes.
	longestSleep = time.Second
	// firstLook is about how soon after a write its commit can show.
	firstLook = time.Millisecond
)

// Watch implements [driver.Watcher]. On Linux it sleeps while nothing writes to the database's log.
func (s *Store) Watch(ctx context.Context, _ string, interval time.Duration, look func()) {
	log := logWatch{path: s.liveness.path + logSuffix}
	defer log.close()
	for delay := interval; work.Sleep(ctx, delay) == nil; {
		look()
		delay = min(2*delay, interval)
		if log.settled() && log.await(ctx, longestSleep) {
			delay = min(firstLook, interval)
		}
	}
}

// logWatch listens for writes only while it waits, so a busy database pays nothing for it.
type logWatch struct {
	path    string
	watcher *fsnotify.Watcher
}

// settled is false if the clock and the file's time disagree, as under testing/synctest, where a wait for
// the kernel would stop the clock. By a real clock, a worker's own renewals keep the log's age below a day.
func (l *logWatch) settled() bool {
	if runtime.GOOS != "linux" {
		return false
	}
	info, err := os.Stat(l.path)
	if err != nil {
		return false
	}
	age := time.Since(info.ModTime())
	return settleTime <= age && age < 24*time.Hour
}

// await waits for a write, for no longer than limit. It reports false if it did not wait at all,
// as when the system has no watch to spare.
func (l *logWatch) await(ctx context.Context, limit time.Duration) (waited bool) {
	if l.watcher == nil {
		l.watcher, _ = fsnotify.NewWatcher()
	}
	if l.watcher == nil || l.watcher.Add(l.path) != nil {
		return false
	}
	defer func() { _ = l.watcher.Remove(l.path) }() // It fails only if the watch is gone already.
	if l.settled() {                                // Else a write came just before the watch.
		select {
		case <-l.watcher.Events:
		case <-l.watcher.Errors: //nolint:errcheck // It may have hidden a write, so it counts as one.
		case <-time.After(limit):
		case <-ctx.Done():
		}
	}
	return true
}

func (l *logWatch) close() {
	if l.watcher != nil {
		_ = l.watcher.Close()
	}
}
