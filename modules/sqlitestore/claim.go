package sqlitestore

import (
	"context"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
)

// batchSize bounds the upkeep that one transaction does, so that it never holds the lock for long.
const batchSize = 1000

// Pending implements [queue.Store].
func (s *Store) Pending(ctx context.Context, prefix string, worker queue.WorkerID, demand queue.Demand) (pending bool, err error) {
	err = s.read(ctx, prefix, func(t *txn) {
		if pending = t.exists(`SELECT 1 FROM jobmill_revoked WHERE worker = ? AND told = 0`, int64(worker)); pending || demand.Slots == 0 {
			return
		}
		limits := t.limits()
		kinds := limits.openKinds(demand.Kinds)
		pending = t.nextDue() <= t.now || slices.ContainsFunc(demand.Queues, func(name string) bool {
			return limits.ofQueue(name).left > 0 && len(t.openLanes(name, kinds, 1, demand.Suspect)) > 0
		})
	})
	return pending, err
}

// nextDue returns when a scheduled job or a parked lane is next due, or never.
func (t *txn) nextDue() int64 {
	due, _ := t.number(`SELECT min(
		coalesce((SELECT at FROM jobmill_job INDEXED BY jobmill_job_due WHERE state = 2 ORDER BY at LIMIT 1), ?1),
		coalesce((SELECT parked FROM jobmill_lane INDEXED BY jobmill_lane_parked WHERE parked > 0 ORDER BY parked LIMIT 1), ?1))`, int64(never))
	return due
}

// promote makes due jobs ready, and opens lanes whose rate limit has room again.
func (t *txn) promote() {
	for _, j := range t.jobs(selectJob+`INDEXED BY jobmill_job_due WHERE state = 2 AND at <= ? ORDER BY at LIMIT +?`, t.now, batchSize) {
		t.move(j, queue.Ready, j.at)
	}
	t.exec(`UPDATE jobmill_lane INDEXED BY jobmill_lane_parked SET parked = 0 WHERE parked > 0 AND parked <= ?`, t.now)
}

// claimer fills one demand.
type claimer struct {
	*txn
	demand queue.Demand // What is left of it.
	worker queue.WorkerID
	token  int64
	limits *limits
	claims []queue.Claim
	chores int // Lanes parked and jobs expired on the way.
}

func (t *txn) claim(demand queue.Demand, worker queue.WorkerID, token int64, reply *queue.Reply) {
	t.settleGates()
	t.flushKeys()
	due := t.nextDue()
	if due <= t.now {
		t.promote()
	}
	c := claimer{txn: t, demand: demand, worker: worker, token: token, limits: t.limits()}
	for i, share := range demand.Shares {
		c.fromQueue(demand.Queues[i], share)
	}
	for _, name := range demand.Queues {
		c.fromQueue(name, c.demand.Slots)
	}
	c.limits.recordStarts()
	if due <= t.now || c.chores > 0 {
		due = t.nextDue()
	}
	reply.Claims, reply.More = c.claims, due <= t.now || c.chores >= batchSize || len(t.gates) > 0
	if due = min(due, c.limits.nextOpening()); due != never {
		reply.NextDue = t.until(due)
	}
}

func (c *claimer) fromQueue(name string, most int) {
	if most = min(most, c.demand.Slots); most == 0 {
		return
	}
	ofQueue := c.limits.ofQueue(name)
	for again := true; again && c.chores < batchSize && c.err == nil; {
		again = false
		c.flushLanes()
		for _, l := range c.openLanes(name, c.limits.openKinds(c.demand.Kinds), min(most, ofQueue.left), c.demand.Suspect) {
			chores := c.chores
			if most -= c.fromLane(l.lane, most, ofQueue); most == 0 || ofQueue.left == 0 {
				return
			}
			// Unread lanes, or the jobs behind expired ones, may come before the rest of this list.
			if again = l.last || c.chores > chores && c.lanes[l.lane].shrunk; again {
				break
			}
		}
	}
}

func (c *claimer) fromLane(l lane, most int, ofQueue *budget) (taken int) {
	ofKind, ofKey := c.limits.ofKind(l.stream.kind), c.limits.ofKey(l.key)
	if ofKey.left == 0 {
		c.exec(`UPDATE jobmill_lane SET parked = ?5 WHERE `+whereLane, l.args(ofKey.opensAt())...)
		c.chores++
		return 0
	}
	want := min(most, ofQueue.left, ofKind.left, ofKey.left)
	if l.suspect {
		want = min(want, 1)
	}
	if want == 0 || l.suspect && !c.demand.Suspect {
		return 0
	}
	set(&c.lanes, l, laneChange{shrunk: true})
	jobs := c.jobs(selectJobWithPayload+inLane+` ORDER BY at, seq LIMIT +?5`, l.args(want)...)
	c.claims = slices.Grow(c.claims, len(jobs))
	for _, j := range jobs {
		if j.deadline != 0 && j.deadline < c.now {
			c.move(j, queue.Expired, c.now)
			c.chores++
			continue
		}
		waited := c.since(j.at)
		j.attempt, j.worker, j.started = j.attempt+1, c.worker, c.token
		c.move(j, queue.Running, c.now)
		claim := j.claim()
		claim.Waited, claim.Memo = waited, j
		c.claims, c.history.Waited, taken = append(c.claims, claim), c.history.Waited+waited, taken+1
	}
	ofQueue.spend(taken)
	ofKind.spend(taken)
	ofKey.spend(taken)
	c.demand.Slots, c.history.Started = c.demand.Slots-taken, c.history.Started+taken
	c.demand.Suspect = c.demand.Suspect && (!l.suspect || taken == 0)
	return taken
}
