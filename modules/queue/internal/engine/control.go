package engine

import (
	"context"
	"errors"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Act applies an action to some jobs in one transaction, and then follows it up. For each job it returns
// what [rules.Unit.Act] did. It also reports whether a write got no reply, which a refusal may then be due to.
func (e *Engine) Act(
	ctx context.Context, action rules.Action, states []driver.State, targets []rules.Target,
) (refusals []error, unanswered bool, _ error) {
	// Parents are older than their children, and a child's retry depends on theirs.
	order := make([]int, len(targets))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return targets[a].ID.Compare(targets[b].ID) })

	refusals = make([]error, len(targets))
	d := &decision{rule: func(u *rules.Unit) error {
		var shut []int
		for _, i := range order {
			refusals[i] = u.Act(action, states, targets[i])
			if action == rules.Retry && errors.Is(refusals[i], rules.ErrWrongState) {
				shut = append(shut, i)
			}
		}
		u.FinishRetries()
		for _, i := range shut { // A follow-up is older than its members, whose retry may have revived it.
			if u.Revived(targets[i].ID) {
				refusals[i] = nil
			}
		}
		return nil
	}}
	err := e.commitPatiently(ctx, d)
	e.WakeWorkers() // One of them may have to cancel a handler.
	e.applyOwnNotes(ctx, d)
	return refusals, d.doubt.unanswered(), err
}

// Configure edits the setting that has the Scope or the State of which.
func (e *Engine) Configure(ctx context.Context, which rules.Setting, edit func(*rules.Setting)) error {
	defer e.Reconfigured()
	err := e.Update(ctx, func(u *rules.Unit) error {
		u.Configure(which, edit)
		return nil
	})
	if err == nil && which.Scope.Group != "" {
		_ = e.openParkedLanes(ctx) // The setting stands, and a parked lane soon opens by itself.
	}
	return err
}

// ResetBreaker closes the breaker of a scope.
func (e *Engine) ResetBreaker(ctx context.Context, scope rules.Scope) error {
	defer e.Reconfigured()
	err := e.Update(ctx, func(u *rules.Unit) error {
		u.ResetBreaker(scope)
		return nil
	})
	if err == nil && scope.Group != "" {
		_ = e.openParkedLanes(ctx) // The breaker is closed, and a parked lane soon opens by itself.
	}
	return err
}

// openParkedLanes has the workers judge every parked lane again.
func (e *Engine) openParkedLanes(ctx context.Context) error {
	rows, err := e.Read(ctx, e.Store, &driver.Query{Waking: []driver.WakeQuery{{Until: driver.Never, Limit: everything}}})
	if err != nil {
		return err
	}
	parked := slices.DeleteFunc(rows.Waking[0], func(lane driver.LaneRow) bool { return rules.IsTimer(lane.Class) })
	for some := range slices.Chunk(parked, batchSize) {
		err := e.Update(ctx, func(u *rules.Unit) error {
			for _, lane := range some {
				u.Refresh(lane.Lane)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
