package flowtest_test

import (
	"context"
	"database/sql"
	"errors"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/flow/flowtest"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
)

func TestEachCrashShowsWhatRunsTwice(t *testing.T) {
	const order = queue.Kind[int]("order")
	type counts struct{ charges, refunds, rows int }
	seen := map[string]counts{}
	flowtest.CrashAfterEachStep(t, queuetest.Config{}, func(t *testing.T, b *queuetest.Bench) {
		_, err := b.Store.DB().Exec(`CREATE TABLE booking (n INTEGER)`)
		require.NoError(t, err)
		var c counts
		order.Handle(b.Worker, func(ctx context.Context, _ int) error {
			err := flow.Do(ctx, "charge", func(context.Context) error { c.charges++; return nil })
			if err != nil {
				return err
			}
			flow.Undo(ctx, "refund", func(context.Context) error { c.refunds++; return nil })
			_, err = flow.StepTx(ctx, "book", func(ctx context.Context, tx *sql.Tx) (bool, error) {
				_, err := tx.ExecContext(ctx, `INSERT INTO booking VALUES (1)`)
				return true, err
			})
			return errors.Join(err, flow.Sleep(ctx, "rest", 30*24*time.Hour), errors.New("sold out"))
		})
		receipt, err := order.Enqueue(t.Context(), b.Queue, 0, queue.MaxAttempts(1))
		require.NoError(t, err)
		b.Advance(30 * 24 * time.Hour)
		assert.Equal(t, "sold out", b.Job(receipt.ID).LastError())
		require.NoError(t, b.Store.DB().QueryRow(`SELECT count(*) FROM booking`).Scan(&c.rows))
		seen[path.Base(t.Name())] = c
	})
	once := counts{1, 1, 1}
	assert.Equal(t, map[string]counts{
		"no_crash": once, "crash_after_rest": once,
		"crash_before_storing_charge": {2, 1, 1}, "crash_after_charge": once,
		"crash_before_storing_book": once, "crash_after_book": once,
		"crash_before_storing_refund": {1, 2, 1}, "crash_after_refund": once,
	}, seen)
}
