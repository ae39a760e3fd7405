package storetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/queue"
)

// faultyStore puts a network's faults between a node and its store.
type faultyStore struct {
	queue.Store
	cutOff      atomic.Bool // No write reaches the store.
	loseReplies atomic.Bool // Every other write happens, but its reply is lost.
	writes      [5]atomic.Int64

	failEveryTenthSave atomic.Bool
	saves              atomic.Int64
}

// through makes one write; each method counts its own, so that each loses every first reply.
func through[T any](s *faultyStore, method int, write func() (T, error)) (none T, _ error) {
	if s.cutOff.Load() {
		return none, fmt.Errorf("%w: cut off", queue.ErrBusy)
	}
	value, err := write()
	if s.loseReplies.Load() && s.writes[method].Add(1)%2 == 1 {
		return none, fmt.Errorf("%w: the reply was lost", queue.ErrNoReply)
	}
	return value, err
}

func (s *faultyStore) Insert(ctx context.Context, prefix string, tx *sql.Tx, groups [][]queue.NewJob) ([]queue.InsertResult, error) {
	return through(s, 0, func() ([]queue.InsertResult, error) { return s.Store.Insert(ctx, prefix, tx, groups) })
}

func (s *faultyStore) Exchange(ctx context.Context, prefix string, exchange *queue.Exchange) (*queue.Reply, error) {
	return through(s, 1, func() (*queue.Reply, error) { return s.Store.Exchange(ctx, prefix, exchange) })
}

func (s *faultyStore) Complete(ctx context.Context, prefix string, worker queue.WorkerID, lease queue.Lease, effect func(*sql.Tx) ([]byte, error)) error {
	_, err := through(s, 2, func() (struct{}, error) { return struct{}{}, s.Store.Complete(ctx, prefix, worker, lease, effect) })
	return err
}

func (s *faultyStore) Control(ctx context.Context, prefix string, command queue.Command) ([]error, error) {
	return through(s, 3, func() ([]error, error) { return s.Store.Control(ctx, prefix, command) })
}

func (s *faultyStore) SaveSchedule(ctx context.Context, prefix string, row queue.ScheduleRow, previous int64, jobs []queue.NewJob) (bool, error) {
	if s.failEveryTenthSave.Load() && s.saves.Add(1)%10 == 0 {
		return false, errors.New("the write failed")
	}
	return through(s, 4, func() (bool, error) { return s.Store.SaveSchedule(ctx, prefix, row, previous, jobs) })
}
