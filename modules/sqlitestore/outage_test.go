package sqlitestore_test

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

// awayStore takes no inserts before a given time.
type awayStore struct {
	queue.Store
	until time.Time
}

func (s *awayStore) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	if len(change.Inserts) > 0 && time.Now().Before(s.until) {
		return nil, queue.ErrBusy
	}
	return s.Store.Write(ctx, prefix, change)
}

func TestOnFailedOutlastsALongOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithTimeout(t.Context(), 10*time.Minute)
		defer stop()
		store := &awayStore{Store: open(t, newPath(t))}
		var heard queue.ID
		q, err := queue.New(store, queue.Config{
			Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)},
			OnFailed: func(_ context.Context, job *queue.Job) error {
				heard = job.ID
				stop()
				return nil
			},
		})
		require.NoError(t, err)
		receipt, err := SendMail.Enqueue(ctx, q, Mail{}, queue.MaxAttempts(1))
		require.NoError(t, err)

		store.until = time.Now().Add(2 * time.Minute)
		worker, err := queue.NewWorker(q, queue.WorkerConfig{PollInterval: time.Second})
		require.NoError(t, err)
		SendMail.Handle(worker, func(context.Context, Mail) error { return errors.New("boom") })
		require.NoError(t, worker.Run(ctx))
		assert.Equal(t, receipt.ID, heard)
	})
}
