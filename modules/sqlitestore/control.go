package sqlitestore

import (
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// Control implements [queue.Store].
func (s *Store) Control(ctx context.Context, prefix string, command queue.Command) ([]error, error) {
	refusals := make([]error, len(command.Targets))
	err := s.write(ctx, prefix, func(t *txn) {
		// Gates are settled after all the targets, so that each is judged as the caller saw it.
		// A retry that only its parent's retry allows has a second try after that.
		var shut []int
		for i, target := range command.Targets {
			j := t.job(target.ID)
			switch {
			case j == nil:
				refusals[i] = queue.ErrNotFound
			case !slices.Contains(command.States, j.state), !target.At.IsZero() && target.At.UnixMicro() != j.at:
				refusals[i] = queue.ErrWrongState
			case command.Action == queue.Retry && j.flags&hasGate != 0 && !t.gate(j.seq).opened:
				shut = append(shut, i)
			default:
				refusals[i] = t.apply(command.Action, j)
			}
		}
		slices.SortFunc(shut, func(a, b int) int { return command.Targets[a].ID.Compare(command.Targets[b].ID) })
		for _, i := range shut {
			t.settleGates()
			refusals[i] = t.retryGated(t.job(command.Targets[i].ID))
		}
	})
	if err != nil {
		return nil, err
	}
	return refusals, nil
}

func (t *txn) apply(action queue.Action, j *job) error {
	switch action {
	case queue.Cancel:
		t.cancel(j)
	case queue.RunNow:
		t.move(j, queue.Ready, t.now)
	case queue.Retry:
		return t.retry(j, queue.Ready)
	case queue.Delete:
		t.remove(j)
	}
	return nil
}

func (t *txn) cancel(j *job) {
	if j.state == queue.Running {
		t.revoke(j)
	}
	t.move(j, queue.Cancelled, t.now)
}

func (t *txn) retry(j *job, state queue.State) error {
	if err := t.retakeKey(j); err != nil {
		return err
	}
	t.exec(`UPDATE jobmill_detail SET result = NULL, fraction = NULL, message = NULL WHERE job = ?`, j.seq)
	j.attempt, j.crashes = 0, 0
	t.move(j, state, t.now)
	return nil
}

// retryGated sends a job that was never let through back to its gate.
func (t *txn) retryGated(j *job) error {
	switch {
	case j == nil || !j.state.Finished(): // The retry of a parent has revived it.
		return nil
	case t.gate(j.seq).shut():
		return queue.ErrWrongState
	}
	return t.retry(j, queue.Waiting)
}

// remove deletes a job and all that is kept about it. While it has children, their edges
// keep how it ended, and its result stays for them to read.
func (t *txn) remove(j *job) {
	if !j.state.Finished() {
		t.cancel(j)
	}
	t.leave(j)
	t.exec(`DELETE FROM jobmill_job WHERE seq = ?`, j.seq)
	if j.uniqueKey != "" {
		t.dropKey(j.stream.kind, j.uniqueKey, j.seq)
	}
	if j.flags&hasGate != 0 {
		t.removeGate(j)
	}
	outlived := j.flags&hasChildren != 0 && t.leaveChildren(j)
	if j.flags&hasDetails == 0 {
		return
	}
	t.exec(`DELETE FROM jobmill_payload WHERE job = ?`, j.seq)
	t.exec(`DELETE FROM jobmill_error WHERE job = ?`, j.seq)
	t.exec(`DELETE FROM jobmill_log WHERE job = ?`, j.seq)
	t.exec(`DELETE FROM jobmill_detail WHERE job = ? AND (result IS NULL OR NOT ?)`, j.seq, outlived)
}

func (t *txn) removeGate(j *job) {
	delete(t.gates, j.seq)
	t.exec(`DELETE FROM jobmill_gate WHERE job = ?`, j.seq)
	t.exec(`DELETE FROM jobmill_detail WHERE job IN (SELECT parent FROM jobmill_edge mine WHERE child = ?1 AND ended > 0
		AND NOT EXISTS (SELECT 1 FROM jobmill_edge WHERE parent = mine.parent AND child <> ?1))
		AND NOT EXISTS (SELECT 1 FROM jobmill_job WHERE seq = job)`, j.seq)
	t.exec(`DELETE FROM jobmill_edge WHERE child = ?`, j.seq)
}

// leaveChildren reports whether any child may still want j's result.
func (t *txn) leaveChildren(j *job) bool {
	t.eachChild(j, func(child *gate, when queue.Condition) {
		if when == queue.AsMember {
			when = child.batch.When
		}
		child.sealed = child.sealed || !when.MetBy(j.state)
	})
	t.exec(`DELETE FROM jobmill_edge WHERE parent = ? AND condition = ?`, j.seq, int(queue.AsMember))
	return t.exec(`UPDATE jobmill_edge SET ended = ? WHERE parent = ? AND ended = 0`, int(j.state), j.seq) > 0
}
