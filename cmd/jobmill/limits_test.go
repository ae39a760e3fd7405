package main

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

// withOrderedMails returns a shell whose queue has two ordered jobs for the tenant acme.
func withOrderedMails(t *testing.T) (*shell, *queue.Queue, []queue.Receipt) {
	s := newShell(t)
	store, err := sqlitestore.Open(t.Context(), s.env["JOBMILL_DB"])
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	receipts, err := mail.EnqueueMany(t.Context(), q, []string{"first", "second"}, queue.Ordered("tenant", "acme"))
	require.NoError(t, err)
	return s, q, receipts
}

func TestAKeyIsListedPausedAndLimited(t *testing.T) {
	s, q, receipts := withOrderedMails(t)
	assert.Regexp(t, `tenant:acme +2 +0 +\w+ +in order`, s.ok("keys", "list", "--oldest"))
	assert.Contains(t, s.ok("jobs", "list", "--key", "tenant:acme"), receipts[1].ID.String())
	assert.Contains(t, s.fails("queues", "pause", "--group", "tenant", "--key", "acne"), "--new")
	assert.Contains(t, s.fails("queues", "limit", "--group", "tenants", "--rate", "1"), "--new")
	assert.Contains(t, s.fails("queues", "pause", "--group", "tenant", "--key", "acme ", "--new"), "spaces")
	assert.Equal(t, "Paused the tenant acme.\n", s.ok("queues", "pause", "--group", "tenant", "--key", "acme"))
	assert.Contains(t, s.ok("jobs", "show", receipts[0].ID.String()), "its key is paused")

	declare := func() {
		require.NoError(t, q.SetLimit(t.Context(), queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 4}))
	}
	declare()
	s.ok("queues", "limit", "--group", "tenant", "--concurrency", "1")
	declare()
	assert.Contains(t, s.ok("queues", "limit", "--group", "tenant", "--key", "acme", "--remove"),
		"its group's limit now applies, which is 1 at once")
	assert.Contains(t, s.ok("queues", "list"), "overrides the program's limit of 4 at once")
	assert.Equal(t, "each tenant: 4 at once\n", s.ok("queues", "limit", "--group", "tenant", "--reset"))
}

func TestAFailedJobIsRetriedWithAnotherPayload(t *testing.T) {
	s, q, receipts := withOrderedMails(t)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	mail.Handle(worker, func(context.Context, string) error { return work.Permanent(errors.New("no")) })
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)

	id := receipts[0].ID.String()
	assert.Contains(t, s.ok("jobs", "show", id), "the later jobs of its key")
	assert.Contains(t, s.fails("jobs", "retry", id, "--payload", "{"), "JSON")
	assert.Contains(t, s.fails("jobs", "retry", "--state", "failed", "--payload", "1"), "one job")
	s.ok("jobs", "retry", id, "--payload", `"mended"`)
	assert.Regexp(t, `(?s)ready.*"mended"`, s.ok("jobs", "show", id))
}
