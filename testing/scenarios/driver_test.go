//go:build unix

package scenarios_test

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	_ "modernc.org/sqlite"

	"github.com/jobmill/jobmill/modules/queue"
)

// With classic POSIX locks, two drivers in one process would not exclude each other, and lose rows.
func TestASecondDriverWritesBesideTheQueue(t *testing.T) {
	const rounds = 200
	d := newDatabase(t)
	store, q := d.open()
	other, err := sql.Open("sqlite", "file:"+d.path+"?_pragma=busy_timeout(60000)")
	require.NoError(t, err)
	defer other.Close()
	other.SetMaxIdleConns(0) // Closing a descriptor is what drops such locks.

	var writers errgroup.Group
	writers.Go(func() error {
		for _, payload := range numbered(rounds) {
			tx, err := other.Begin()
			if err != nil {
				return err
			}
			_, enqueueErr := task.EnqueueTx(t.Context(), q, tx, "in a transaction "+payload)
			_, err = tx.Exec(`INSERT INTO effect VALUES (?)`, "own row "+payload)
			if err := errors.Join(enqueueErr, err, tx.Commit()); err != nil {
				return err
			}
		}
		return nil
	})
	writers.Go(func() error {
		for _, payload := range numbered(rounds) {
			if _, err := task.Enqueue(t.Context(), q, payload); err != nil {
				return err
			}
		}
		return nil
	})
	require.NoError(t, writers.Wait())
	require.NoError(t, drain(t.Context(), q))
	assert.Equal(t, 2*rounds, d.count(q, queue.Succeeded))
	d.requireEffects(store, 3*rounds)
}
