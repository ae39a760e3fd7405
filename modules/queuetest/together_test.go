package queuetest_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
	"github.com/jobmill/jobmill/modules/work"
)

func TestTogetherShowsALimitAndItsAbsence(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	assert.Empty(t, queuetest.Together(b, Remind))
	_, err := Remind.EnqueueMany(t.Context(), b.Queue, []string{"ada", "bo", "cy"}, queue.LimitKey("tenant", "acme"))
	require.NoError(t, err)
	assert.Len(t, queuetest.Together(b, Remind), 3)

	require.NoError(t, b.Queue.SetLimit(t.Context(), queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 2}))
	assert.Len(t, queuetest.Together(b, Remind), 2)

	Remind.Handle(b.Worker, func(ctx context.Context, _ string) error {
		assert.Equal(t, 1, work.Attempt(ctx))
		return nil
	})
	b.RunUntilIdle()
	assert.Len(t, queuetest.Enqueued(b, Remind, queue.Succeeded), 3)
}

func TestTogetherStartsTheHeadOfEachOrderedKey(t *testing.T) {
	b := queuetest.New(t, queuetest.Config{})
	for _, name := range []string{"a1", "a2", "b1", "b2"} {
		_, err := Remind.Enqueue(t.Context(), b.Queue, name, queue.Ordered("customer", name[:1]))
		require.NoError(t, err)
	}
	for range 2 {
		assert.ElementsMatch(t, []string{"a1", "b1"}, queuetest.Together(b, Remind))
	}
}
