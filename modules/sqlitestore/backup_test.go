package sqlitestore_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

const letter = queue.Kind[string]("letter")

// withLetters opens a queue, and enqueues some jobs of a kilobyte each.
func withLetters(t *testing.T, path string, jobs int) (*sqlitestore.Store, *queue.Queue) {
	t.Helper()
	store := open(t, path)
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	payloads := make([]string, jobs)
	for i := range payloads {
		payloads[i] = strings.Repeat("x", 1000)
	}
	_, err = letter.EnqueueMany(t.Context(), q, payloads)
	require.NoError(t, err)
	return store, q
}

func lettersIn(t *testing.T, path string) int {
	t.Helper()
	store, q := withLetters(t, path, 0)
	jobs, _, err := q.Count(t.Context(), queue.Filter{})
	require.NoError(t, err)
	require.NoError(t, store.Close())
	return jobs
}

func filesBeside(t *testing.T, path string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestABackupShowsOneMomentOfABusyDatabase(t *testing.T) {
	const perCommit = 10
	path, target := newPath(t), newPath(t)
	_, q := withLetters(t, path, 100*perCommit)
	busy, stop := context.WithCancel(t.Context())
	var producer errgroup.Group
	producer.Go(func() (err error) {
		for busy.Err() == nil && err == nil {
			_, err = letter.EnqueueMany(t.Context(), q, make([]string, perCommit))
		}
		return err
	})
	err := sqlitestore.Backup(t.Context(), path, target)
	stop()
	require.NoError(t, err)
	require.NoError(t, producer.Wait())

	assert.Equal(t, []string{"jobs.db"}, filesBeside(t, target))
	jobs := lettersIn(t, target)
	assert.GreaterOrEqual(t, jobs, 100*perCommit)
	assert.Zero(t, jobs%perCommit)
}

func TestABackupOverwritesNothing(t *testing.T) {
	path, taken, withLog := newPath(t), newPath(t), newPath(t)
	withLetters(t, path, 1)
	require.NoError(t, os.WriteFile(taken, []byte("mine"), 0o600))
	require.NoError(t, os.WriteFile(withLog+"-wal", []byte("mine"), 0o600))
	for target, want := range map[string]string{
		taken: "is in the way", withLog: "-wal is in the way", path: "the database itself",
		path + "-journal": "part of another database", t.TempDir(): "is a directory",
		filepath.Join(t.TempDir(), "missing", "copy.db"): "must exist",
	} {
		require.ErrorContains(t, sqlitestore.Backup(t.Context(), path, target), want)
	}
	content, err := os.ReadFile(taken)
	require.NoError(t, err)
	assert.Equal(t, "mine", string(content))

	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	target := newPath(t)
	require.ErrorIs(t, sqlitestore.Backup(interrupted, path, target), context.Canceled)
	assert.Empty(t, filesBeside(t, target))
}

func TestAnOlderFormatIsBackedUpAndRestoredAsItIs(t *testing.T) {
	content, err := os.ReadFile("testdata/format2.sqlite")
	require.NoError(t, err)
	path, backup, restored := newPath(t), newPath(t), newPath(t)
	require.NoError(t, os.WriteFile(path, content, 0o600))
	require.NoError(t, sqlitestore.Backup(t.Context(), path, backup))
	require.NoError(t, os.Chmod(backup, 0o400))
	kept, err := sqlitestore.Restore(t.Context(), backup, restored)
	require.NoError(t, err)
	assert.Empty(t, kept)
	_, err = sqlitestore.Open(t.Context(), restored, sqlitestore.Existing())
	require.ErrorIs(t, err, queue.ErrFormatTooOld)
	assert.Equal(t, lettersIn(t, path), lettersIn(t, restored))
}

func TestARestoreKeepsTheOldDatabaseWithItsLog(t *testing.T) {
	live, backup, crashed := newPath(t), newPath(t), newPath(t)
	_, q := withLetters(t, live, 2)
	require.NoError(t, sqlitestore.Backup(t.Context(), live, backup))
	_, err := letter.Enqueue(t.Context(), q, "only in the log")
	require.NoError(t, err)
	_, err = sqlitestore.Restore(t.Context(), backup, live)
	require.ErrorIs(t, err, sqlitestore.ErrInUse)

	for _, suffix := range []string{"", "-wal", "-shm"} { // These are what a killed process leaves.
		content, err := os.ReadFile(live + suffix)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(crashed+suffix, content, 0o600))
	}
	kept, err := sqlitestore.Restore(t.Context(), backup, crashed)
	require.NoError(t, err)
	keptAgain, err := sqlitestore.Restore(t.Context(), backup, crashed)
	require.NoError(t, err)
	assert.Equal(t, []int{2, 3, 2}, []int{lettersIn(t, crashed), lettersIn(t, kept), lettersIn(t, keptAgain)})
}

func TestARestoreReplacesADamagedDatabaseButNotWithABadBackup(t *testing.T) {
	path, backup := newPath(t), newPath(t)
	store, _ := withLetters(t, path, 500)
	require.NoError(t, sqlitestore.Backup(t.Context(), path, backup))
	_, err := store.DB().Exec(`DROP TABLE jobmill_schema`)
	require.NoError(t, err)
	require.NoError(t, store.Close())
	whole, err := os.ReadFile(backup)
	require.NoError(t, err)
	foreign, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte("damaged beyond repair"), 0o600))

	for content, want := range map[string]string{
		"": "not a jobmill database", "some notes": "not a jobmill database", string(foreign): "not a jobmill database",
		string(whole[:len(whole)/2]): "damaged",
	} {
		bad := newPath(t)
		require.NoError(t, os.WriteFile(bad, []byte(content), 0o600))
		_, err := sqlitestore.Restore(t.Context(), bad, path)
		require.ErrorContains(t, err, want)
		assert.Equal(t, []string{"jobs.db"}, filesBeside(t, path))
	}
	_, err = sqlitestore.Restore(t.Context(), backup, path)
	require.NoError(t, err)
	assert.Equal(t, 500, lettersIn(t, path))
}

func TestARestoreRefusesADamagedDatabaseThatIsInUse(t *testing.T) {
	path, backup := newPath(t), newPath(t)
	withLetters(t, path, 1)
	require.NoError(t, sqlitestore.Backup(t.Context(), path, backup))
	require.NoError(t, os.WriteFile(path, []byte("damaged beyond repair"), 0o600))
	_, err := sqlitestore.Restore(t.Context(), backup, path)
	require.ErrorIs(t, err, sqlitestore.ErrInUse)
}

func TestCompactShrinksTheFile(t *testing.T) {
	for _, whileInUse := range []bool{false, true} {
		path := newPath(t)
		store, q := withLetters(t, path, 2000)
		_, err := q.ApplyAll(t.Context(), queue.Delete, queue.Filter{States: []queue.State{queue.Ready}})
		require.NoError(t, err)
		_, err = letter.Enqueue(t.Context(), q, "before")
		require.NoError(t, err)
		_, _, err = sqlitestore.Compact(t.Context(), path, sqlitestore.CompactConfig{})
		require.ErrorIs(t, err, sqlitestore.ErrInUse)
		if !whileInUse {
			require.NoError(t, store.Close())
		}

		before, after, err := sqlitestore.Compact(t.Context(), path, sqlitestore.CompactConfig{WhileInUse: whileInUse})
		require.NoError(t, err)
		assert.Less(t, after, before/10)
		if !whileInUse {
			_, q = withLetters(t, path, 0)
		}
		_, err = letter.Enqueue(t.Context(), q, "after")
		require.NoError(t, err)
		assert.Equal(t, 2, lettersIn(t, path))
	}
}
