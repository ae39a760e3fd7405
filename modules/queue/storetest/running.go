package storetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

func runningCases() []testCase {
	return []testCase{
		{"ProgressAndLogsShowWhileItRuns", progressAndLogsShowWhileItRuns},
		{"ALogIsBounded", aLogIsBounded},
		{"AJobKeepsItsFirstAndLatestErrors", aJobKeepsItsFirstAndLatestErrors},
		{"ACheckpointReachesTheNextAttempt", aCheckpointReachesTheNextAttempt},
		{"OnlyASuccessKeepsItsResult", onlyASuccessKeepsItsResult},
	}
}

func progressAndLogsShowWhileItRuns(f *fixture) {
	f.store.loseReplies.Store(true)
	id := f.enqueue(1)
	f.serve(queue.WorkerConfig{Lease: time.Hour}, func(ctx context.Context, _ int) error {
		log := queue.Log(ctx).With("step", 1).WithGroup("db")
		log.Debug("unkept")
		log.Warn("connecting \x00", "with", "Password=hunter2")
		queue.SetProgress(ctx, .1, "first")
		queue.SetProgress(ctx, .5, "half 😀")
		<-ctx.Done()
		return nil
	})
	f.until("progress shows", func() bool { return f.job(id).Progress != nil })
	f.pass(1)
	job := f.job(id)
	f.Equal(queue.Running, job.State)
	f.Equal(&queue.Progress{Fraction: .5, Message: "half 😀"}, job.Progress)
	f.Len(job.Logs, 1)
	f.Equal(queue.LogLine{
		Attempt: 1, At: job.Logs[0].At, Level: slog.LevelWarn, Text: "connecting \uFFFD step=1 db.with=\"Password=***",
	}, job.Logs[0])
	f.WithinDuration(time.Now(), job.Logs[0].At, time.Minute)
	f.awaitLog("connecting")
}

func aLogIsBounded(f *fixture) {
	id := f.enqueue(1)
	f.workOff(func(ctx context.Context, _ int) error {
		for line := range 3 * queue.MaxLogLines {
			queue.Log(ctx).Info(fmt.Sprint(line))
			if line == 2*queue.MaxLogLines+100 {
				if err := queue.SaveCheckpoint(ctx, line); err != nil {
					return err
				}
			}
		}
		queue.Log(ctx).Info(strings.Repeat("x", 1e4))
		return nil
	})
	logs := f.job(id).Logs
	f.Len(logs, queue.MaxLogLines)
	f.Equal(fmt.Sprint(2*queue.MaxLogLines+1), logs[0].Text)
	f.Len(logs[len(logs)-1].Text, queue.MaxLogLineSize)
}

func aJobKeepsItsFirstAndLatestErrors(f *fixture) {
	id := f.enqueue(1, queue.MaxAttempts(100))
	p := f.newPuppet(time.Minute)
	for attempt := 1; attempt <= 30; attempt++ {
		p.exchange(0, rules.Outcome{Claim: p.take(), State: queue.Scheduled, Error: fmt.Sprint(attempt)})
	}
	job := f.job(id)
	var texts []string
	for _, kept := range job.Errors {
		texts = append(texts, kept.Text)
	}
	f.Equal("1 2 3 4 5 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30", strings.Join(texts, " "))
	f.Equal(30, job.ErrorCount)
	rows, err := f.store.Read(f.ctx, "", &driver.Query{
		Ranges: []driver.RangeQuery{{RecordRange: rules.Details(id), Limit: 100}},
	})
	f.NoError(err)
	f.Len(rows.Ranges[0], len(texts), "the others are not stored")
}

func aCheckpointReachesTheNextAttempt(f *fixture) {
	id := f.enqueue(1)
	var resumedAt tally
	handler := func(ctx context.Context, _ int) error {
		step, err := queue.LoadCheckpoint[int](ctx)
		resumedAt.add(step)
		if err != nil || step == 20 {
			return err
		}
		if step == 10 {
			<-ctx.Done() // This is a shutdown.
		}
		return errors.Join(queue.SaveCheckpoint(ctx, step+10), errors.New("not done"))
	}
	stop := f.serve(queue.WorkerConfig{}, handler)
	f.until("the second attempt runs", func() bool { return len(resumedAt.list()) == 2 })
	f.NoError(stop())
	f.Equal("20", string(f.job(id).Checkpoint))

	f.newNode(queue.Config{}).workOff(handler)
	f.Equal([]int{0, 10, 20}, resumedAt.list())
	f.Nil(f.await(id, queue.Succeeded).Checkpoint)
}

func onlyASuccessKeepsItsResult(f *fixture) {
	ids := f.enqueueMany(4, queue.MaxAttempts(2))
	f.newNode(queue.Config{}).serve(queue.WorkerConfig{Lease: time.Minute}, func(ctx context.Context, n int) error {
		switch n {
		case 0:
			return queue.Complete(ctx, func(*sql.Tx) error { return queue.SetResult(ctx, "inside é") })
		case 1:
			return errors.Join(queue.SetResult(ctx, "unkept"), errors.New("boom"))
		case 2:
			return queue.SetResult(ctx, strings.Repeat("x", 1<<20))
		}
		return nil
	})
	result, err := queue.Await[string](f.ctx, f.q, ids[0])
	f.NoError(err)
	f.Equal("inside é", result)
	_, err = queue.Await[int](f.ctx, f.q, ids[0])
	f.ErrorContains(err, "does not decode")
	_, err = queue.Await[string](f.ctx, f.q, ids[1])
	f.ErrorContains(err, "ended as failed: boom")
	f.Nil(f.job(ids[1]).Result)
	_, err = queue.Await[string](f.ctx, f.q, ids[2])
	f.ErrorContains(err, "the result is too large")
	result, err = queue.Await[string](f.ctx, f.q, ids[3])
	f.NoError(err)
	f.Empty(result)

	impatient, cancel := context.WithTimeout(f.ctx, f.seconds(1))
	defer cancel()
	_, err = f.q.Wait(impatient, f.enqueue(9, queue.After(time.Hour)))
	f.ErrorIs(err, context.DeadlineExceeded)
}
