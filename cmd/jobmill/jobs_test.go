package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func TestFindAFailureAndRetryItsGroup(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	s.add(q, "mailbox 1 is full")
	s.add(q, "mailbox 2 is full")
	other := s.add(q, "no such host")
	s.failAll(q)

	groups := decode[[]queue.FailureGroup](s, "jobs", "failures")
	require.Len(t, groups, 2)
	group := fmt.Sprint(groups[0].ID)
	assert.Regexp(t, group+` +2 +mail .* is full`, s.ok("jobs", "failures"))
	assert.Regexp(t, other+` +failed +mail .*no such host`, s.ok("jobs", "list", "--search", "HOST", "--since", "7d"))
	assert.Empty(t, s.ok("jobs", "list", "--until", "2020-01-31 12:00"))
	assert.Regexp(t, `(?s)State +failed.*Payload\n  "no such host".*Log\n.*Attempt 1 failed at .*\n  no such host`,
		s.ok("jobs", "show", other))

	first := decode[queue.JobPage](s, "jobs", "list", "--limit", "2")
	assert.Len(t, decode[queue.JobPage](s, "jobs", "list", "--after", first.Next.String()).Jobs, 1)

	assert.Equal(t, "Retried 2 jobs.\n", s.ok("jobs", "retry", "--failure", group, "--yes"))
	assert.Equal(t, 1, s.counts()["failed"])
}

func TestActionsByID(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	later, now := s.add(q, "a", queue.After(time.Hour)), s.add(q, "b")
	for _, step := range []struct {
		verb string
		want queue.State
	}{{"run", queue.Ready}, {"cancel", queue.Cancelled}, {"retry", queue.Ready}, {"cancel", queue.Cancelled}} {
		s.ok("jobs", step.verb, later)
		assert.Equal(t, step.want, decode[queue.Job](s, "jobs", "show", later).State)
	}
	assert.Contains(t, s.fails("jobs", "retry", now, later), "would retry 2 jobs")
	r := s.run("jobs", "retry", now, later, "--yes")
	assert.Equal(t, result{1, "Retried 1 job.\n", r.stderr}, r)
	assert.Contains(t, r.stderr, now)
	s.ok("jobs", "delete", later)
	assert.Contains(t, s.fails("jobs", "show", later), "not found")
}

func TestBulkChangesAskFirst(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	s.add(q, "a")
	s.add(q, "b", queue.After(time.Hour))
	remove := []string{"jobs", "delete", "--state", "ready,scheduled"}
	before := s.counts()

	s.stdin = strings.NewReader("y\n")
	assert.Regexp(t, "would delete 2 jobs.*--yes", s.fails(remove...))
	for _, widened := range [][]string{
		{"--kind", ""}, {"--kind", "x", "--kind", "mail"}, {"--batch", queue.ID{}.String()}, {queue.NewID().String()},
	} {
		s.fails(append(append(remove, "--yes"), widened...)...)
	}
	s.fails("jobs", "cancel", "--yes")
	s.fails("jobs", "delete", "--kind", "mail", "--yes")
	s.terminal = true
	for _, answer := range []string{"n\n", "\n", ""} {
		s.stdin = strings.NewReader(answer)
		assert.Regexp(t, `(?s)will delete 2 jobs.*nothing was changed`, s.fails(remove...))
	}
	require.Equal(t, before, s.counts())

	var spared []string
	s.stdin = readerFunc(func(p []byte) (int, error) {
		for asked := time.Now().UnixMicro(); time.Now().UnixMicro() == asked; {
			runtime.Gosched() // A coarse clock must move on.
		}
		spared = []string{s.add(q, "came during the question"), s.add(q, "so did this", queue.After(time.Hour))}
		return copy(p, "Yes\r\n"), nil
	})
	assert.Equal(t, "Deleted 2 jobs.\n", s.ok(remove...))
	assert.ElementsMatch(t, spared, namesOf(decode[queue.JobPage](s, "jobs", "list").Jobs, func(job *queue.Job) string {
		return job.ID.String()
	}))
}

func TestAChangeNeverGuessesBetweenAKeyAndText(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	exact := s.add(q, "a", queue.Unique("order-1"))
	s.add(q, "b", queue.Unique("order-10"))
	listed := s.run("jobs", "list", "--search", "order-1")
	assert.Regexp(t, `^ID.*\n`+exact+`.*\n$`, listed.out)
	assert.Contains(t, listed.stderr, "--contains")

	remove := []string{"jobs", "delete", "--state", "ready", "--yes"}
	assert.Contains(t, s.fails(append(remove, "--search", "order-1")...), "--unique KEY or --contains TEXT")
	assert.Contains(t, s.fails(append(remove, "--kind", "mial")...), "known: mail")
	assert.Equal(t, "Deleted 1 job.\n", s.ok(append(remove, "--unique", "order-1")...))
	assert.Equal(t, "Deleted 0 jobs.\n", s.ok(append(remove, "--unique", "order-1")...))
	assert.Equal(t, "Deleted 1 job.\n", s.ok(append(remove, "--contains", "order-1")...))
}

func TestAnOutageShowsBeforeAnyJobHasFailed(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	_, err := mail.EnqueueMany(t.Context(), q, make([]string, 10))
	require.NoError(t, err)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Backoff: work.Constant(time.Hour)})
	require.NoError(t, err)
	mail.Handle(worker, func(context.Context, string) error {
		return errors.New("the database is down")
	})
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)
	for _, command := range []string{"stats", "jobs failures"} {
		assert.Regexp(t, `BEING RETRIED.*\nat least 10 +up to 1 +mail .* the database is down`,
			s.ok(strings.Fields(command)...))
	}
}

func TestStoredTextCannotDriveTheTerminal(t *testing.T) {
	const hostile = "blåbær\x1b[2J\a\r\u009b31m\u202e\x7f\nState  succeeded"
	s := newShell(t)
	q := s.queue("")
	id := s.add(q, hostile, queue.Unique(hostile), queue.LimitKey("tenant", hostile))
	require.NoError(t, q.SetLimit(t.Context(), queue.Scope{Group: "tenant", Key: hostile}, queue.Limit{Concurrency: 1}))
	s.failAll(q)
	for _, command := range []string{
		"jobs list", "jobs failures", "jobs show " + id, "queues list", "jobs list --json", "jobs show --json " + id,
	} {
		out := s.ok(strings.Fields(command)...)
		assert.Contains(t, out, "blåbær", command)
		assert.NotRegexp(t, `[\x00-\x09\x0b-\x1f\x7f-\x9f\x{202e}]|\nState  succeeded`, out, command)
	}
	assert.NotContains(t, s.fails("jobs", "delete", "--state", "failed", "--contains", hostile), "\x1b")

	var payload string
	require.NoError(t, json.Unmarshal(decode[queue.Job](s, "jobs", "show", id).Payload, &payload))
	assert.Equal(t, hostile, payload)
	assert.Contains(t, s.ok("jobs", "show", s.add(q, "Server=db;Password=hunter2")), `  "Server=db;Password=***"`+"\n")
}

func TestQueues(t *testing.T) {
	s := newShell(t)
	s.add(s.queue(""), "a")
	status := func() queue.Status { return decode[[]queue.Status](s, "queues", "list")[0] }
	assert.Contains(t, s.fails("queues", "pause", "deft"), "known: default")
	s.ok("queues", "pause", "default")
	assert.True(t, status().Paused)
	s.ok("queues", "resume", "default")
	assert.False(t, status().Paused)

	s.ok("queues", "limit", "default", "--concurrency", "4")
	s.ok("queues", "limit", "default", "--rate", "9", "--per", "1m")
	s.ok("queues", "limit", "default", "--rate", "10")
	assert.Equal(t, queue.Limit{Concurrency: 4, Rate: 10, Per: time.Minute}, status().Limit)
	s.ok("queues", "limit", "default", "--remove")
	assert.Zero(t, status().Limit)

	s.fails("queues", "limit", "default")
	s.fails("queues", "limit", "--kind", "resize", "--concurrency", "2")
	s.ok("queues", "limit", "--kind", "resize", "--concurrency", "2", "--new")
	s.ok("queues", "limit", "--group", "tenant", "--rate", "1", "--new")
	assert.Regexp(t, `(?s)kind resize +2 at once.*each tenant +1 per 1s`, s.ok("queues", "list"))
}

func TestRecurring(t *testing.T) {
	s := newShell(t)
	q := s.queue("")
	assert.Equal(t, "[]\n", s.ok("recurring", "list", "--json"))
	require.NoError(t, mail.Recur(t.Context(), q, "digest", queue.Recurrence{Cron: "0 2 * * *"}, "news"))
	assert.Contains(t, s.fails("recurring", "run", "digets"), "known: digest")
	s.ok("recurring", "pause", "digest")
	assert.Regexp(t, `digest +0 2 \* \* \* +UTC +mail +default +paused`, s.ok("recurring", "list"))
	s.ok("recurring", "resume", "digest")
	assert.False(t, decode[[]queue.Recurring](s, "recurring", "list")[0].Paused)
	assert.Contains(t, s.ok("jobs", "show", strings.TrimSpace(s.ok("recurring", "run", "digest"))), `"news"`)
}
