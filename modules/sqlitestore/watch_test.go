package sqlitestore

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

const watched = queue.Kind[int]("watched")

func openWatched(t *testing.T) (*Store, *queue.Queue) {
	store, err := Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	return store, q
}

func TestAWriteEndsTheWait(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only on Linux is the log watched")
	}
	store, q := openWatched(t)
	watcher, err := fsnotify.NewWatcher()
	require.NoError(t, err)
	log := logWatch{path: store.liveness.path + "-wal", watcher: watcher}
	defer log.close()

	for range 2 {
		require.NoError(t, os.Chtimes(log.path, time.Time{}, time.Now().Add(-busyAge)))
		waited := make(chan bool, 1)
		go func() { waited <- log.await(t.Context(), time.Hour) }()
		for len(watcher.WatchList()) == 0 && len(waited) == 0 { // An event left from the round before ends a wait early.
			runtime.Gosched()
		}
		_, err = watched.Enqueue(t.Context(), q, 1)
		require.NoError(t, err)
		assert.True(t, <-waited)
		assert.Empty(t, watcher.WatchList())
	}
}

func TestFakeTimeKeepsToTheInterval(t *testing.T) {
	pollsUnderFakeTime(t, 0)
	pollsUnderFakeTime(t, queue.Forever)
}

func pollsUnderFakeTime(t *testing.T, later time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		store, _ := openWatched(t)
		time.Sleep(later)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute+time.Millisecond)
		defer cancel()
		polls := 0
		store.Watch(ctx, "", 100*time.Millisecond, func() { polls++ })
		assert.Equal(t, 600, polls)
	})
}
