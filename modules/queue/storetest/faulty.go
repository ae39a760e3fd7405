package storetest

import (
	"context"
	"database/sql"
	"fmt"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/queue"
)

// faultyStore puts a network's faults between a node and its store.
type faultyStore struct {
	queue.Store
	cutOff      atomic.Bool // No write reaches the store.
	loseReplies atomic.Bool // Every other write happens, but its reply is lost.
	writes      [3]atomic.Int64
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

func (s *faultyStore) Insert(ctx context.Context, tx *sql.Tx, groups [][]queue.NewJob) ([]queue.InsertResult, error) {
	return through(s, 0, func() ([]queue.InsertResult, error) { return s.Store.Insert(ctx, tx, groups) })
}

func (s *faultyStore) Exchange(ctx context.Context, exchange *queue.Exchange) (*queue.Reply, error) {
	return through(s, 1, func() (*queue.Reply, error) { return s.Store.Exchange(ctx, exchange) })
}

func (s *faultyStore) Complete(ctx context.Context, worker queue.WorkerID, outcome queue.Outcome, effect func(*sql.Tx) error) error {
	_, err := through(s, 2, func() (struct{}, error) { return struct{}{}, s.Store.Complete(ctx, worker, outcome, effect) })
	return err
}
