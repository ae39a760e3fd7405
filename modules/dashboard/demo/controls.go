package demo

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// feed is a payload with a mistake that an operator can mend, and a password that the dashboard masks.
type feed struct {
	Source string `json:"source"`
	Format string `json:"format"`
}

// seedControlled adds the work that an operator steers: an ordered key that a failure blocks, a paused key,
// an open breaker, a closed window, an overridden limit, a payload to edit and a flow that waits for a signal.
func (s *shop) seedControlled(ctx context.Context) error {
	const failuresToOpen, entriesPerAccount, texts = 3, 4, 8
	q := s.queue
	opens := s.clock.Now().UTC().Add(6 * time.Hour)
	window := queue.Window{From: opens.Format("15") + ":00", To: opens.Add(2*time.Hour).Format("15") + ":00"}
	ledger := queue.Scope{Kind: string(postEntry)}
	err := errors.Join(
		q.PauseScope(ctx, queue.Scope{Group: "account", Key: "hooli" + s.mark}),
		q.SetBreaker(ctx, queue.Scope{Group: "carrier"}, queue.Breaker{Failures: failuresToOpen, Probe: time.Hour}),
		q.SetLimit(ctx, queue.Scope{Group: "carrier"}, queue.Limit{Concurrency: 1}),
		q.SetWindow(ctx, queue.Scope{Kind: string(archiveOrders)}, window),
		q.SetLimit(ctx, ledger, queue.Limit{Concurrency: 8}),
		q.OverrideLimit(ctx, ledger, queue.Limit{Concurrency: 2}),
	)
	if err != nil {
		return err
	}

	const source = "https://shop:not-a-real-password@feeds.example/prices"
	specs := []queue.Spec{
		archiveOrders.Job(s.task("")), handleReturn.Job(s.task("")),
		fetchFeed.Job(feed{Source: source, Format: "cvs" + s.mark}), fetchFeed.Job(feed{Source: source, Format: "xls" + s.mark}),
		postEntry.Job(s.task(broken), queue.Ordered("account", "globex"+s.mark)),
	}
	for range entriesPerAccount {
		for _, account := range []string{"acme", "globex", "hooli"} {
			specs = append(specs, postEntry.Job(s.task(""), queue.Ordered("account", account+s.mark)))
		}
	}
	for i := range texts {
		trouble := ""
		if i < failuresToOpen {
			trouble = broken
		}
		specs = append(specs, sendText.Job(s.task(trouble), queue.LimitKey("carrier", "pigeon"+s.mark)))
	}
	if _, err := q.Enqueue(ctx, specs...); err != nil {
		return err
	}
	return s.workOff(ctx)
}

func (s *shop) handleControlled(w *queue.Worker) {
	postEntry.Handle(w, s.handler(400*time.Millisecond, 1, func(t task) error {
		return work.Permanent(fmt.Errorf("post entry %d: the period is closed%s", t.Number, s.mark))
	}))
	sendText.Handle(w, s.handler(200*time.Millisecond, 1, func(task) error {
		return work.Permanent(errors.New("dial tcp sms.example:443: i/o timeout" + s.mark))
	}))
	archiveOrders.Handle(w, s.handler(time.Second, 0, nil))
	fetchFeed.Handle(w, func(_ context.Context, f feed) error {
		if f.Format != "csv" {
			return work.Permanent(fmt.Errorf("the format %q is unknown; use csv%s", strings.TrimSuffix(f.Format, s.mark), s.mark))
		}
		return nil
	})
	handleReturn.Handle(w, s.takeBack)
}

// takeBack is a flow. It sends a label, waits for the parcel, and then refunds the order.
func (s *shop) takeBack(ctx context.Context, t task) error {
	const returnPeriod = 14 * 24 * time.Hour
	_, err := flow.Step(ctx, "send a label", func(context.Context) (string, error) {
		return fmt.Sprintf("L-%d%s", t.Number, s.mark), nil
	})
	if err != nil {
		return err
	}
	if _, err := flow.Wait[any](ctx, "parcel arrived", returnPeriod); err != nil {
		return err
	}
	if err := flow.Sleep(ctx, "inspection", time.Hour); err != nil {
		return err
	}
	return flow.Do(ctx, "refund", func(context.Context) error { return nil })
}
