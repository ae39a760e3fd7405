package storetest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

func limitCases() []testCase {
	return []testCase{
		{"EachScopeBoundsOnlyItsOwnJobs", eachScopeBoundsOnlyItsOwnJobs},
		{"BlockedKeysBlockNoOther", blockedKeysBlockNoOther},
		{"ConcurrencyHoldsAcrossNodes", concurrencyHoldsAcrossNodes},
		{"ARateHoldsInEveryWindow", aRateHoldsInEveryWindow},
		{"ACancelledHandlerCountsUntilItReturns", aCancelledHandlerCountsUntilItReturns},
		{"AKeysLimitOverridesOnlyItsOwnBounds", aKeysLimitOverridesOnlyItsOwnBounds},
		{"ALimitCountsTheJobsThatAlreadyRun", aLimitCountsTheJobsThatAlreadyRun},
		{"AWorkerThatIsCutOffGivesUpItsLimitedPlaces", aWorkerThatIsCutOffGivesUpItsLimitedPlaces},
		{"SettingsReachRunningNodes", settingsReachRunningNodes},
		{"PrefixesShareNothing", prefixesShareNothing},
		{"S19_ALimitedJobHoldsNoSlot", aLimitedJobHoldsNoSlot},
		{"S20_AKeptSlotAndWeights", aKeptSlotAndWeights},
	}
}

func (n *node) limit(scope queue.Scope, limit queue.Limit) {
	n.f.t.Helper()
	n.f.NoError(n.q.SetLimit(n.f.ctx, scope, limit))
}

func tenant(name string) queue.Option { return queue.LimitKey("tenant", name) }

func eachScopeBoundsOnlyItsOwnJobs(f *fixture) {
	f.limit(queue.Scope{Queue: "slow"}, queue.Limit{Concurrency: 2})
	f.limit(queue.Scope{Kind: "other"}, queue.Limit{Concurrency: 1})
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
	f.limit(queue.Scope{Group: "tenant", Key: "big"}, queue.Limit{Concurrency: 3})
	for range 4 {
		f.submit(task.Job(1, queue.On("slow")), other.Job(2), task.Job(3, tenant("a")),
			task.Job(3, tenant("a"), queue.Priority(1)),
			task.Job(4, tenant("a ")), task.Job(5, tenant("big")), task.Job(6, queue.LimitKey("user", "a")))
	}
	p := f.newPuppet(time.Minute, "slow", "default")
	claims := p.exchange(100)
	f.ElementsMatch([]int{1, 1, 2, 3, 4, 5, 5, 5, 6, 6, 6, 6}, f.payloads(claims))
	f.Empty(p.exchange(100))
	f.True(p.findsNothing())

	for _, claim := range claims {
		if n := f.payloads([]*rules.Claim{claim}); n[0] <= 4 {
			p.exchange(0, ending(claim, queue.Succeeded))
			f.Equal(n, f.payloads(p.exchange(100)))
		}
	}
	f.limit(queue.Scope{Group: "tenant", Key: "big"}, queue.Limit{Concurrency: 2})
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{})
	f.ElementsMatch([]int{3, 3, 3, 3, 3, 3, 4, 4}, f.payloads(p.exchange(100)))
}

func blockedKeysBlockNoOther(f *fixture) {
	const keys = 60
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
	var specs []queue.Spec
	for i := range 2 * keys {
		specs = append(specs, task.Job(0, tenant(strconv.Itoa(i%keys)), queue.Priority(9)))
	}
	f.submit(specs...)
	p := f.newPuppet(time.Minute)
	f.Len(p.exchange(keys), keys)
	f.submit(other.Job(2, queue.Priority(-1)), task.Job(1, tenant("free")))
	f.Equal([]int{1}, f.payloads(p.exchange(1)))
	f.Equal([]int{2}, f.payloads(p.exchange(1)))
}

// gauge measures how many handlers run at once.
type gauge struct{ now, peak atomic.Int64 }

func (g *gauge) during(ctx context.Context, d time.Duration) error {
	defer g.now.Add(-1)
	for now := g.now.Add(1); ; {
		if peak := g.peak.Load(); now <= peak || g.peak.CompareAndSwap(peak, now) {
			return work.Sleep(ctx, d)
		}
	}
}

func concurrencyHoldsAcrossNodes(f *fixture) {
	f.limit(queue.Scope{Kind: "task"}, queue.Limit{Concurrency: 3})
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 2})
	for n := range 24 {
		f.enqueue(n%2, tenant(strconv.Itoa(n%2)))
	}
	var all gauge
	var byTenant [2]gauge
	for range 3 {
		f.newNode(queue.Config{}).serve(queue.WorkerConfig{Slots: 2, Lease: time.Minute},
			func(ctx context.Context, n int) error {
				return errors.Join(all.during(ctx, f.seconds(1)), byTenant[n].during(ctx, f.seconds(.5)))
			})
	}
	f.awaitCount(queue.Succeeded, 24)
	f.EqualValues(3, all.peak.Load())
	f.LessOrEqual(max(byTenant[0].peak.Load(), byTenant[1].peak.Load()), int64(2))
}

func aRateHoldsInEveryWindow(f *fixture) {
	per := f.seconds(3)
	f.limit(queue.Scope{Queue: "rated"}, queue.Limit{Rate: 3, Per: per})
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Rate: 3, Per: per, Concurrency: 2})
	for range 2 {
		f.newNode(queue.Config{}).serve(queue.WorkerConfig{Queues: []string{"rated", "default"}, Lease: time.Minute},
			new(tally).handle)
	}
	var groups [3][]queue.ID
	for round := range 2 {
		for i, option := range []queue.Option{queue.On("rated"), tenant("a"), tenant("b")} {
			groups[i] = append(groups[i], f.enqueueMany(1+7*round, option)...)
		}
		f.pass(2)
	}
	f.awaitCount(queue.Succeeded, 27)
	for _, ids := range groups {
		var starts []time.Time
		for _, id := range ids {
			starts = append(starts, f.succeededCleanly(id).StartedAt)
		}
		slices.SortFunc(starts, time.Time.Compare)
		for i := 3; i < len(starts); i++ {
			f.GreaterOrEqual(starts[i].Sub(starts[i-3]), per-time.Millisecond)
		}
		f.Less(starts[8].Sub(starts[0]), 4*per, "the rate is used")
	}
}

func aCancelledHandlerCountsUntilItReturns(f *fixture) {
	for _, scope := range []queue.Scope{{Queue: "default"}, {Kind: "task"}, {Group: "tenant"}} {
		f.limit(scope, queue.Limit{Concurrency: 1})
		ids := f.enqueueMany(2, tenant("a"))
		p := f.newPuppet(time.Minute)
		first := p.take()
		f.NoError(f.q.Delete(f.ctx, ids[0]))
		reply := p.send(10)
		f.Equal([]queue.ID{first.Job}, reply.Revoked)
		f.Empty(reply.Claims)
		f.True(p.findsNothing())

		reply = p.send(10, ending(first, queue.Succeeded))
		f.Empty(p.send(0).Revoked)
		f.Len(reply.Claims, 1)
		p.exchange(0, ending(reply.Claims[0], queue.Succeeded))
		f.limit(scope, queue.Limit{})
	}
}

func aKeysLimitOverridesOnlyItsOwnBounds(f *fixture) {
	big := queue.Scope{Group: "tenant", Key: "big"}
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
	f.limit(big, queue.Limit{Rate: 10, Per: time.Hour})
	f.enqueueMany(10, tenant("big"))
	f.Len(f.newPuppet(time.Minute).exchange(10), 1)

	settings, err := f.q.Settings(f.ctx)
	f.NoError(err)
	f.Equal(queue.Limit{Concurrency: 1, Rate: 10, Per: time.Hour}, settings.LimitOf(big))
	_, err = task.Enqueue(f.ctx, f.q, 1, tenant("a"), queue.LimitKey("user", "b"))
	f.ErrorContains(err, "LimitKey was given twice")
}

func aLimitCountsTheJobsThatAlreadyRun(f *fixture) {
	f.enqueueMany(5)
	f.Len(f.newPuppet(time.Minute).exchange(2), 2)
	f.limit(queue.Scope{Kind: "task"}, queue.Limit{Concurrency: 3})
	f.Len(f.newPuppet(time.Minute).exchange(10), 1)
}

func aWorkerThatIsCutOffGivesUpItsLimitedPlaces(f *fixture) {
	const limited, free = 1, 2
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
	f.enqueue(limited, tenant("a"))
	f.enqueue(free)
	var onCutOff [free + 1]atomic.Bool
	cutOff := f.newNode(queue.Config{})
	cutOff.serve(queue.WorkerConfig{Lease: f.seconds(10)}, func(ctx context.Context, n int) error {
		onCutOff[n].Store(true)
		defer onCutOff[n].Store(false)
		<-ctx.Done()
		return context.Cause(ctx)
	})
	f.until("both have started", func() bool { return onCutOff[limited].Load() && onCutOff[free].Load() })
	cutOff.store.cutOff.Store(true)

	overlaps := make(chan [2]bool, 2)
	f.serve(queue.WorkerConfig{}, func(context.Context, int) error {
		overlaps <- [2]bool{onCutOff[limited].Load(), onCutOff[free].Load()}
		return nil
	})
	f.Equal([2]bool{false, true}, receive(f, overlaps), "only the handler under no limit rides out the outage")
	cutOff.store.cutOff.Store(false)
}

func settingsReachRunningNodes(f *fixture) {
	var runs tally
	f.newNode(queue.Config{}).serve(queue.WorkerConfig{Queues: []string{"default", "open"}, Lease: time.Minute},
		runs.handle)
	f.NoError(f.q.Pause(f.ctx, "default"))
	f.limit(queue.Scope{Group: "tenant", Key: "a:b"}, queue.Limit{Rate: 5, Per: time.Minute})
	f.NoError(f.q.SetRetention(f.ctx, queue.Failed, time.Hour))
	settings, err := f.q.Settings(f.ctx)
	f.NoError(err)
	const week = 7 * 24 * time.Hour
	f.Equal(&queue.Settings{
		Paused: []string{"default"},
		Limits: []queue.ScopedLimit{
			{Scope: queue.Scope{Group: "tenant", Key: "a:b"}, Limit: queue.Limit{Rate: 5, Per: time.Minute}},
		},
		Retention: queue.Retention{
			queue.Succeeded: week, queue.Failed: time.Hour, queue.Cancelled: week, queue.Expired: week,
		},
	}, settings)

	held := f.enqueue(1)
	f.await(f.enqueue(2, queue.On("open")), queue.Succeeded)
	f.pass(3)
	f.expect(queue.Ready, held)
	resumed := time.Now()
	f.NoError(f.q.Resume(f.ctx, "default"))
	f.await(held, queue.Succeeded)
	f.Less(time.Since(resumed), 2*time.Second)

	f.ErrorContains(f.q.SetLimit(f.ctx, queue.Scope{Queue: "a", Kind: "b"}, queue.Limit{}), "exactly one")
	f.ErrorContains(f.q.SetLimit(f.ctx, queue.Scope{Queue: "a"}, queue.Limit{Rate: 1}), "Per is 0s")
	f.ErrorContains(f.q.SetRetention(f.ctx, queue.Ready, time.Hour), "never purged")
}

func prefixesShareNothing(f *fixture) {
	mine, theirs := f.newNode(queue.Config{Prefix: "myapp"}), f.newNode(queue.Config{Prefix: "their"})
	nodes := []*node{f.node, mine, theirs}
	var ids []queue.ID
	for i, n := range nodes {
		n.limit(queue.Scope{Kind: "task"}, queue.Limit{Concurrency: 1})
		n.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
		f.NoError(task.Recur(f.ctx, n.q, "yearly", queue.Recurrence{Cron: "@yearly"}, i))
		ids = append(ids, n.enqueue(i, queue.Unique("k"), tenant("a")))
	}
	f.newPuppet(time.Minute).take()
	f.NoError(theirs.q.Pause(f.ctx, "default"))
	var runs tally
	mine.workOff(runs.handle)
	theirs.workOff(runs.handle)
	f.Equal([]int{1}, runs.list())
	f.Equal("default", mine.job(ids[1]).Queue)

	for i, state := range []queue.State{queue.Running, queue.Succeeded, queue.Ready} {
		f.Equal(queue.Counts{state: 1}, nodes[i].counts())
		f.Equal([]int{i}, nodes[i].list(queue.Filter{}))
		f.Equal([]int{i}, nodes[i].list(queue.Filter{Text: "k"}))
		recurring, err := nodes[i].q.Recurring(f.ctx)
		f.NoError(err)
		f.Len(recurring, 1)
		f.Equal(strconv.Itoa(i), string(recurring[0].Payload))
		f.ErrorIs(nodes[i].q.Delete(f.ctx, ids[(i+1)%3]), queue.ErrNotFound)
	}
	prefixes, err := f.q.Prefixes(f.ctx)
	f.NoError(err)
	f.Equal([]string{"", "myapp", "their"}, prefixes)
}

func aLimitedJobHoldsNoSlot(f *fixture) {
	f.limit(queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1})
	limited := []queue.ID{f.enqueue(10, tenant("a")), f.enqueue(10, tenant("a"))}
	free := []queue.ID{f.enqueue(1), f.enqueue(1)}
	f.serve(queue.WorkerConfig{Slots: 2}, func(ctx context.Context, n int) error {
		return work.Sleep(ctx, f.seconds(float64(n)))
	})
	first, second := f.succeededCleanly(limited[0]), f.succeededCleanly(limited[1])
	f.False(second.StartedAt.Before(first.At))
	for _, id := range free {
		f.Less(f.succeededCleanly(id).At.Sub(first.StartedAt), f.seconds(4))
	}
}

func aKeptSlotAndWeights(f *fixture) {
	const ordinary, critical = 0, 1
	var runs tally
	release := make(chan struct{})
	handler := func(ctx context.Context, n int) error {
		runs.add(n)
		if n == ordinary {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}
		return nil
	}
	_, err := task.EnqueueMany(f.ctx, f.q, slices.Repeat([]int{ordinary}, 20))
	f.NoError(err)
	weighted := queue.WorkerConfig{
		Slots: 3, Queues: []string{"critical", "default"}, Weights: map[string]int{"critical": 9}, Lease: time.Minute,
	}
	stop := f.serve(weighted, handler)
	stopKept := f.serve(queue.WorkerConfig{Slots: 1, Queues: []string{"critical"}, Lease: time.Minute}, handler)
	f.until("three are running", func() bool { return len(runs.list()) == 3 })
	f.startedWithin(f.succeededCleanly(f.enqueue(critical, queue.On("critical"))), time.Second)
	f.NoError(stopKept())
	close(release)
	f.awaitCount(queue.Succeeded, 21)
	f.NoError(stop())

	_, err = task.EnqueueMany(f.ctx, f.q, slices.Repeat([]int{ordinary}, 20))
	f.NoError(err)
	_, err = task.EnqueueMany(f.ctx, f.q, slices.Repeat([]int{critical}, 200), queue.On("critical"))
	f.NoError(err)
	f.serve(weighted, handler)
	f.awaitCount(queue.Succeeded, 241)
	underFlood := slices.DeleteFunc(runs.list()[21:121], func(n int) bool { return n == critical })
	f.InDelta(10, len(underFlood), 2)
}
