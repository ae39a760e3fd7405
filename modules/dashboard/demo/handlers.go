package demo

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func (s *shop) worker(name string, slots int, queues ...string) (*queue.Worker, error) {
	w, err := queue.NewWorker(s.queue, queue.WorkerConfig{
		Name: name + s.mark, Slots: slots, Queues: queues,
		Grace: 200 * time.Millisecond, Backoff: work.Backoff{Initial: s.backoff},
	})
	if err != nil {
		return nil, err
	}
	sendMail.Handle(w, s.handler(300*time.Millisecond, 1, func(t task) error {
		return work.Permanent(fmt.Errorf("smtp: 550 5.1.1 the mailbox buyer%d does not exist%s", t.Number, s.mark))
	}))
	callWebhook.Handle(w, s.handler(600*time.Millisecond, 3, func(t task) error {
		return fmt.Errorf("POST https://hooks.example/orders/%d: 503 Service Unavailable%s", t.Number, s.mark)
	}))
	chargeCard.Handle(w, s.handler(2*time.Second, 1, func(t task) error {
		return work.Permanent(fmt.Errorf("charge order %d: the card was declined%s", t.Number, s.mark))
	}))
	renderInvoice.Handle(w, s.handler(time.Second, 1, func(t task) error {
		panic(fmt.Sprintf("invoice %d has no tax rate%s", t.Number, s.mark))
	}))
	syncContact.Handle(w, s.handler(100*time.Millisecond, 1, func(task) error {
		return fmt.Errorf("dial tcp crm.example:443: connection refused%s", s.mark)
	}), queue.Backoff(work.Constant(15*time.Minute)))
	for _, kind := range []queue.Kind[task]{reserveStock, shipOrder, resizeImage, publishAlbum, expireSessions} {
		kind.Handle(w, s.handler(1500*time.Millisecond, 0, nil))
	}
	importCatalog.Handle(w, s.importPages)
	s.handleControlled(w)
	return w, nil
}

// handler takes about the given time. A broken task fails that many times, which the checkpoint counts.
func (s *shop) handler(takes time.Duration, failures int, fail func(task) error) work.Handler[task] {
	return func(ctx context.Context, t task) error {
		if s.live {
			if err := work.Sleep(ctx, takes/2+takes*time.Duration(t.Number%10)/10); err != nil {
				return err
			}
		}
		if t.Trouble != "" {
			failed, err := queue.LoadCheckpoint[int](ctx)
			if err != nil {
				return err
			}
			s.log(ctx, slog.LevelInfo, "connecting to "+t.Customer)
			if failed == 0 || t.Trouble == broken && failed < failures {
				s.log(ctx, slog.LevelWarn, "giving up on this attempt")
				if err := queue.SaveCheckpoint(ctx, failed+1); err != nil {
					return err
				}
				return fail(t)
			}
		}
		return queue.SetResult(ctx, map[string]string{"reference": fmt.Sprintf("R-%d%s", t.Number, s.mark)})
	}
}

// log dates its line by the shop's clock, which may be in the past.
func (s *shop) log(ctx context.Context, level slog.Level, text string) {
	_ = queue.Log(ctx).Handler().Handle(ctx, slog.NewRecord(s.clock.Now(), level, text+s.mark, 0))
}

// importPages is a long job with progress, a log and a checkpoint.
func (s *shop) importPages(ctx context.Context, t task) error {
	const pages = 300
	page, err := queue.LoadCheckpoint[int](ctx)
	for ; err == nil && page < pages; page++ {
		queue.SetProgress(ctx, float64(page)/pages, fmt.Sprintf("page %d of %d%s", page+1, pages, s.mark))
		queue.Log(ctx).Info("imported a page"+s.mark, "page", page+1, "products", 180+(page*t.Number)%40)
		if page%8 == 3 {
			queue.Log(ctx).Warn("a product has no price"+s.mark, "sku", fmt.Sprintf("SKU-%d", t.Number+page))
		}
		err = work.Sleep(ctx, time.Second)
		if err == nil {
			err = queue.SaveCheckpoint(ctx, page+1)
		}
	}
	if err != nil {
		return err
	}
	return queue.SetResult(ctx, map[string]int{"pages": pages})
}
