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
	// After a write, the looks come after firstLook and then at twice the distance each time.
	// Further writes go unheard until that distance is listenAgain.
	firstLook, listenAgain = time.Millisecond, 8 * time.Millisecond
	// A log that was written less than busyAge ago is only polled, since to look at each write would cost too much.
	busyAge = 5 * time.Millisecond
)

// Watch implements [driver.Watcher]. On Linux the kernel tells it of each write to the database's log.
func (s *Store) Watch(ctx context.Context, _ string, interval time.Duration, look func()) {
	log := logWatch{path: s.liveness.path + logSuffix}
	defer log.close()
	for delay := interval; ; look() {
		written := false
		if delay < min(listenAgain, interval) {
			_ = work.Sleep(ctx, delay)
		} else {
			written = log.await(ctx, delay)
		}
		if ctx.Err() != nil {
			return
		}
		delay = min(2*delay, interval)
		if written {
			delay = min(firstLook, interval)
		}
	}
}

// logWatch listens for writes only while it waits, so a busy database pays little for it.
type logWatch struct {
	path    string
	watcher *fsnotify.Watcher
}

// age returns how long ago the log was written. It is not known if the clock and the file's time disagree,
// as under testing/synctest, where a wait for the kernel would stop the clock. By a real clock,
// a worker's own renewals keep the log's age below a day.
func (l *logWatch) age() (_ time.Duration, known bool) {
	info, err := os.Stat(l.path)
	if err != nil {
		return 0, false
	}
	age := time.Since(info.ModTime())
	return age, 0 <= age && age < 24*time.Hour
}

// listen starts the watch, and reports whether it has. The system may have no watch to spare.
func (l *logWatch) listen() bool {
	if age, known := l.age(); !known || age < busyAge || runtime.GOOS != "linux" {
		return false
	}
	if l.watcher == nil {
		l.watcher, _ = fsnotify.NewWatcher()
	}
	return l.watcher != nil && l.watcher.Add(l.path) == nil
}

// await waits for the given time, or for longer if the log has settled. It returns early after a write, and says so.
func (l *logWatch) await(ctx context.Context, limit time.Duration) (written bool) {
	if !l.listen() {
		_ = work.Sleep(ctx, limit)
		return false
	}
	defer func() { _ = l.watcher.Remove(l.path) }() // It fails only if the watch is gone already.
	if age, _ := l.age(); age >= settleTime {
		limit = max(limit, longestSleep)
	}
	select {
	case <-l.watcher.Events:
		return true
	case <-l.watcher.Errors: //nolint:errcheck // It may have hidden a write, so it counts as one.
		return true
	case <-time.After(limit):
	case <-ctx.Done():
	}
	return false
}

func (l *logWatch) close() {
	if l.watcher != nil {
		_ = l.watcher.Close()
	}
}
