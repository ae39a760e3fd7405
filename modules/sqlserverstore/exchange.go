package sqlserverstore

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlretry"
)

// exchangeShape picks the parts of the exchange batch that a request needs.
type exchangeShape struct{ Notes, Outcomes, Claim, Leave, Evict bool }

// Exchange implements [queue.Store].
func (s *Store) Exchange(ctx context.Context, prefix string, x *queue.Exchange) (*queue.Reply, error) {
	c := call{prefix: prefix, args: []any{arg("worker", int64(x.Worker)), arg("lease", x.Lease.Microseconds()), arg("crowded", bit(x.Shared))}}
	if x.Number == 1 && !x.Evict {
		profile, err := json.Marshal(x.Profile)
		if err != nil {
			return nil, err
		}
		if x.Profile != nil {
			s.warnOfSmallPool(x.Profile.Slots)
		}
		c.name, c.args = "register", append(c.args, arg("profile", pack(string(profile))))
	} else {
		c.variant = shaped("exchange", exchangeShape{
			Notes: len(x.Notes) > 0, Outcomes: len(x.Outcomes) > 0, Claim: x.Demand.Slots > 0 && !x.Leave, Leave: x.Leave, Evict: x.Evict,
		})
		c.args = slices.Concat(c.args, []any{arg("number", x.Number), encodeOutcomes(x.Outcomes, &c.long)}, encodeNotes(x.Notes, &c.long), encodeDemand(prefix, x.Demand))
	}

	var reply *queue.Reply
	var accepted bool
	c.read = func(r *results) {
		var more, next number
		reply = &queue.Reply{}
		r.each(nil, &accepted, &more, &next)
		reply.More, reply.NextDue, reply.Claims = more > 0, next.duration(), readClaims(r, x.Demand.Queues)
		var lease queue.Lease
		r.each(func() { reply.Revoked = append(reply.Revoked, lease) }, (*jobID)(&lease.Job), &lease.Token)
	}
	if err := s.urgent(ctx, sqlretry.Idempotent, c); err != nil {
		return nil, err
	}
	if !accepted {
		return nil, queue.ErrLeaseLost
	}
	return reply, nil
}

func encodeOutcomes(outcomes []queue.Outcome, long *longTexts) any {
	t := table{long: long}
	seen := make(map[queue.Lease]bool, len(outcomes))
	for _, o := range outcomes {
		if seen[o.Lease] {
			continue
		}
		seen[o.Lease] = true
		t.row().id(o.Job).int64(o.Token).int(int(o.State)).int64(o.Delay.Microseconds()).bool(o.Refund).bool(o.Crashed).
			int64(int64(o.Failure)).text(o.Error).text(o.Stack).text(string(o.Result))
	}
	return arg("outcomes", t.String())
}

func encodeNotes(notes []queue.Note, long *longTexts) []any {
	t, lines := table{long: long}, table{long: long}
	for _, note := range notes {
		if t.row().id(note.Job).int64(note.Token); note.Progress != nil {
			t.float(note.Progress.Fraction).textOrEmpty(note.Progress.Message)
		} else {
			t.null().null()
		}
		t.text(string(note.Checkpoint))
		for i, line := range note.Logs {
			lines.row().id(note.Job).int64(note.Token).int(i + 1).int(line.Attempt).int64(line.At.UnixMicro()).int(int(line.Level)).textOrEmpty(line.Text)
		}
	}
	return []any{arg("notes", t.String()), arg("lines", lines.String())}
}

func encodeDemand(prefix string, demand queue.Demand) []any {
	var queues, kinds table
	for i, share := range demand.Shares {
		if share > 0 {
			queues.row().int(queues.rows).name(queue.StoredQueue(prefix, demand.Queues[i])).int(share)
		}
	}
	for _, name := range demand.Queues {
		queues.row().int(queues.rows).name(queue.StoredQueue(prefix, name)).int(demand.Slots)
	}
	for _, kind := range demand.Kinds {
		kinds.row().name(kind)
	}
	return []any{arg("slots", demand.Slots), arg("suspects", bit(demand.Suspect)), arg("queues_sent", queues.String()), arg("kinds_sent", kinds.String())}
}

// claimRow scans the template "claimColumns", which may be all NULL.
type claimRow struct {
	id                                   jobID
	queue, kind                          text
	token, attempt, maxAttempts, crashes number
}

func (c *claimRow) targets() []any {
	return []any{&c.id, &c.token, &c.queue, &c.kind, &c.attempt, &c.maxAttempts, &c.crashes}
}

func (c *claimRow) claim() queue.Claim {
	return queue.Claim{
		Lease: queue.Lease{Job: queue.ID(c.id), Token: int64(c.token)}, Kind: string(c.kind), Queue: queue.WithoutPrefix(string(c.queue)),
		Attempt: int(c.attempt), MaxAttempts: int(c.maxAttempts), Crashes: int(c.crashes),
	}
}

// readClaims puts the claims in order, which the rows of an update are not.
func readClaims(r *results, queues []string) (claims []queue.Claim) {
	var row claimRow
	var priority int
	var waited number
	var meta, payload text
	ranks := map[queue.ID][2]int{}
	r.each(func() {
		claim := row.claim()
		claim.Waited, claim.Meta, claim.Payload = waited.duration(), meta.bytes(), payload.bytes()
		claims, ranks[claim.Job] = append(claims, claim), [2]int{slices.Index(queues, claim.Queue), -priority}
	}, append(row.targets(), &priority, &waited, &meta, &payload)...)
	slices.SortFunc(claims, func(a, b queue.Claim) int {
		rankA, rankB := ranks[a.Job], ranks[b.Job]
		return cmp.Or(slices.Compare(rankA[:], rankB[:]), cmp.Compare(b.Waited, a.Waited), a.Job.Compare(b.Job))
	})
	return claims
}

// Pending implements [queue.Store].
func (s *Store) Pending(ctx context.Context, prefix string, worker queue.WorkerID, demand queue.Demand) (pending bool, err error) {
	err = s.urgent(ctx, sqlretry.Read, call{
		variant: variant{name: "pending"}, prefix: prefix, args: append(encodeDemand(prefix, demand), arg("worker", int64(worker))),
		read: func(r *results) { r.each(nil, &pending) },
	})
	return pending, err
}
