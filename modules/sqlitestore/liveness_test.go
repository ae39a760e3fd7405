package sqlitestore_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func TestANewWorkerSweepsAbandonedLockFiles(t *testing.T) {
	path := newPath(t)
	file := func(suffix string) string { return path + sqlitestore.WorkerFileInfix + suffix }
	register := func(store *sqlitestore.Store, worker queue.WorkerID) {
		_, err := store.Write(t.Context(), "", &driver.Change{Version: 1, Worker: &driver.WorkerWrite{ID: worker, Data: []byte("{}")}})
		require.NoError(t, err)
	}
	const alive, killed, newcomer = 1, 2, 3
	register(open(t, path), alive)
	doomed := open(t, path)
	register(doomed, killed)
	require.NoError(t, doomed.Close())
	for _, suffix := range []string{"2", "abc", "def", "notes"} {
		require.NoError(t, os.WriteFile(file(suffix), nil, 0o600))
	}
	for _, suffix := range []string{"1", "2", "abc", "notes"} {
		require.NoError(t, os.Chtimes(file(suffix), time.Time{}, time.Now().Add(-time.Hour)))
	}

	register(open(t, path), newcomer)
	left, err := filepath.Glob(file("*"))
	require.NoError(t, err)
	assert.Equal(t, []string{file("1"), file("2"), file("3"), file("def"), file("notes")}, left)
}
