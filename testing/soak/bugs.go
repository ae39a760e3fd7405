//go:build linux

package main

import (
	"context"
	"database/sql"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// buggyStore has one planted bug, or none, to show that the ledger catches each kind.
type buggyStore struct {
	queue.Store
	bug string
}

func (s buggyStore) Insert(ctx context.Context, prefix string, tx *sql.Tx, groups [][]queue.NewJob) ([]queue.InsertResult, error) {
	for _, group := range groups {
		for i := range group {
			switch job := &group[i]; {
			case s.bug == "lose" && i > 0 && job.Kind == string(limited):
				*job = group[0]
			case s.bug == "strand" && job.Kind == string(limited):
				job.Queue = "nowhere"
			case s.bug == "unique":
				job.UniqueKey = ""
			case s.bug == "early" && len(job.Parents) > 0:
				job.Parents[0].When = queue.OnEnd
				defer func() { _, _ = s.Control(ctx, prefix, command(queue.Cancel, job.Parents[0].ID)) }()
			}
		}
	}
	return s.Store.Insert(ctx, prefix, tx, groups)
}

func command(action queue.Action, id queue.ID) queue.Command {
	return queue.Command{Action: action, States: action.States(), Targets: []queue.Target{{ID: id}}}
}

func (s buggyStore) Exchange(ctx context.Context, prefix string, x *queue.Exchange) (*queue.Reply, error) {
	reply, err := s.Store.Exchange(ctx, prefix, x)
	if s.bug == "outcome" && err == nil && len(x.Outcomes) > 1 && x.Number%2 == 0 {
		_, _ = s.Control(ctx, prefix, command(queue.Retry, x.Outcomes[0].Job))
	}
	return reply, err
}

func (s buggyStore) Complete(ctx context.Context, prefix string, worker queue.WorkerID, lease queue.Lease, effect func(*sql.Tx) ([]byte, error)) error {
	return s.Store.Complete(ctx, prefix, worker, lease, func(tx *sql.Tx) ([]byte, error) {
		if s.bug == "effect" {
			_, _ = effect(tx)
		}
		return effect(tx)
	})
}

func (s buggyStore) Configure(ctx context.Context, prefix string, setting queue.Setting) error {
	if s.bug == "limit" && setting.Concurrency > 0 {
		setting.Concurrency *= 100
	}
	return s.Store.Configure(ctx, prefix, setting)
}

func (s buggyStore) SaveSchedule(ctx context.Context, prefix string, row queue.ScheduleRow, previous int64, jobs []queue.NewJob) (bool, error) {
	if s.bug == "tick" && len(jobs) > 0 {
		jobs = append(slices.Clone(jobs), jobs[0])
		jobs[0].ID = queue.NewID()
	}
	return s.Store.SaveSchedule(ctx, prefix, row, previous, jobs)
}
