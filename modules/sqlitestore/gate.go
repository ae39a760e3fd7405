package sqlitestore

import (
	"maps"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// gate is a row of jobmill_gate: what stands between a job and its first start.
type gate struct {
	job, due        int64
	opened, sealed  bool
	pending, broken int
	batch           queue.Batch // Its When is zero unless the job follows a batch.
}

func (t *txn) readGate(seq int64) *gate {
	g := &gate{job: seq}
	for row := range t.rows(`SELECT due, opened, sealed, pending, broken, follows, total, succeeded, failed, cancelled FROM jobmill_gate WHERE job = ?`, seq) {
		g.due, g.opened, g.sealed, g.pending, g.broken = row.ColumnInt64(0), row.ColumnInt(1) != 0, row.ColumnInt(2) != 0, row.ColumnInt(3), row.ColumnInt(4)
		g.batch = queue.Batch{When: queue.Condition(row.ColumnInt(5)),
			Total: row.ColumnInt(6), Succeeded: row.ColumnInt(7), Failed: row.ColumnInt(8), Cancelled: row.ColumnInt(9)}
	}
	return g
}

// gate returns a gate to change; settleGates saves it and acts on it.
func (t *txn) gate(seq int64) *gate {
	if t.gates[seq] == nil {
		set(&t.gates, seq, t.readGate(seq))
	}
	return t.gates[seq]
}

// count adds or takes away one parent in the given state.
func (g *gate) count(when queue.Condition, parent queue.State, sign int) {
	switch {
	case when == queue.AsMember:
		g.batch.Total += sign
		switch parent {
		case queue.Succeeded:
			g.batch.Succeeded += sign
		case queue.Failed, queue.Expired:
			g.batch.Failed += sign
		case queue.Cancelled:
			g.batch.Cancelled += sign
		}
	case !parent.Finished():
		g.pending += sign
	case !when.MetBy(parent):
		g.broken += sign
	}
}

// shut reports whether the job cannot run unless a parent is retried.
func (g *gate) shut() bool {
	return g.broken > 0 || g.batch.When != 0 && g.batch.Unfinished() == 0 && !g.batch.Met()
}

func (g *gate) clear() bool { return !g.shut() && g.pending == 0 && g.batch.Unfinished() == 0 }

// eachChild calls visit with the gate of each of j's children.
func (t *txn) eachChild(j *job, visit func(child *gate, when queue.Condition)) {
	for row := range t.rows(`SELECT child, condition FROM jobmill_edge WHERE parent = ? AND ended = 0`, j.seq) {
		visit(t.gate(row.ColumnInt64(0)), queue.Condition(row.ColumnInt(1)))
	}
}

// tellChildren returns the batches among them.
func (t *txn) tellChildren(j *job, previous queue.State) (batches []int64) {
	t.eachChild(j, func(child *gate, when queue.Condition) {
		child.count(when, previous, -1)
		child.count(when, j.state, +1)
		if when == queue.AsMember {
			batches = append(batches, child.job)
		}
	})
	return batches
}

// settleGates releases, cancels or revives the jobs whose gates have changed, and so on down the graph.
// Older jobs go first, so that a child mostly sees all its parents' news at once.
func (t *txn) settleGates() {
	for len(t.gates) > 0 {
		for _, seq := range slices.Sorted(maps.Keys(t.gates)) {
			g := t.gates[seq]
			delete(t.gates, seq)
			if !g.opened {
				t.obey(g)
			}
			t.exec(`REPLACE INTO jobmill_gate VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`, g.job, g.due, g.opened, g.sealed, g.pending, g.broken,
				int(g.batch.When), g.batch.Total, g.batch.Succeeded, g.batch.Failed, g.batch.Cancelled)
		}
	}
}

// obey brings a job that has not been let through into line with its gate.
func (t *txn) obey(g *gate) {
	j := t.jobAt(g.job)
	if j == nil || j.state != queue.Waiting && !j.revivable {
		return
	}
	switch {
	case g.shut() && j.state == queue.Waiting:
		j.revivable = !g.sealed
		t.move(j, queue.Cancelled, t.now)
	case j.revivable && (g.shut() && g.sealed || !g.shut() && t.retakeKey(j) != nil):
		j.revivable = false
		t.move(j, queue.Cancelled, j.at)
	case g.clear():
		g.opened = true
		t.release(j, g.due)
	case j.revivable && !g.shut():
		t.move(j, queue.Waiting, t.now)
	}
}
