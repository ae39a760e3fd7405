package queue

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue/internal/worker"
	"github.com/jobmill/jobmill/modules/work"
)

// HandleOption sets how a worker handles one kind.
type HandleOption func(*handling)

// handling is what the options of one handler have set.
type handling struct {
	policy   work.Policy
	strict   bool
	upgrades map[int]upgrade // The key is the version that an upgrade starts from.
	gather   time.Duration
}

// Timeout ends the context of each attempt at this kind after d, in place of [WorkerConfig.Timeout]. Zero means no timeout.
func Timeout(d time.Duration) HandleOption { return func(h *handling) { h.policy.Timeout = d } }

// Backoff spaces the retries of this kind, in place of [WorkerConfig.Backoff].
func Backoff(backoff work.Backoff) HandleOption {
	return func(h *handling) { h.policy.Backoff = backoff }
}

func (w *Worker) handling(options []HandleOption) *handling {
	h := &handling{policy: work.Policy{Timeout: w.cfg.Timeout, Backoff: w.cfg.Backoff}, upgrades: map[int]upgrade{}}
	for _, option := range options {
		option(h)
	}
	return h
}

// Handle makes w run jobs of this kind with handler. Call it before [Worker.Run], which reports
// mistakes such as a second handler for one kind. Wrap handler in [work.Chain] for middleware.
// A job whose payload does not decode into T fails at once.
func (k Kind[T]) Handle(w *Worker, handler work.Handler[T], options ...HandleOption) {
	name, version := k.split()
	h := w.handling(options)
	var decoding work.Handler[[]byte]
	if handler != nil {
		decoding = func(ctx context.Context, _ []byte) error {
			e := worker.Current(ctx)
			payload, err := decodePayload[T](h, version, e.Claim().Row)
			if err != nil {
				return err
			}
			return e.Conclude(ctx, work.Recover(func() error { return handler(ctx, payload) }))
		}
	}
	mistake := h.checkUpgrades(version)
	if h.gather != 0 {
		mistake = errors.New("WaitForMore is for HandleMany; remove it")
	}
	w.register(name, decoding, h, nil, mistake)
}

func (w *Worker) runnerConfig(kind string, h *handling) work.Config {
	return work.Config{
		Trigger: "queue", Name: kind, Policy: h.policy, Telemetry: w.q.cfg.Telemetry, Describe: describe,
		Recount: worker.Recount,
	}
}

// register adds a kind, or keeps what is wrong with it for Run to report.
func (w *Worker) register(kind string, handler work.Handler[[]byte], h *handling, many *worker.Many, mistake error) {
	runner, err := work.NewRunner(handler, w.runnerConfig(kind, h))
	w.mu.Lock()
	defer w.mu.Unlock()
	err = cmp.Or(checkKindName(kind), mistake, err)
	switch {
	case err != nil:
		w.mistakes = append(w.mistakes, fmt.Errorf("handler for %.120q: %w", kind, err))
	case w.runners[kind] != nil:
		w.mistakes = append(w.mistakes, fmt.Errorf("kind %q has two handlers; remove one, or rename its kind", kind))
	case w.running:
		w.q.log.Error("Handle was called while the worker runs; the kind is served from its next Run", "kind", kind)
		fallthrough
	default:
		w.runners[kind] = runner
		if many != nil {
			w.many[kind] = many
		}
	}
}
