package sqlitestore

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jobmill/jobmill/modules/queue"
)

// Exchange implements [queue.Store].
func (s *Store) Exchange(ctx context.Context, prefix string, x *queue.Exchange) (*queue.Reply, error) {
	if x.Number == 1 && !x.Evict {
		s.liveness.hold(x.Worker)
		s.sweepWorkerFiles(ctx)
	}
	reply, dead, gone := &queue.Reply{}, x.Evict && s.liveness.dead(x.Worker), false
	err := s.write(ctx, prefix, func(t *txn) {
		t.exchange(x, dead, reply)
		if x.Leave || errors.Is(t.err, queue.ErrLeaseLost) {
			look := session{runner: t.runner}
			gone = !look.hasWorker(x.Worker) && look.err == nil
		}
	})
	if gone && (err == nil || errors.Is(err, queue.ErrLeaseLost)) {
		s.liveness.forget(x.Worker)
	}
	return reply, err
}

func (s *session) hasWorker(worker queue.WorkerID) bool {
	return s.exists(`SELECT 1 FROM jobmill_worker WHERE id = ?`, int64(worker))
}

func (t *txn) exchange(x *queue.Exchange, dead bool, reply *queue.Reply) {
	worker := int64(x.Worker)
	var latest, token, expires int64
	for row := range t.rows(`SELECT exchange, token, expires FROM jobmill_worker WHERE id = ? AND prefix = ?`, worker, t.prefix) {
		latest, token, expires = row.ColumnInt64(0), row.ColumnInt64(1), row.ColumnInt64(2)
	}
	switch {
	case x.Number == latest && !x.Evict:
		for _, j := range t.jobs(selectJobWithPayload+whereHeld+` AND started = ? ORDER BY priority DESC, seq`, worker, token) {
			reply.Claims = append(reply.Claims, j.claim())
		}
	case x.Number != latest+1, x.Evict && expires > t.now && !dead:
		t.fail(queue.ErrLeaseLost)
	case x.Number == 1:
		profile, err := json.Marshal(x.Profile)
		t.fail(err)
		token = t.now
		t.exec(`INSERT INTO jobmill_worker VALUES (?, ?, 1, ?3, ?3, 0, ?3, ?4)`, worker, t.prefix, t.now, profile)
	default:
		for i := range x.Notes {
			t.storeNote(x.Worker, &x.Notes[i])
		}
		for i := range x.Outcomes {
			t.settle(x.Worker, &x.Outcomes[i])
		}
		if x.Leave {
			t.removeWorker(x.Worker)
			return
		}
		token = max(t.now, token+1)
		if x.Demand.Slots > 0 {
			t.claim(x.Demand, x.Worker, token, reply)
		}
	}
	t.exec(`UPDATE jobmill_worker SET exchange = ?, token = ?, expires = ?, shared = ? WHERE id = ?`,
		x.Number, token, t.now+x.Lease.Microseconds(), x.Shared, worker)
	if reply.Revoked = t.revoked(x.Worker); len(reply.Revoked) > 0 {
		t.exec(`UPDATE jobmill_revoked SET told = 1 WHERE worker = ?`, worker)
	}
}

const whereHeld = inState + `state = 4 AND worker = ?`

// removeWorker leaves the row of a worker that still holds jobs, expired, so that they are rescued.
func (t *txn) removeWorker(worker queue.WorkerID) {
	for _, lease := range t.revoked(worker) {
		t.dropRevoked(worker, lease)
	}
	if t.exists(`SELECT 1 FROM jobmill_job `+whereHeld, int64(worker)) {
		t.exec(`UPDATE jobmill_worker SET expires = ?, exchange = exchange + 2 WHERE id = ?`, t.now, int64(worker))
	} else {
		t.exec(`DELETE FROM jobmill_worker WHERE id = ?`, int64(worker))
	}
}
