package main

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func TestAnOperatorSteersAFlow(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	id := s.add(q, "ada")
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	charges := 0
	mail.Handle(worker, func(ctx context.Context, _ string) error {
		if _, err := flow.Wait[string](ctx, "confirmed", time.Hour); err != nil {
			return err
		}
		_, err := flow.Step(ctx, "charge\x1b[2J", func(context.Context) (string, error) {
			charges++
			return "https://ada:hunter2@bank.example", nil
		})
		return errors.Join(err, flow.Sleep(ctx, "rest", time.Hour),
			flow.Do(ctx, "activate", func(context.Context) error { return work.Permanent(errors.New("no seat is free")) }))
	})
	show := func() string {
		_, err := worker.RunUntilIdle(t.Context())
		require.NoError(t, err)
		return s.ok("jobs", "show", id)
	}

	assert.Contains(t, show(), `It waits for the signal "confirmed".`)
	assert.Contains(t, s.fails("jobs", "wake", id), "not a flow that sleeps")
	assert.Contains(t, s.fails("jobs", "signal", id, "confirmed", "pro"), "needs double quotes")
	assert.Contains(t, s.notes("jobs signal "+id+" unheard"), `It waits for "confirmed". To send that: jobmill jobs signal `+id)
	show()
	assert.Regexp(t, `(?s)waits for the signal "confirmed".*"unheard", which no wait has taken`, s.ok("jobs", "why", id))
	assert.Equal(t, []any{"unheard"}, decode[map[string]any](s, "jobs", "why", id)["untaken_signals"])
	assert.Empty(t, s.notes("jobs signal "+id+` confirmed "pro"`))
	shown := show()
	assert.Contains(t, s.notes("jobs signal "+id+` confirmed "free"`), "does not replace")
	assert.Regexp(t, `confirmed +wait +succeeded .*"pro"`, shown)
	assert.Regexp(t, `rest +sleep +waiting .*until `, shown)
	assert.Regexp(t, `has not taken\n.*unheard`, shown)
	assert.Contains(t, shown, "https://ada:***@bank.example")
	assert.NotContains(t, shown, "hunter2")
	assert.NotContains(t, shown, "\x1b")

	s.ok("jobs", "wake", id)
	assert.Regexp(t, `activate +step +failed .*no seat is free`, show())
	assert.Contains(t, s.fails("jobs", "signal", id, "confirmed"), "too late")
	assert.Contains(t, s.fails("jobs", "retry-from", id, "typo"), `the step "typo" was not found`)
	s.ok("jobs", "retry-from", id, "charge\x1b[2J")
	assert.Contains(t, show(), `It waits for the end of the sleep "rest".`)
	assert.Equal(t, 2, charges)
}
