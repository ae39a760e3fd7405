package storetest

import (
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

func claimCases() []testCase {
	return []testCase{
		{"AJobReadsBackAsStored", aJobReadsBackAsStored},
		{"PayloadsOfAnySizeStayWhole", payloadsOfAnySizeStayWhole},
		{"ARepeatedInsertMakesNoSecondJob", aRepeatedInsertMakesNoSecondJob},
		{"IDsOfOneInstantStayApart", idsOfOneInstantStayApart},
		{"ClaimsFollowQueuePriorityAndAge", claimsFollowQueuePriorityAndAge},
		{"ClaimsTakeOnlyWantedKindsAndQueues", claimsTakeOnlyWantedKindsAndQueues},
		{"ScheduledJobsWaitForTheirTime", scheduledJobsWaitForTheirTime},
		{"AnExchangeWhoseReplyIsLostKeepsItsClaims", anExchangeWhoseReplyIsLostKeepsItsClaims},
		{"AClaimCancelledBeforeItsReplyNeverStarts", aClaimCancelledBeforeItsReplyNeverStarts},
		{"OutcomesNeedTheLease", outcomesNeedTheLease},
		{"MixedOutcomesEachReachTheirOwnJob", mixedOutcomesEachReachTheirOwnJob},
		{"OnlyExpiredWorkersAreEvicted", onlyExpiredWorkersAreEvicted},
		{"SuspectsAreClaimedOneAtATime", suspectsAreClaimedOneAtATime},
	}
}

func aJobReadsBackAsStored(f *fixture) {
	id := f.enqueue(7, queue.On("mail"), queue.Priority(-3), queue.MaxAttempts(4))
	job := f.job(id)
	f.WithinDuration(time.Now(), job.CreatedAt, time.Minute)
	f.Equal(&queue.Job{ID: id, Kind: "task", Queue: "mail", State: queue.Ready, Priority: -3, MaxAttempts: 4,
		Payload: []byte("7"), CreatedAt: job.CreatedAt, EnteredAt: job.CreatedAt, At: job.CreatedAt}, job)

	_, err := f.q.Job(f.ctx, queue.NewID())
	f.ErrorIs(err, queue.ErrNotFound)
	_, err = f.q.Job(f.ctx, queue.ID{0: 0xff, 1: 0xff, 7: 0xff})
	f.ErrorIs(err, queue.ErrNotFound)
}

func payloadsOfAnySizeStayWhole(f *fixture) {
	const text = queue.Kind[string](task)
	p := f.newPuppet(time.Minute)
	for _, size := range []int{0, 30, 400, 8001, 80_000} {
		body := strings.Repeat("é'%_😀<", size)
		receipt, err := text.Enqueue(f.ctx, f.q, body)
		f.NoError(err)
		f.Equal(`"`+body+`"`, string(f.job(receipt.ID).Payload))
		f.Equal(`"`+body+`"`, string(p.take().Row.Payload))
	}
}

func aRepeatedInsertMakesNoSecondJob(f *fixture) {
	specs := []queue.Spec{task.Job(1), task.Job(2)}
	errs := make([]error, 4)
	var repeats sync.WaitGroup
	for i := range errs {
		n := f.newNode(queue.Config{})
		repeats.Go(func() { _, errs[i] = n.q.Enqueue(f.ctx, specs...) })
	}
	repeats.Wait()
	f.Equal(make([]error, 4), errs)

	p := f.newPuppet(time.Minute)
	p.exchange(0, ending(p.take(), queue.Succeeded))
	receipts, err := f.q.Enqueue(f.ctx, specs[0], specs[1], specs[1])
	f.NoError(err)
	f.Equal([]queue.Receipt{{ID: specs[0].ID()}, {ID: specs[1].ID()}, {ID: specs[1].ID()}}, receipts)
	f.Equal(queue.Counts{queue.Succeeded: 1, queue.Ready: 1}, f.counts())
}

func idsOfOneInstantStayApart(f *fixture) {
	var group []rules.NewJob
	for id := queue.NewID(); len(group) < 5; id[10]++ {
		number := strconv.Itoa(len(group))
		group = append(group, rules.NewJob{
			ID: id, Kind: "task", Queue: "default", MaxAttempts: 1, Payload: []byte(number), UniqueKey: number,
		})
	}
	p := f.newPuppet(time.Minute)
	insert := func() {
		_, err := p.engine.Enqueue(f.ctx, group)
		f.NoError(err)
	}
	insert()
	insert()
	for _, job := range group {
		f.Equal(string(job.Payload), string(f.job(job.ID).Payload))
		f.Equal([]queue.ID{job.ID}, f.pageThrough(queue.Filter{UniqueKey: job.UniqueKey}, queue.Page{}))
	}
	for _, claim := range p.exchange(10) {
		p.exchange(0, ending(claim, queue.Succeeded))
	}
	f.Equal(queue.Counts{queue.Succeeded: 5}, f.counts())

	// A late repeat takes no key that has become free.
	f.NoError(f.q.Delete(f.ctx, f.enqueue(9, queue.Unique("4"))))
	insert()
	f.Empty(f.pageThrough(queue.Filter{UniqueKey: "4"}, queue.Page{}))
}

func claimsFollowQueuePriorityAndAge(f *fixture) {
	for _, spec := range []queue.Spec{
		task.Job(7, queue.Priority(-1)), task.Job(4), other.Job(5), task.Job(6),
		other.Job(2, queue.Priority(9)), task.Job(3, queue.Priority(8)), task.Job(1, queue.On("first"), queue.Priority(-9)),
	} {
		_, err := f.q.Enqueue(f.ctx, spec)
		f.NoError(err)
		f.pass(.05)
	}
	p := f.newPuppet(time.Minute, "first", "default")
	claims := p.exchange(3)
	for range 4 {
		claims = append(claims, p.take())
	}
	f.Equal([]int{1, 2, 3, 4, 5, 6, 7}, f.payloads(claims))
	f.Empty(p.exchange(10))

	f.enqueueMany(20)
	released := ending(claims[3], queue.Ready)
	f.Equal(append([]int{4}, sequence(20)...), f.payloads(p.exchange(100, released)), "a released job keeps its place")
}

func claimsTakeOnlyWantedKindsAndQueues(f *fixture) {
	p := f.newPuppet(time.Minute)
	_, err := f.q.Enqueue(f.ctx, queue.Kind[int]("a").Job(1), queue.Kind[int]("TASK").Job(2), queue.Kind[int]("p").Job(3),
		queue.Kind[int]("z").Job(4), task.Job(5, queue.On("elsewhere")), task.Job(6, queue.On("Default")))
	f.NoError(err)
	f.True(p.findsNothing())
	f.Empty(p.exchange(10))

	_, err = f.q.Enqueue(f.ctx, task.Job(7), other.Job(8))
	f.NoError(err)
	f.ElementsMatch([]int{7, 8}, f.payloads(p.exchange(10)))
	f.True(p.findsNothing())
	f.Equal(queue.Counts{queue.Ready: 6, queue.Running: 2}, f.counts())
}

func scheduledJobsWaitForTheirTime(f *fixture) {
	p := f.newPuppet(time.Minute)
	far := time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)
	f.Equal(far, f.job(f.enqueue(3, queue.At(far))).At)
	f.enqueue(1, queue.At(time.Unix(0, 0)))
	later := f.job(f.enqueue(2, queue.After(f.seconds(5))))
	f.Equal(queue.Scheduled, later.State)
	f.Equal(f.seconds(5), later.At.Sub(later.CreatedAt))

	reply := p.send(10)
	f.Equal([]int{1}, f.payloads(reply.Claims))
	f.Positive(reply.NextDue)
	f.LessOrEqual(reply.NextDue, f.seconds(5))
	f.await(later.ID, queue.Ready)
	f.Equal([]int{2}, f.payloads(p.exchange(10)))
	f.False(f.job(later.ID).StartedAt.Before(later.At))
}

func anExchangeWhoseReplyIsLostKeepsItsClaims(f *fixture) {
	ids := f.enqueueMany(6)
	p := f.newPuppet(time.Minute)
	held := p.exchange(2)
	p.store.loseReplies.Store(true)
	_, err := p.try(3, rules.Outcome{Claim: held[0], State: queue.Scheduled, Delay: time.Hour, Error: "boom"})
	f.ErrorIs(err, queue.ErrNoReply)

	p.store.loseReplies.Store(false)
	claims := p.send(3).Claims
	f.Equal([]int{2, 3, 4}, f.payloads(claims))
	f.Len(f.job(ids[0]).Errors, 1)
	f.Equal(1, f.job(ids[2]).Attempt)
	f.Equal(queue.Counts{queue.Scheduled: 1, queue.Running: 4, queue.Ready: 1}, f.counts())
	p.exchange(0, ending(claims[0], queue.Succeeded))
	f.expect(queue.Succeeded, ids[2])
}

func aClaimCancelledBeforeItsReplyNeverStarts(f *fixture) {
	id := f.enqueue(1)
	p := f.newPuppet(time.Minute)
	p.store.loseReplies.Store(true)
	_, err := p.try(1)
	f.ErrorIs(err, queue.ErrNoReply)
	f.NoError(errors.Join(f.q.Cancel(f.ctx, id), f.q.Retry(f.ctx, id)))

	p.store.loseReplies.Store(false)
	f.Empty(p.send(1).Claims)
	p.send(0)
	f.Equal(1, p.take().Attempt())
}

func outcomesNeedTheLease(f *fixture) {
	id := f.enqueue(1)
	p := f.newPuppet(time.Minute)
	first := p.take()
	second := p.exchange(1, rules.Outcome{Claim: first, State: queue.Ready, Refund: true})[0]
	f.Equal(1, second.Attempt())
	settle := func(claim *rules.Claim, state queue.State) {
		blocked, err := p.engine.Settle(f.ctx, "", []*rules.Outcome{{Claim: claim, State: state}})
		f.NoError(err)
		f.Empty(blocked)
	}
	settle(first, queue.Failed)
	settle(first, queue.Succeeded)
	f.Equal(queue.Running, f.job(id).State, "an earlier claim is void")

	settle(second, queue.Succeeded)
	p.exchange(0, ending(second, queue.Failed))
	f.Equal(queue.Counts{queue.Succeeded: 1}, f.counts())
}

func mixedOutcomesEachReachTheirOwnJob(f *fixture) {
	long := strings.Repeat("long ", 2000)
	outcomes := []rules.Outcome{
		{State: queue.Succeeded},
		{State: queue.Failed, Error: "second", Stack: long},
		{State: queue.Succeeded},
		{State: queue.Scheduled, Delay: time.Hour, Error: long + "fourth"},
		{State: queue.Succeeded, Result: []byte("5")},
		{State: queue.Ready, Refund: true},
	}
	f.enqueueMany(len(outcomes))
	p := f.newPuppet(time.Minute)
	for i, claim := range p.exchange(len(outcomes)) {
		outcomes[i].Claim = claim
	}
	p.exchange(0, outcomes...)
	for _, want := range outcomes {
		job := f.job(want.Job)
		f.Equal([]any{want.State, want.Error, string(want.Result), want.Refund}, []any{
			job.State, job.LastError(), string(job.Result), job.Attempt == 0,
		})
	}
}

func onlyExpiredWorkersAreEvicted(f *fixture) {
	id := f.enqueue(1)
	p := f.newPuppet(time.Minute)
	claim := p.take()
	f.Empty(f.orphans())
	expire := func() *rules.Worker {
		p.lease = f.seconds(.5)
		p.exchange(0)
		f.until("the lease has run out", func() bool { return len(f.orphans()) == 1 })
		return f.orphans()[0]
	}
	evict := func(worker *rules.Worker) error {
		_, err := p.engine.Rescue(f.ctx, worker, 0)
		return err
	}
	outdated, orphan := expire(), expire()
	f.Equal([]rules.Hold{claim.Hold}, orphan.Holds)
	f.ErrorIs(evict(outdated), queue.ErrLeaseLost, "the worker has spoken since")
	f.NoError(evict(orphan))
	f.ErrorIs(evict(orphan), queue.ErrLeaseLost)

	_, err := p.try(0, ending(claim, queue.Succeeded))
	f.ErrorIs(err, queue.ErrLeaseLost)
	f.Empty(f.orphans())
	job := f.job(id)
	f.Equal([]any{queue.Ready, 1, 1}, []any{job.State, job.Attempt, job.Crashes})
}

// makeSuspects crashes the given number of ready jobs twice.
func (f *fixture) makeSuspects(count int) {
	p := f.newPuppet(time.Minute)
	for range rules.SuspectCrashes {
		var outcomes []rules.Outcome
		for _, claim := range p.exchange(count) {
			outcomes = append(outcomes, rules.Outcome{Claim: claim, State: queue.Ready, Crashed: true})
		}
		p.exchange(0, outcomes...)
	}
}

func suspectsAreClaimedOneAtATime(f *fixture) {
	f.enqueueMany(3)
	f.makeSuspects(3)
	p := f.newPuppet(time.Minute)
	p.suspect = false
	f.True(p.findsNothing())
	f.enqueue(3)
	f.Equal([]int{3}, f.payloads(p.exchange(1)))

	p.suspect = true
	f.enqueue(4)
	f.ElementsMatch([]int{0, 4}, f.payloads(p.exchange(10)))
}
