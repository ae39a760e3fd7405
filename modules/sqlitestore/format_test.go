package sqlitestore_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

// Each format has a sample in testdata, which never changes once the format is released. Every later release must finish its work.
var newSample = flag.String("new-sample", "", "write a database with jobs in every state to this path")

const step = queue.Kind[string]("step")

func sampleTime() time.Time { return time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC) }

func TestEachFormatOpensAndFinishesItsWork(t *testing.T) {
	if *newSample != "" {
		writeSample(t, *newSample)
	}
	for version := 1; version <= sqlitestore.FormatVersion; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) { finishSample(t, copySample(t, fmt.Sprint(version))) })
	}
}

func TestAnOlderFormatIsRefusedUntouchedUnlessItMayBeMigrated(t *testing.T) {
	path := copySample(t, "2")
	before, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, option := range []sqlitestore.Option{sqlitestore.Existing(), sqlitestore.ReadOnly()} {
		_, err = sqlitestore.Open(t.Context(), path, option)
		require.ErrorIs(t, err, queue.ErrFormatTooOld)
		require.ErrorIs(t, err, queue.ErrNoSchema)
	}
	after, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, before, after)
}

func copySample(t *testing.T, name string) string {
	data, err := os.ReadFile("testdata/format" + name + ".sqlite")
	require.NoError(t, err)
	path := newPath(t)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func finishSample(t *testing.T, path string) {
	store := open(t, path, sqlitestore.Clock(func() time.Time { return sampleTime().Add(36 * time.Hour) }))
	q, err := queue.New(store, queue.Config{Prefix: "app"})
	require.NoError(t, err)
	ctx := t.Context()

	counts, err := q.Counts(ctx)
	require.NoError(t, err)
	assert.Equal(t, 5, counts[queue.Ready]+counts[queue.Running], "a migration rescues the job of the lost worker")
	delete(counts, queue.Ready)
	delete(counts, queue.Running)
	assert.Equal(t, queue.Counts{
		queue.Waiting: 2, queue.Scheduled: 0, queue.Succeeded: 1, queue.Failed: 1, queue.Cancelled: 1, queue.Expired: 1,
	}, counts)
	receipt, err := step.Enqueue(ctx, q, "", queue.Unique("k"))
	require.NoError(t, err)
	assert.True(t, receipt.Duplicate)
	groups, err := q.Failures(ctx, 10)
	require.NoError(t, err)
	require.Len(t, groups, 1)
	failed, err := q.Job(ctx, groups[0].Latest.ID)
	require.NoError(t, err)
	assert.Equal(t, []string{"boom", "working"}, []string{failed.LastError(), failed.Logs[0].Text})
	assert.Equal(t, []string{`"failed"`}, payloads(t, q, queue.Filter{Failure: failed.Failure, Queue: "default"}))
	followUps, err := q.List(ctx, queue.Filter{Text: "follow-up"}, queue.Page{})
	require.NoError(t, err)
	require.Len(t, followUps.Jobs, 1)
	members := queue.Filter{Batch: followUps.Jobs[0].ID, Kind: "step", States: []queue.State{queue.Ready}, Since: sampleTime()}
	assert.Equal(t, []string{`"member"`}, payloads(t, q, members))
	require.NoError(t, errors.Join(q.Retry(ctx, failed.ID), q.Resume(ctx, "default")))

	ran := make(chan string, 20)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	step.Handle(worker, func(ctx context.Context, name string) error {
		saved, err := queue.LoadCheckpoint[string](ctx)
		parents, parentsErr := queue.Parents(ctx)
		for _, parent := range parents {
			result, resultErr := queue.ParentResult[string](ctx, parent.ID)
			saved, err = saved+result, errors.Join(err, resultErr)
		}
		ran <- strings.TrimSpace(name) + saved
		return errors.Join(err, parentsErr)
	})
	running, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- worker.Run(running) }()
	want := []string{
		"failed+checkpoint", "revived", "child+result", "follow-up", "member", "scheduled", "running", "large", "unique", "nightly",
	}
	var got []string
	for range want {
		got = append(got, <-ran)
	}
	stop()
	require.NoError(t, <-stopped)
	assert.ElementsMatch(t, want, got)
	counts, err = q.Counts(ctx)
	require.NoError(t, err)
	assert.Equal(t, []int{0, 11}, []int{counts.Unfinished(), counts[queue.Succeeded]})
}

func payloads(t *testing.T, q *queue.Queue, filter queue.Filter) (payloads []string) {
	page, err := q.List(t.Context(), filter, queue.Page{Details: true})
	require.NoError(t, err)
	for _, job := range page.Jobs {
		payloads = append(payloads, string(job.Payload))
	}
	return payloads
}

func writeSample(t *testing.T, path string) {
	ctx := t.Context()
	store := open(t, newPath(t), sqlitestore.Clock(sampleTime))
	q, err := queue.New(store, queue.Config{Prefix: "app"})
	require.NoError(t, err)
	enqueue := func(specs ...queue.Spec) {
		_, err := q.Enqueue(ctx, specs...)
		require.NoError(t, err)
	}
	succeeded, failed := step.Job("succeeded"), step.Job("failed")
	enqueue(succeeded, failed, step.Job("revived", queue.WaitFor(queue.OnSuccess, failed.ID())),
		step.Job("expired", queue.StartBy(sampleTime().Add(-time.Hour))))
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	step.Handle(worker, func(ctx context.Context, name string) error {
		if name == "succeeded" {
			return queue.SetResult(ctx, "+result")
		}
		queue.Log(ctx).Info("working")
		queue.SetProgress(ctx, .5, "half")
		return work.Permanent(errors.Join(queue.SaveCheckpoint(ctx, "+checkpoint"), errors.New("boom")))
	})
	_, err = worker.RunUntilIdle(ctx)
	require.NoError(t, err)

	require.NoError(t, q.SetLimit(ctx, queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1, Rate: 5, Per: time.Minute}))
	running, batch := step.Job("running", queue.LimitKey("tenant", "a")), step.Batch(queue.OnSuccess, "follow-up")
	enqueue(running)
	started := make(chan struct{})
	worker, err = queue.NewWorker(q, queue.WorkerConfig{Lease: time.Minute, Grace: time.Millisecond})
	require.NoError(t, err)
	step.Handle(worker, func(ctx context.Context, _ string) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	})
	stopped := make(chan error)
	go func() { stopped <- worker.Run(ctx) }()
	t.Cleanup(func() { assert.NoError(t, <-stopped) })
	<-started
	require.NoError(t, q.Pause(ctx, "default"))
	enqueue(batch, step.Job("member", queue.InBatch(batch.ID()), queue.LimitKey("tenant", "a")),
		step.Job("child", queue.WaitFor(queue.OnSuccess, succeeded.ID(), running.ID())), step.Job("scheduled", queue.After(time.Hour)),
		step.Job("large"+strings.Repeat(" ", 1000)), step.Job("unique", queue.Unique("k")))
	require.NoError(t, step.Recur(ctx, q, "nightly", queue.Recurrence{Cron: "0 2 * * *", TimeZone: "Europe/Oslo"}, "nightly"))
	_, err = store.DB().Exec(`VACUUM INTO ?`, path)
	require.NoError(t, err)
}
