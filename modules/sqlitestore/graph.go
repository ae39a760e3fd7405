package sqlitestore

import (
	"cmp"

	"github.com/jobmill/jobmill/modules/queue"
)

// graph links the jobs of one group as they are inserted.
type graph struct {
	*txn
	holders map[queue.ID]queue.ID // What each duplicate's id stands for.
	batches map[queue.ID]*gate    // Those that the group has found open, or made.
	grown   map[int64]bool        // Batches that got a job which itself waits.
}

func (g *graph) addGate(j *job, n *queue.NewJob, due int64, predecessor *job) error {
	gate := &gate{job: j.seq, due: due, batch: queue.Batch{When: n.Follows}}
	set(&g.gates, j.seq, gate)
	if n.Follows != 0 {
		set(&g.batches, j.id, gate)
	}
	if predecessor != nil {
		g.link(predecessor, gate, queue.OnEnd)
	}
	for _, p := range n.Parents {
		parent := g.job(cmp.Or(g.holders[p.ID], p.ID))
		if parent == nil || parent.seq == j.seq {
			return &queue.MissingError{ID: p.ID}
		}
		g.link(parent, gate, p.When)
	}
	return nil
}

// join adds j to a batch, if one is named.
func (g *graph) join(j *job, batch queue.ID) error {
	if batch.IsZero() {
		return nil
	}
	gate := g.batches[batch]
	if gate == nil {
		followUp := g.job(batch)
		if followUp == nil || followUp.flags&hasGate == 0 {
			return &queue.MissingError{ID: batch}
		}
		if gate = g.gate(followUp.seq); gate.batch.When == 0 {
			return &queue.MissingError{ID: batch}
		}
		if gate.batch.Unfinished() == 0 && !g.exists(`SELECT 1 FROM jobmill_edge WHERE parent = ? AND child = ?`, j.seq, gate.job) {
			return queue.ErrBatchClosed
		}
		set(&g.batches, batch, gate)
	}
	g.link(j, gate, queue.AsMember)
	if j.flags&hasGate != 0 {
		set(&g.grown, gate.job, true)
	}
	return nil
}

func (t *txn) link(parent *job, child *gate, when queue.Condition) {
	var state queue.State
	var at, stream int64
	if when == queue.AsMember { // Its edge repeats its place in lists, where a start is not recorded.
		if state, at, stream = parent.state, parent.at, parent.stream.id; state == queue.Running {
			state = queue.Ready
		}
	}
	if t.exec(`INSERT OR IGNORE INTO jobmill_edge (parent, child, condition, parent_id, parent_state, parent_at, parent_stream) VALUES (?, ?, ?, ?, ?, ?, ?)`,
		parent.seq, child.job, int(when), parent.id[:], int(state), at, stream) == 0 {
		return
	}
	t.flag(parent, hasChildren)
	child.count(when, parent.state, +1)
}

// relist brings j's place in its batches up to date. It spares a start that write.
func (t *txn) relist(j *job) {
	if j.flags&hasChildren != 0 && j.state != queue.Running {
		t.relistIn(j, t.numbers(`SELECT child FROM jobmill_edge WHERE parent = ? AND condition = 4`, j.seq))
	}
}

// relistIn names each edge by its whole key, which spares SQLite a temporary table.
func (t *txn) relistIn(j *job, batches []int64) {
	for _, batch := range batches {
		t.exec(`UPDATE jobmill_edge SET parent_state = ?, parent_at = ?, parent_stream = ? WHERE parent = ? AND child = ? AND condition = 4`,
			int(j.state), j.at, j.stream.id, j.seq, batch)
	}
}

// hasCycle looks below each grown batch for the batch itself. No other edge can close a cycle,
// since it leads to a job that is newer than its parent.
func (g *graph) hasCycle() bool {
	for batch := range g.grown {
		if g.exists(`WITH RECURSIVE below (job) AS (
				SELECT child FROM jobmill_edge WHERE parent = ?1 AND ended = 0
				UNION SELECT child FROM jobmill_edge JOIN below ON parent = job WHERE ended = 0)
			SELECT 1 FROM below WHERE job = ?1`, batch) {
			return true
		}
	}
	return false
}
