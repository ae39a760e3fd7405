package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

const flows = 2000

var stepNames = strings.Fields("a b c d e f g h i j")

func stepCase() benchCase {
	return benchCase{"steps", func(b *bench) ([]row, error) {
		peer := "dbos-sqlite"
		if pgstore.IsConnectionString(b.server) {
			peer = "dbos-postgres"
		}
		theirs, err := b.peerSteps(peer)
		if err != nil {
			return nil, err
		}
		ours, err := b.medians(func() ([]float64, error) {
			rate, err := b.stepsOnce()
			return []float64{rate}, err
		})
		if err != nil {
			return nil, err
		}
		return []row{against("Durable steps, 10 to a flow", ours[0], theirs, 10, "DBOS")}, nil
	}}
}

// peerSteps returns the median of a peer's steps a second, or zero if the peers' file has none.
func (b *bench) peerSteps(peer string) (float64, error) {
	if b.peersFile == "" {
		return 0, nil
	}
	text, err := os.ReadFile(b.peersFile)
	var rates []float64
	for line := range strings.Lines(string(text)) {
		var run struct {
			Steps float64 `json:"steps_per_s"`
		}
		if figures, found := strings.CutPrefix(line, peer+" "); found && json.Unmarshal([]byte(figures), &run) == nil {
			rates = append(rates, run.Steps)
		}
	}
	if len(rates) == 0 {
		return 0, err
	}
	return queuebench.Median(rates), nil
}

func (b *bench) stepsOnce() (rate float64, err error) {
	if b.server == "" {
		err = b.onFresh(func(d *database) error {
			rate, err = b.runFlows(d.q)
			return err
		})
		return rate, err
	}
	store, err := b.openServer()
	if err != nil {
		return 0, err
	}
	defer store.Close()
	q, err := queue.New(store, queue.Config{Prefix: queuebench.Prefix, Telemetry: quiet()})
	if err != nil {
		return 0, err
	}
	rate, err = b.runFlows(q)
	_, cleanErr := q.ApplyAll(b.ctx, queue.Delete, queue.Filter{States: queue.States()})
	return rate, errors.Join(err, cleanErr)
}

// runFlows returns the steps a second, from before the flows are enqueued until all their results are stored.
func (b *bench) runFlows(q *queue.Queue) (rate float64, _ error) {
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Slots: b.load.Slots})
	if err != nil {
		return 0, err
	}
	var ran atomic.Int64
	queuebench.SendMail.Handle(worker, func(ctx context.Context, _ mail) error {
		sum := 0
		for i, name := range stepNames {
			n, err := flow.Step(ctx, name, func(context.Context) (int, error) { return i, nil })
			if err != nil {
				return err
			}
			sum += n
		}
		defer ran.Add(1)
		return queue.SetResult(ctx, sum)
	})
	mails := make([]mail, flows)
	for i := range mails {
		mails[i] = b.load.Mail(i)
	}
	err = queuebench.While(b.ctx, worker, func(ctx context.Context) (err error) {
		rate, err = queuebench.Rate(flows*len(stepNames), func() error {
			if _, err := queuebench.SendMail.EnqueueMany(ctx, q, mails); err != nil {
				return err
			}
			return queuebench.AwaitDrained(ctx, q, &ran, flows)
		})
		return err
	})
	return rate, err
}
