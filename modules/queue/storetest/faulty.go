package storetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// faultyStore puts a network's faults between a node and its store.
type faultyStore struct {
	queue.Store
	cutOff      atomic.Bool // No call reaches the store.
	loseReplies atomic.Bool // Every write happens, but the reply to the first copy of each is lost.
	// afterWrite, if it is set, is called after each write that was stored.
	afterWrite atomic.Pointer[func(*driver.Change)]

	failEveryTenthTick atomic.Bool

	reads, writes, transactions, ticks atomic.Int64
	seen                               sync.Map // The versions of the changes that have lost a reply.
}

var (
	errCutOff    = fmt.Errorf("%w: cut off", queue.ErrBusy)
	errLostReply = fmt.Errorf("%w: the reply was lost", queue.ErrNoReply)
)

func (s *faultyStore) Read(ctx context.Context, prefix string, query *driver.Query) (*driver.Rows, error) {
	if s.cutOff.Load() {
		return nil, errCutOff
	}
	s.reads.Add(1)
	return s.Store.Read(ctx, prefix, query)
}

func (s *faultyStore) Write(ctx context.Context, prefix string, change *driver.Change) (*driver.Written, error) {
	if s.cutOff.Load() {
		return nil, errCutOff
	}
	isTick := slices.ContainsFunc(change.Records, func(r driver.RecordWrite) bool {
		return r.RecordKey == rules.TickStreak
	})
	if isTick && s.failEveryTenthTick.Load() && s.ticks.Add(1)%10 == 0 {
		return nil, errors.New("the write failed")
	}
	s.writes.Add(1)
	written, err := s.Store.Write(ctx, prefix, change)
	if err != nil {
		return nil, err
	}
	if after := s.afterWrite.Load(); after != nil {
		(*after)(change)
	}
	if s.loseReplies.Load() {
		if _, repeated := s.seen.LoadOrStore(change.Version, true); !repeated {
			return nil, errLostReply
		}
	}
	return written, nil
}

func (s *faultyStore) Transact(ctx context.Context, body func(*sql.Tx, driver.Tables) error) error {
	if s.cutOff.Load() {
		return errCutOff
	}
	err := s.Store.Transact(ctx, body)
	if err == nil && s.loseReplies.Load() && s.transactions.Add(1)%2 == 1 {
		return errLostReply
	}
	return err
}

// onWrite sets afterWrite.
func (s *faultyStore) onWrite(after func(*driver.Change)) { s.afterWrite.Store(&after) }
