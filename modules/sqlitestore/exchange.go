package sqlitestore

import (
	"context"

	"github.com/jobmill/jobmill/modules/queue"
)

// Exchange implements [queue.Store].
func (s *Store) Exchange(ctx context.Context, x *queue.Exchange) (*queue.Reply, error) {
	reply := &queue.Reply{}
	return reply, s.write(ctx, func(t *txn) { t.exchange(x, reply) })
}

func (t *txn) exchange(x *queue.Exchange, reply *queue.Reply) {
	worker := int64(x.Worker)
	var latest, token, expires int64
	for row := range t.rows(`SELECT exchange, token, expires FROM jobmill_worker WHERE id = ?`, worker) {
		latest, token, expires = row.ColumnInt64(0), row.ColumnInt64(1), row.ColumnInt64(2)
	}
	switch {
	case x.Number == latest && !x.Evict:
		for _, j := range t.jobs(selectJobWithPayload+whereHeld+` AND started = ? ORDER BY priority DESC, seq`, worker, token) {
			reply.Claims = append(reply.Claims, j.claim())
		}
	case x.Number != latest+1, x.Evict && expires > t.now:
		t.fail(queue.ErrLeaseLost)
	default:
		for i := range x.Outcomes {
			t.settle(x.Worker, &x.Outcomes[i])
		}
		if x.Leave {
			t.removeWorker(worker)
			return
		}
		token = max(t.now, token+1)
		if x.Demand.Slots > 0 {
			t.promote()
			reply.Claims = t.claim(x.Demand, x.Worker, token)
		}
	}
	t.exec(`INSERT INTO jobmill_worker (id, exchange, token, expires, shared) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT DO UPDATE SET exchange = excluded.exchange, token = excluded.token, expires = excluded.expires, shared = excluded.shared`,
		worker, x.Number, token, t.now+x.Lease.Microseconds(), x.Shared)
	if x.Demand.Slots > 0 {
		if due, found := t.nextDue(); found {
			reply.NextDue = t.until(due)
		}
	}
}

const whereHeld = `INDEXED BY jobmill_job_state WHERE state <> 3 AND state = 4 AND worker = ?`

// removeWorker leaves the row of a worker that still holds jobs, expired, so that they are rescued.
func (t *txn) removeWorker(worker int64) {
	if t.exists(`SELECT 1 FROM jobmill_job `+whereHeld, worker) {
		t.exec(`UPDATE jobmill_worker SET expires = ?, exchange = exchange + 2 WHERE id = ?`, t.now, worker)
	} else {
		t.exec(`DELETE FROM jobmill_worker WHERE id = ?`, worker)
	}
}

// settle stores an outcome if the worker holds its lease.
func (t *txn) settle(worker queue.WorkerID, o *queue.Outcome) {
	j := t.job(o.Job)
	if !j.leasedTo(worker, o.Lease) || j.state != queue.Running {
		return
	}
	if o.Error != "" {
		t.exec(`INSERT INTO jobmill_error (job, attempt, at, text, stack) VALUES (?, ?, ?, ?, ?)`, j.seq, j.attempt, t.now, o.Error, o.Stack)
	}
	if o.Refund {
		j.attempt--
	}
	if o.Crashed {
		j.crashes++
	}
	switch o.State {
	case queue.Ready:
		t.move(j, queue.Ready, min(j.created, t.now))
	case queue.Scheduled:
		state, at := t.stateAt(t.now + o.Delay.Microseconds())
		t.move(j, state, at)
	default:
		t.move(j, o.State, t.now)
	}
}

// batchSize bounds the upkeep that one transaction does, so that it never holds the lock for long.
const batchSize = 1000

// promote makes due jobs ready.
func (t *txn) promote() {
	for _, j := range t.jobs(selectJob+`INDEXED BY jobmill_job_due WHERE state = 2 AND at <= ? ORDER BY at LIMIT +?`, t.now, batchSize) {
		t.move(j, queue.Ready, j.at)
	}
}

func (t *txn) nextDue() (int64, bool) {
	return t.number(`SELECT at FROM jobmill_job INDEXED BY jobmill_job_due WHERE state = 2 ORDER BY at LIMIT 1`)
}
