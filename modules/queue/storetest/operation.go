package storetest

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

func operationCases() []testCase {
	return []testCase{
		{"KeysShowTheirBacklogAndWhatHoldsThem", keysShowWhatHoldsThem},
		{"AKeyShowsItsBreakerAndItsKindsWindow", aKeyShowsItsBreakerAndWindow},
		{"AmongThousandsOfKeysTheLongestAreListed", theLongestKeysAreListed},
		{"KindsShowTheirFailureRateAndRunTimes", kindsShowTheirFailureRate},
		{"AJobSaysWhyItIsNotStarting", aJobSaysWhyItIsNotStarting},
	}
}

func (f *fixture) keys(within queue.Scope) *operate.KeyList {
	f.t.Helper()
	list, err := operate.Keys(f.ctx, f.q, within)
	f.NoError(err)
	return list
}

func keyNames(list *operate.KeyList) (names []string) {
	for _, key := range list.Keys {
		names = append(names, key.Name())
	}
	return names
}

func keysShowWhatHoldsThem(f *fixture) {
	stuck, alone := f.enqueue(1, queue.Ordered("customer", "stuck")), f.enqueue(1, queue.Ordered("customer", "alone"))
	f.enqueue(2, queue.Ordered("customer", "stuck"))
	f.enqueue(3, queue.Ordered("customer", "done"))
	f.workOff(new(tally).failing(1))
	f.NoError(f.q.PauseScope(f.ctx, queue.Scope{Group: "tenant", Key: "paused"}))
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
	f.enqueueMany(5, tenant("busy"))
	f.newPuppet(time.Hour).take()

	list := f.keys(queue.Scope{})
	f.Equal([]string{"customer:stuck", "customer:alone", "tenant:paused", "tenant:busy"}, keyNames(list))
	f.False(list.Partial)
	blocked, paused, busy := list.Keys[0], list.Keys[2], list.Keys[3]
	f.True(blocked.Blocked())
	f.Equal([]queue.ID{stuck, alone}, []queue.ID{blocked.First, list.Keys[1].First})
	f.Equal([]int{1, 1}, []int{blocked.Ready, blocked.Behind})
	f.True(paused.Paused)
	f.Equal("its key is paused", paused.Held)
	f.False(busy.Ordered())
	f.Equal([]int{4, 0, 1}, []int{busy.Ready, busy.Behind, busy.Running})
	f.Equal([]string{"task"}, busy.Kinds)
	f.Equal("its key is at its limit of 1 at once", busy.AtLimit)

	f.Equal([]string{"customer:stuck", "customer:alone"}, keyNames(f.keys(queue.Scope{Group: "customer"})))
	f.Equal(alone, f.keys(queue.Scope{Group: "customer", Key: "alone"}).Keys[0].First)
	f.Equal([]string{"customer:unknown"}, keyNames(f.keys(queue.Scope{Group: "customer", Key: "unknown"})))
}

func aKeyShowsItsBreakerAndWindow(f *fixture) {
	breaker := queue.Breaker{Failures: 2, Probe: time.Hour}
	f.NoError(f.q.SetBreaker(f.ctx, queue.Scope{Group: "tenant"}, breaker))
	f.enqueueMany(breaker.Failures, tenant("dead")) // Both then wait for a retry, so the key has no backlog.
	f.callsOnce(func(context.Context, int) error { return errors.New("connection refused") })
	now, err := f.q.Now(f.ctx)
	f.NoError(err)
	window := queue.Window{From: now.Add(2 * time.Hour).Format("15:04"), To: now.Add(4 * time.Hour).Format("15:04")}
	f.NoError(f.q.SetWindow(f.ctx, queue.Scope{Kind: "other"}, window))
	f.submit(other.Job(0, tenant("late")))

	list := f.keys(queue.Scope{})
	f.Equal([]string{"tenant:late", "tenant:dead"}, keyNames(list))
	late, dead := list.Keys[0], list.Keys[1]
	f.Equal(window, late.Window)
	f.Contains(late.Held, "its kind is outside its window")
	f.False(late.BreakerOpen)
	f.Equal(operate.Controls{
		Breaker: breaker, BreakerOpen: true, Failures: 2, Held: "its key has its breaker open after 2 failures in a row",
	}, dead.Controls)
}

func theLongestKeysAreListed(f *fixture) {
	const keys = 2100
	specs := make([]queue.Spec, keys)
	for i := range specs {
		specs[i] = task.Job(i, tenant(strconv.Itoa(i)))
	}
	f.submit(specs...)
	f.enqueueMany(3, tenant("long"))
	for _, within := range []queue.Scope{{}, {Group: "tenant"}} {
		list := f.keys(within)
		f.True(list.Partial)
		f.Less(len(list.Keys), keys)
		f.Equal("tenant:long", list.Keys[0].Name())
	}
	one := f.keys(queue.Scope{Group: "tenant", Key: "2099"})
	f.False(one.Partial)
	f.Equal(1, one.Keys[0].Ready)
}

func kindsShowTheirFailureRate(f *fixture) {
	p := f.newPuppet(day)
	for _, took := range []time.Duration{time.Minute, 2 * time.Minute, 9 * time.Minute} {
		f.enqueue(0)
		claim := p.take()
		f.skipAhead(took)
		p.exchange(0, ending(claim, queue.Succeeded))
	}
	f.submit(task.Job(0))
	p.exchange(0, rules.Outcome{Claim: p.take(), State: queue.Scheduled, Delay: day, Error: "once"})
	f.submit(other.Job(0))
	p.exchange(0, rules.Outcome{Claim: p.take(), State: queue.Failed, Error: "for good"})
	f.NoError(f.q.PauseScope(f.ctx, queue.Scope{Kind: "unused"}))

	kinds, err := operate.Kinds(f.ctx, f.q, time.Hour)
	f.NoError(err)
	f.Len(kinds, 3)
	failing, mixed, unused := kinds[0], kinds[1], kinds[2]
	f.Equal(operate.Attempts{Failed: 1, FailureRate: 1}, failing.Attempts)
	f.Zero(failing.RunTimes)
	f.Equal(operate.Attempts{Succeeded: 3, Retried: 1, FailureRate: .25}, mixed.Attempts)
	f.Equal([]int{3, 1, 1}, []int{mixed.Counts[queue.Succeeded], mixed.Counts[queue.Scheduled], mixed.Workers})
	f.Equal(2*time.Minute, mixed.RunTimes.Median.Truncate(time.Minute))
	f.Equal(9*time.Minute, mixed.RunTimes.Longest.Truncate(time.Minute))
	f.True(unused.Paused)

	f.skipAhead(2 * time.Hour)
	kinds, err = operate.Kinds(f.ctx, f.q, time.Hour)
	f.NoError(err)
	f.Zero(kinds[1].Attempts)
}

func (f *fixture) obstacles(id queue.ID) (texts []string) {
	f.t.Helper()
	obstacles, err := operate.WhyNotStarting(f.ctx, f.q, f.job(id))
	f.NoError(err)
	for _, obstacle := range obstacles {
		texts = append(texts, obstacle.Text)
	}
	return texts
}

func aJobSaysWhyItIsNotStarting(f *fixture) {
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Rate: 1, Per: day})
	first := f.enqueue(0, tenant("a"))
	f.Equal([]string{"no worker is running"}, f.obstacles(first))

	started := make(chan struct{})
	f.serve(queue.WorkerConfig{Slots: 1, Lease: time.Minute}, func(ctx context.Context, _ int) error {
		close(started)
		<-ctx.Done()
		return ctx.Err()
	})
	receive(f, started)
	f.Empty(f.obstacles(first))
	f.NoError(f.q.Pause(f.ctx, "mail"))
	head := f.enqueue(0, queue.Ordered("customer", "acme"))
	batch := task.Batch(queue.OnEnd, 0)
	f.submit(batch, task.Job(0, queue.InBatch(batch.ID())))
	for id, want := range map[queue.ID]string{
		head:                         "the workers that could run it are busy, with 1 of 1 slots in use",
		batch.ID():                   "it waits for 1 of the 1 jobs in its batch",
		f.enqueue(0, tenant("a")):    "its key is at its limit of 1 per 24h0m0s until ",
		f.submit(other.Job(0))[0].ID: "no worker on its queue has a handler for its kind, other",

		f.enqueue(0, queue.After(day)): "it is due at ",
		f.enqueue(0, queue.WaitFor(queue.OnSuccess, first)): "it waits for job " + first.String() +
			" (task), which is running",
		f.enqueue(0, queue.Ordered("customer", "acme")): "it waits in order behind job " + head.String(),
	} {
		texts := f.obstacles(id)
		f.Len(texts, 1)
		f.Contains(texts[0], want)
	}
	f.Equal([]string{"its queue is paused", "no running worker serves its queue, mail"},
		f.obstacles(f.enqueue(0, queue.On("mail"))))
}
