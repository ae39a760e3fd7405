//go:build integration

package browser

import (
	"context"
	"errors"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func steeringAFlow(t *trial) {
	const signUp = queue.Kind[int]("sign-up")
	s := newSite(t, markup)
	b := newTab(t, s.url)
	worker, err := queue.NewWorker(s.queue, queue.WorkerConfig{})
	require.NoError(t, err)
	signUp.Handle(worker, func(ctx context.Context, _ int) error {
		seats, err := flow.Wait[int64](ctx, "confirmed", time.Hour)
		if err != nil {
			return err
		}
		_, err = flow.Step(ctx, "charge"+markup, func(context.Context) ([]any, error) { return []any{seats, markup}, nil })
		return errors.Join(err, flow.Sleep(ctx, "cooling off", time.Hour),
			flow.Do(ctx, "activate", func(context.Context) error { return work.Permanent(errors.New("no seat is free")) }))
	})
	receipt, err := signUp.Enqueue(t.Context(), s.queue, 0)
	require.NoError(t, err)
	runAndOpen := func() {
		_, err := worker.RunUntilIdle(t.Context())
		require.NoError(t, err)
		b.open("job?id=" + receipt.ID.String())
	}

	runAndOpen()
	b.sees("#waits", `It waits for the signal "confirmed"`)
	require.Empty(t, b.texts("#do-run"), "only the signal can move it on")
	b.click("#do-signal", "")
	b.fill("#signal [name=value]", "many")
	b.click("#signal .primary", "")
	b.sees("#signal .problem", "The value is not JSON")
	b.fill("#signal [name=value]", "9007199254740993")
	b.click("#signal .primary", "")
	b.sees("#toast", "Sent the signal.")

	runAndOpen()
	b.sees("#steps", "charge"+markup)
	b.sees("#steps", "9007199254740993")
	b.isSound()
	b.click("#do-wake", "")
	b.confirm("End this flow's sleep?", "Woke the flow.")

	runAndOpen()
	b.sees("#steps", "no seat is free")
	b.shoot("flow")
	b.click("#steps li:nth-child(3) button", "Retry from here")
	b.confirm("Retry from the step cooling off?", "Retried the flow.")
	runAndOpen()
	b.sees("#waits", "the end of the sleep")
	s.logged("signal", "wake", "retry-from")
}
