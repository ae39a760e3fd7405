package storetest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

const day = 24 * time.Hour

func recurringCases() []testCase {
	return []testCase{
		{"OverlapIsSkippedLoggedAndCounted", overlapIsSkippedLoggedAndCounted},
		{"AnOperatorsPauseSurvivesARestart", anOperatorsPauseSurvivesARestart},
		{"BadSchedulesAreRefused", badSchedulesAreRefused},
		{"S14_AFailedRunStopsNoLaterOne", aFailedRunStopsNoLaterOne},
		{"S15_RegisteringAgainKeepsTheDueTime", registeringAgainKeepsTheDueTime},
		{"S16_MissedTicksFollowThePolicy", missedTicksFollowThePolicy},
		{"S17_EachTickMakesOneJob", eachTickMakesOneJob},
	}
}

func (n *node) recur(name string, recurrence queue.Recurrence, payload int, options ...queue.Option) {
	n.f.t.Helper()
	n.f.NoError(task.Recur(n.f.ctx, n.q, name, recurrence, payload, options...))
}

func (n *node) recurring(name string) queue.Recurring {
	n.f.t.Helper()
	list, err := n.q.Recurring(n.f.ctx)
	n.f.NoError(err)
	at := slices.IndexFunc(list, func(r queue.Recurring) bool { return r.Name == name })
	n.f.NotEqual(-1, at)
	return list[at]
}

func overlapIsSkippedLoggedAndCounted(f *fixture) {
	f.recur("beat", queue.Recurrence{Cron: "@every 1s"}, 1, queue.Priority(3))
	started, release := make(chan queue.Info, 100), make(chan struct{})
	f.serve(queue.WorkerConfig{}, func(ctx context.Context, _ int) error {
		info, _ := queue.Current(ctx)
		started <- info
		select {
		case <-release:
		case <-ctx.Done():
		}
		return nil
	})
	first := receive(f, started)
	f.Equal("beat", first.Recurring)
	f.Equal(3, f.job(first.ID).Priority)
	f.until("two ticks are skipped", func() bool { return f.recurring("beat").SkippedInARow >= 2 })
	f.awaitLog("skipped a tick")
	f.Equal(queue.Counts{queue.Running: 1}, f.counts())

	byHand, err := f.q.RunRecurring(f.ctx, "beat")
	f.NoError(err)
	f.expect(queue.Waiting, byHand.ID)
	close(release)
	f.Equal(byHand.ID, receive(f, started).ID)
	f.GreaterOrEqual(receive(f, started).Tick.Sub(first.Tick), 3*time.Second)
	f.GreaterOrEqual(f.recurring("beat").Skipped, 2)
}

func anOperatorsPauseSurvivesARestart(f *fixture) {
	nightly := queue.Recurrence{Cron: "0 2 * * *", TimeZone: "Asia/Kolkata"}
	f.store.loseReplies.Store(true)
	f.recur("nightly", nightly, 1)
	f.recur("obsolete", nightly, 2)
	due := f.recurring("nightly").NextAt
	f.Equal("20:30", due.Format("15:04"))
	f.NoError(f.q.PauseRecurring(f.ctx, "nightly"))

	f.recur("nightly", nightly, 3)
	deleted, err := f.q.PruneRecurring(f.ctx, "nightly")
	f.NoError(err)
	f.Equal([]string{"obsolete"}, deleted)
	f.ErrorIs(f.q.PauseRecurring(f.ctx, "obsolete"), queue.ErrNotFound)
	receipt, err := f.q.RunRecurring(f.ctx, "nightly")
	f.NoError(err)
	paused := f.recurring("nightly")
	f.Equal([]any{true, true, receipt.ID}, []any{paused.Paused, paused.NextAt.IsZero(), paused.LastJob})
	f.Equal([]int{3}, f.list(queue.Filter{}))

	f.NoError(f.q.ResumeRecurring(f.ctx, "nightly"))
	f.Equal("20:30", f.recurring("nightly").NextAt.Format("15:04"))
	f.recur("nightly", queue.Recurrence{Cron: "0 3 * * *"}, 3)
	f.Equal("03:00", f.recurring("nightly").NextAt.Format("15:04"))
}

func badSchedulesAreRefused(f *fixture) {
	for _, recurrence := range []queue.Recurrence{
		{}, {Cron: "0 0 30 2 *"}, {Cron: "* * * * * *"}, {Cron: "@daily", TimeZone: "Mars/Base"},
		{Cron: "@daily", TimeZone: "Local"}, {Cron: "@daily", CatchUp: 1001},
	} {
		f.ErrorContains(task.Recur(f.ctx, f.q, "bad", recurrence, 1), `recurring job "bad"`)
	}
	f.ErrorContains(task.Recur(f.ctx, f.q, "bad", queue.Recurrence{Cron: "@daily"}, 1, queue.Unique("k")),
		"remove that option")
	f.ErrorIs(task.Recur(f.ctx, f.q, "", queue.Recurrence{Cron: "@daily"}, 1), queue.ErrInvalidName)
	list, err := f.q.Recurring(f.ctx)
	f.NoError(err)
	f.Empty(list)
}

func aFailedRunStopsNoLaterOne(f *fixture) {
	f.recur("minutely", queue.Recurrence{Cron: "@every 1m"}, 1, queue.MaxAttempts(1))
	var runs tally
	for range 4 {
		f.skipAhead(time.Minute)
		f.workOff(func(_ context.Context, n int) error {
			if runs.add(n) == 1 {
				return errors.New("the first run fails")
			}
			return nil
		})
	}
	f.Equal(queue.Counts{queue.Failed: 1, queue.Succeeded: 3}, f.counts())
}

func registeringAgainKeepsTheDueTime(f *fixture) {
	var days tally
	for today := range 16 {
		n := f.newNode(queue.Config{})
		n.recur("weekly", queue.Recurrence{Cron: "@every 168h"}, 0)
		n.workOff(func(ctx context.Context, _ int) error { return days.handle(ctx, today) })
		f.skipAhead(day)
	}
	f.Equal([]int{7, 14}, days.list())
}

func missedTicksFollowThePolicy(f *fixture) {
	for _, catchUp := range []int{0, queue.NoCatchUp, 6} {
		f.recur(strconv.Itoa(catchUp), queue.Recurrence{Cron: "@every 5s", CatchUp: catchUp}, catchUp, queue.On("unserved"))
	}
	f.skipAhead(14 * day)
	f.workOff(new(tally).handle)
	f.ElementsMatch([]int{0, 6, 6, 6, 6, 6, 6}, f.list(queue.Filter{}))
	f.Equal(queue.Counts{queue.Ready: 2, queue.Waiting: 5}, f.counts(), "catching up does not overlap")
	for name, madeUp := range map[string]int{"0": 1, "-1": 0, "6": 6} {
		f.InDelta(14*day/(5*time.Second), f.recurring(name).Missed+madeUp, 2)
	}
	f.awaitLog("missed ticks")
}

func eachTickMakesOneJob(f *fixture) {
	ticks := 100
	if f.second != time.Second {
		ticks = 15 // A tick cannot be shorter than a real second.
	}
	var mu sync.Mutex
	var seen []time.Time
	for range 3 {
		n := f.newNode(queue.Config{})
		n.store.failEveryTenthTick.Store(true)
		n.recur("beat", queue.Recurrence{Cron: "* * * * * *", Seconds: true, Overlap: true}, 0)
		n.serve(queue.WorkerConfig{Lease: 15 * time.Second}, func(ctx context.Context, _ int) error {
			info, _ := queue.Current(ctx)
			mu.Lock()
			seen = append(seen, info.Tick)
			mu.Unlock()
			return work.Sleep(ctx, 1500*time.Millisecond)
		})
	}
	f.until("the ticks are over", func() bool { return f.counts()[queue.Succeeded] >= ticks })
	f.awaitLog("the write failed")
	mu.Lock()
	defer mu.Unlock()
	slices.SortFunc(seen, time.Time.Compare)
	for i, tick := range seen[:ticks] {
		f.Equal(time.Duration(i)*time.Second, tick.Sub(seen[0]))
	}
}
