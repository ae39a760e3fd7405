package queue

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/internal/worker"
)

// Member is one job of a batch, as its follow-up sees it.
type Member[R any] struct {
	ID     ID
	Kind   string
	State  State
	Result R // It is the zero R unless the job succeeded with a result.
}

// membersAtOnce is how many members, with their results, are in memory at a time.
const membersAtOnce = 100

// Members returns the jobs of the batch that the running job follows up, in the order in which they ended.
// It reads them a page at a time, so a batch can have any size:
//
//	for member, err := range queue.Members[int](ctx) {
//
// An error ends the sequence. If some members have been deleted or purged, the error wraps [ErrNotFound]
// and comes after the rest, so that a sum is never silently short.
func Members[R any](ctx context.Context) iter.Seq2[Member[R], error] {
	return func(yield func(Member[R], error) bool) {
		if err := eachMember(ctx, func(member Member[R]) bool { return yield(member, nil) }); err != nil {
			yield(Member[R]{}, failed("read the batch's members", err))
		}
	}
}

func eachMember[R any](ctx context.Context, visit func(Member[R]) bool) error {
	execution, err := worker.Running(ctx, "Members")
	if err != nil {
		return err
	}
	e, followUp := execution.Engine(), execution.Claim().Row
	links, err := rules.DecodeLinks(followUp)
	if err != nil || links.Batch.When == 0 {
		return errors.Join(err, errors.New("the running job follows no batch; make it with Kind.Batch"))
	}
	missing := links.Batch.Total
	for page := (engine.Page{Limit: membersAtOnce, Ascending: true}); ; {
		found, err := e.List(ctx, e.Store, engine.Filter{Batch: followUp.ID}, page)
		if err != nil {
			return err
		}
		members, err := withResults[R](ctx, e, found.Jobs)
		if err != nil {
			return err
		}
		for _, member := range members {
			if !visit(member) {
				return nil
			}
		}
		missing -= len(members)
		page.After = found.Next
		if page.After == nil {
			break
		}
	}
	if missing > 0 {
		return fmt.Errorf("%d of %d were %w: they have been deleted or purged; keep finished jobs for longer than a batch takes",
			missing, links.Batch.Total, ErrNotFound)
	}
	return nil
}

func withResults[R any](ctx context.Context, e *engine.Engine, rows []*driver.Job) ([]Member[R], error) {
	members := make([]Member[R], len(rows))
	var d details
	for i, row := range rows {
		members[i] = Member[R]{ID: row.ID, Kind: row.Kind, State: row.State}
		if rules.Is(row, rules.HasResult) {
			d.want(rules.ResultKey(row.ID), func(record *driver.Record) (err error) {
				members[i].Result, err = decodeStored[R]("result of job "+row.ID.String(), record.Data)
				return err
			})
		}
	}
	_, err := d.read(ctx, e, e.Store)
	return members, err
}
