package main

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/work"
)

// peerCases is the workloads on which other queues are timed too.
func peerCases() []benchCase {
	return []benchCase{
		{"peers", againstPeers},
		{"steps", durableSteps},
		varied("slots=10", "10 slots", func(w *queuebench.Workload) { w.Slots = 10 }),
		varied("slots=2000", "2,000 slots", func(w *queuebench.Workload) { w.Slots = 2000 }),
		varied("bytes=4000", "4 KB payloads", func(w *queuebench.Workload) { w.Bytes = 4000 }),
	}
}

// onOwnDatabase returns a peer's name on this table's kind of database.
func (b *bench) onOwnDatabase(sqlite, postgres string) string {
	if b.server.kind == onSQLite {
		return sqlite
	}
	return postgres
}

func againstPeers(b *bench) ([]row, error) {
	floor := b.onOwnDatabase("floor", "floor-postgres")
	ours, err := b.fourWorkloads(b.load, "", "^(river-postgres|graphile.*|"+floor+")$")
	if err != nil {
		return nil, err
	}
	rates := func(title, figure string, rate, timesPeer, ofFloor float64) []row {
		return []row{
			against(title, rate, b.peers.best("", figure, "river", "graphile"), timesPeer, "the best peer"),
			against("", rate, b.peers.best("", figure, floor+" "), ofFloor, "the floor"),
		}
	}
	pick := b.server.pick
	rows := rates("Bulk enqueue, 1,000 a call", bulkEnqueue, ours.BulkEnqueue, pick(3, 2), pick(.75, .65))
	rows = append(rows, rates("Concurrent enqueue, 32 callers", concurrentEnqueue, ours.ConcurrentEnqueue, pick(15, 8), pick(.8, .6))...)
	rows = append(rows, rates("Drain, until every outcome is stored", drain, ours.Drain, 2, .6)...)
	return append(rows,
		against("", ours.Drain, b.peers.best("", drain, "river"), 2, "River"),
		pickupAgainst(ours.Pickup, b.peers.best("", pickup, "river", "graphile"), pick(1.0/3, 2.0/3)),
	), nil
}

func varied(shape, title string, change func(*queuebench.Workload)) benchCase {
	return benchCase{shape, func(b *bench) ([]row, error) {
		load := b.load
		change(&load)
		ours, err := b.fourWorkloads(load, shape, "^river-postgres$")
		return []row{against("Drain with "+title, ours.Drain, b.peers.best(shape, drain, "river"), 2, "River")}, err
	}}
}

func against(title string, ours float64, theirs rival, factor float64, whom string) row {
	target := fmt.Sprintf("%gx %s", factor, whom)
	if theirs.value == 0 {
		return row{title, perSecond(ours), target, "no peer's figure"}
	}
	figure := fmt.Sprintf("%s, %.2fx %s of %s", perSecond(ours), ours/theirs.value, perSecond(theirs.value), theirs.name)
	return judged(title, figure, target, ours/theirs.value >= factor)
}

func pickupAgainst(ours float64, theirs rival, factor float64) row {
	const title = "Enqueue to start when idle, median"
	target := fmt.Sprintf("%.2fx the best peer", factor)
	if theirs.value == 0 {
		return row{title, fmt.Sprintf("%.2f ms", ours), target, "no peer's figure"}
	}
	figure := fmt.Sprintf("%.2f ms, %.2fx %.2f ms of %s", ours, ours/theirs.value, theirs.value, theirs.name)
	return judged(title, figure, target, ours <= factor*theirs.value)
}

// fourWorkloads takes turns with the peers that match a pattern.
func (b *bench) fourWorkloads(load queuebench.Workload, shape, peerPattern string) (queuebench.Figures, error) {
	medians, err := b.medians(func() ([]float64, error) {
		if err := b.peers.takeTurn(b.ctx, shape, peerPattern); err != nil {
			return nil, err
		}
		var f queuebench.Figures
		err := b.onFresh(func(d *database) (err error) {
			f, err = load.Measure(b.ctx, d.q)
			return err
		})
		return []float64{f.BulkEnqueue, f.ConcurrentEnqueue, f.Drain, f.Pickup}, err
	})
	if err != nil {
		return queuebench.Figures{}, err
	}
	return queuebench.Figures{BulkEnqueue: medians[0], ConcurrentEnqueue: medians[1], Drain: medians[2], Pickup: medians[3]}, nil
}

func durableSteps(b *bench) ([]row, error) {
	dbos := b.onOwnDatabase("dbos-sqlite", "dbos-postgres")
	ours, err := b.medians(func() ([]float64, error) {
		if err := b.peers.takeTurn(b.ctx, "", dbos); err != nil {
			return nil, err
		}
		var rate float64
		err := b.onFresh(func(d *database) (err error) {
			rate, err = d.runFlows()
			return err
		})
		return []float64{rate}, err
	})
	if err != nil {
		return nil, err
	}
	return []row{against("Durable steps, 10 to a flow", ours[0], b.peers.best("", steps, dbos), 10, "DBOS")}, nil
}

// awaitWorker returns once a worker has registered.
func (d *database) awaitWorker(ctx context.Context) error {
	for work.Sleep(ctx, 5*time.Millisecond) == nil {
		if nodes, err := d.q.Nodes(ctx); err != nil || len(nodes) > 0 {
			return err
		}
	}
	return ctx.Err()
}

// runFlows returns the steps a second, from before the flows are enqueued until all their results are stored.
func (d *database) runFlows() (rate float64, _ error) {
	const flows = 2000
	stepNames := strings.Fields("a b c d e f g h i j")
	var ran atomic.Int64
	worker, err := d.worker(shape{handler: func(ctx context.Context, _ mail) error {
		sum := 0
		for i, name := range stepNames {
			n, err := flow.Step(ctx, name, func(context.Context) (int, error) { return i, nil })
			if err != nil {
				return err
			}
			sum += n
		}
		return queue.SetResult(ctx, sum)
	}}, &ran)
	if err != nil {
		return 0, err
	}
	err = queuebench.While(d.ctx, worker, func(ctx context.Context) (err error) {
		if err := d.awaitWorker(ctx); err != nil { // DBOS too is timed from after its launch.
			return err
		}
		rate, err = queuebench.Rate(flows*len(stepNames), func() error {
			if _, err := d.enqueue(flows, shape{}); err != nil {
				return err
			}
			return queuebench.AwaitDrained(ctx, d.q, &ran, flows)
		})
		return err
	})
	return rate, err
}
