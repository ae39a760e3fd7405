package storetest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

func inspectionCases() []testCase {
	return []testCase{
		{"CountsDoNotWaitForARunningJobsRow", countsDoNotWaitForARunningJobsRow},
		{"PagesCoverEachMatchOnceInOrder", pagesCoverEachMatchOnceInOrder},
		{"ABatchListsAReplacedOrRunningJobAsItIsNow", aBatchListsAReplacedOrRunningJobAsItIsNow},
		{"AFailureGroupIsNarrowedByOtherFilters", aFailureGroupIsNarrowedByOtherFilters},
		{"TextFindsIDsKeysErrorsAndPayloads", textFindsIDsKeysErrorsAndPayloads},
		{"FailuresAreGroupedByKindAndError", failuresAreGroupedByKindAndError},
		{"RetriesAreGroupedBeforeAnyJobHasFailed", retriesAreGroupedBeforeAnyJobHasFailed},
		{"RetriesShowWhereverTheirJobsStand", retriesShowWhereverTheirJobsStand},
		{"ASteadyListHasEachJobOnceWhileJobsMove", aSteadyListHasEachJobOnceWhileJobsMove},
		{"PartOfAnIDOrALimitKeyIsFoundWithoutText", partOfAnIDOrALimitKeyIsFoundWithoutText},
		{"GroupsOfFailuresComeInPages", groupsOfFailuresComeInPages},
		{"ALostNodeIsRememberedAndNamed", aLostNodeIsRememberedAndNamed},
		{"CheckForetellsARefusalAndChangesNothing", checkForetellsARefusalAndChangesNothing},
		{"AResetBreakerLetsJobsThroughAtOnce", aResetBreakerLetsJobsThroughAtOnce},
		{"QueuesAndNodesShowWhatIsGoingOn", queuesAndNodesShowWhatIsGoingOn},
		{"HistoryCountsAttempts", historyCountsAttempts},
	}
}

func pagesCoverEachMatchOnceInOrder(f *fixture) {
	random := rand.New(rand.NewPCG(7, 7))
	batch := other.Batch(queue.OnEnd, 0)
	ids := []queue.ID{batch.ID()}
	for round := range 4 {
		specs := []queue.Spec{batch}
		for range 12 {
			options := []queue.Option{queue.On([]string{"default", "b"}[random.IntN(2)]), queue.Priority(random.IntN(2)),
				[]queue.Option{tenant("a"), tenant("b"), queue.After(time.Hour), queue.InBatch(batch.ID()), queue.MaxAttempts(1),
					queue.WaitFor(queue.OnSuccess, ids[len(ids)-1])}[random.IntN(6)]}
			specs = append(specs, []queue.Kind[int]{task, other}[random.IntN(2)].Job(random.IntN(2), options...))
			ids = append(ids, specs[len(specs)-1].ID())
		}
		f.submit(append(specs, task.Job(0, queue.InBatch(batch.ID()), queue.On("b")))...)
		ids = append(ids, f.lastID(queue.Filter{
			Batch: batch.ID(), Queue: "b", Kind: "task", States: []queue.State{queue.Ready},
		}))
		f.pass(.1)
		if round < 2 {
			f.workOff(new(tally).failing(1))
		}
	}
	var all []*queue.Job
	for _, id := range ids {
		all = append(all, f.job(id))
	}
	slices.SortFunc(all, func(a, b *queue.Job) int { return cmp.Or(a.At.Compare(b.At), a.ID.Compare(b.ID)) })

	for _, filter := range []queue.Filter{
		{}, {Queue: "b"}, {Kind: "task", States: []queue.State{queue.Ready}},
		{States: []queue.State{queue.Cancelled, queue.Failed}},
		{Since: all[10].At, Until: all[30].At}, {Batch: batch.ID()}, {Batch: batch.ID(), Queue: "b", Until: all[30].At},
		{Batch: batch.ID(), Kind: "other"}, {LimitKey: "tenant"}, {LimitKey: "tenant:a"}, {LimitKey: "tenant:b", Kind: "task"},
	} {
		var want []queue.ID
		for _, job := range all {
			member := slices.ContainsFunc(job.Children, func(l queue.Link) bool { return l.When == queue.AsMember })
			if filter.Admits(job.Queue, job.Kind, job.State) && !job.At.Before(filter.Since) &&
				strings.HasPrefix(job.LimitKey, filter.LimitKey) &&
				(filter.Until.IsZero() || !job.At.After(filter.Until)) && (filter.Batch.IsZero() || member) {
				want = append(want, job.ID)
			}
		}
		f.NotEmpty(want)
		f.Equal(want, f.pageThrough(filter, queue.Page{Size: 4, OldestFirst: true}), "%+v", filter)
		slices.Reverse(want)
		f.Equal(want, f.pageThrough(filter, queue.Page{Size: 5}), "%+v", filter)
		count, exact, err := f.q.Count(f.ctx, filter)
		f.NoError(err)
		f.Equal([]any{len(want), true}, []any{count, exact})
	}
	for _, impossible := range []string{"tenant:\x00", "\xff:a"} {
		_, err := f.q.List(f.ctx, queue.Filter{LimitKey: impossible}, queue.Page{})
		f.ErrorIs(err, queue.ErrInvalidName)
		_, err = f.q.List(f.ctx, queue.Filter{LimitKey: impossible}, queue.Page{Steady: true})
		f.ErrorIs(err, queue.ErrInvalidName)
	}
}

func aBatchListsAReplacedOrRunningJobAsItIsNow(f *fixture) {
	running := f.enqueue(1, queue.Unique("running"))
	f.Len(f.newPuppet(time.Hour).exchange(1), 1)
	batch := other.Batch(queue.OnEnd, 0)
	replaced := task.Job(2, queue.InBatch(batch.ID()), queue.Replace("replaced"))
	f.submit(batch, replaced, task.Job(1, queue.InBatch(batch.ID()), queue.Unique("running")))
	f.enqueue(3, queue.Replace("replaced"), queue.On("b"), queue.After(time.Hour))

	list := func(filter queue.Filter) []queue.ID {
		filter.Batch = batch.ID()
		return f.pageThrough(filter, queue.Page{Size: 1})
	}
	f.Equal([]queue.ID{replaced.ID(), running}, list(queue.Filter{}))
	f.Equal([]queue.ID{replaced.ID()}, list(queue.Filter{Queue: "b", States: []queue.State{queue.Scheduled}}))
	f.Equal([]queue.ID{running}, list(queue.Filter{States: []queue.State{queue.Running}}))
	f.Empty(list(queue.Filter{States: []queue.State{queue.Ready}}))
}

func aFailureGroupIsNarrowedByOtherFilters(f *fixture) {
	batch := other.Batch(queue.OnEnd, 0)
	member, loner := task.Job(1, queue.InBatch(batch.ID())), task.Job(2, queue.On("b"))
	f.submit(batch, member, loner)
	p := f.newPuppet(time.Hour, "default", "b")
	for _, claim := range p.exchange(2) {
		p.exchange(0, rules.Outcome{Claim: claim, State: queue.Failed, Error: "no"})
	}
	list := func(filter queue.Filter) []queue.ID {
		filter.Failure = f.job(member.ID()).Failure
		return f.pageThrough(filter, queue.Page{Size: 1})
	}
	f.ElementsMatch([]queue.ID{member.ID(), loner.ID()}, list(queue.Filter{Kind: "task"}))
	f.Equal([]queue.ID{loner.ID()}, list(queue.Filter{Queue: "b"}))
	f.Equal([]queue.ID{member.ID()}, list(queue.Filter{Batch: batch.ID()}))
	f.Empty(list(queue.Filter{Kind: "other"}))
	f.Empty(list(queue.Filter{States: []queue.State{queue.Ready}}))
}

func (f *fixture) lastID(filter queue.Filter) queue.ID {
	f.t.Helper()
	return f.pageThrough(filter, queue.Page{})[0]
}

func (f *fixture) pageThrough(filter queue.Filter, page queue.Page) (ids []queue.ID) {
	f.t.Helper()
	for {
		result, err := f.q.List(f.ctx, filter, page)
		f.NoError(err)
		for _, job := range result.Jobs {
			f.NotContains(ids, job.ID, "a job is on two pages")
			ids = append(ids, job.ID)
		}
		if result.Next == nil {
			return ids
		}
		text, err := result.Next.MarshalText()
		page.After = &queue.Cursor{}
		f.NoError(errors.Join(err, page.After.UnmarshalText(text)))
	}
}

func textFindsIDsKeysErrorsAndPayloads(f *fixture) {
	byKey, byError := f.enqueue(1, queue.Unique("Order-7")), f.enqueue(2, queue.MaxAttempts(2))
	f.serve(queue.WorkerConfig{Lease: time.Minute}, func(ctx context.Context, n int) error {
		if n == 2 {
			return errors.New([]string{"DISK 100% full", "later"}[work.Attempt(ctx)-1])
		}
		return nil
	})
	f.await(byError, queue.Failed)
	byPayload := f.submit(queue.Kind[string]("text").Job("Café <b> & order-77 of " + byKey.String()))[0].ID
	escaped := f.submit(
		queue.Kind[json.RawMessage]("text").Job([]byte(`{"n":1e999,"name":"Jos\u00e9","path":"C:\\data","row":17}`)))[0].ID
	f.enqueueMany(70, queue.On("unserved"))

	search := func(filter queue.Filter, typed string) []queue.ID {
		filter, err := f.q.Search(f.ctx, filter, typed)
		f.NoError(err)
		return f.pageThrough(filter, queue.Page{Size: 1})
	}
	for typed, want := range map[string][]queue.ID{
		byKey.String(): {byKey}, "Order-7 ": {byKey}, "order-7": {byPayload, byKey}, " disk 100% full\n": {byError},
		"CAFÉ <b> &": {byPayload}, "%": {byError}, "_": nil, "'; --": nil,
		byError.String()[36-queue.ShortIDLength:]: {byError},
		"JOSÉ": {escaped}, `c:\data`: {escaped}, `"row": 17`: {escaped},
	} {
		f.Equal(want, search(queue.Filter{}, typed), typed)
	}
	f.Equal([]queue.ID{byPayload}, search(queue.Filter{States: []queue.State{queue.Ready}}, "Order-7"))
	f.Equal([]queue.ID{byPayload, byKey}, f.pageThrough(queue.Filter{Text: "Order-7"}, queue.Page{}))

	f.Empty(f.pageThrough(queue.Filter{ID: byError, UniqueKey: "Order-7"}, queue.Page{}))

	hide := func(job *queue.Job) { job.Payload, job.UniqueKey = nil, "" }
	f.Empty(search(queue.Filter{Redact: hide}, "Order-7"))
	f.Empty(f.pageThrough(queue.Filter{UniqueKey: "Order-7", Redact: hide}, queue.Page{}))
	_, err := f.q.List(f.ctx, queue.Filter{UniqueKey: strings.Repeat("k", 401)}, queue.Page{})
	f.ErrorIs(err, queue.ErrInvalidName)
}

func retriesAreGroupedBeforeAnyJobHasFailed(f *fixture) {
	f.enqueue(0, queue.After(time.Hour))
	f.enqueueMany(4)
	p := f.newPuppet(time.Hour)
	fail := func(claim *rules.Claim, text string) {
		p.exchange(0, rules.Outcome{Claim: claim, State: queue.Scheduled, Delay: time.Hour, Error: text})
	}
	again := func(claim *rules.Claim) *rules.Claim {
		f.pass(.1)
		f.NoError(f.q.RunNow(f.ctx, claim.Job))
		return p.take()
	}
	claims := p.exchange(4)
	for i, text := range []string{"db 1 is down", "db 2 is down", "slow", "was slow"} {
		fail(claims[i], text)
	}
	for range 2 {
		fail(again(claims[0]), "db 3 is down")
	}
	p.exchange(0, rules.Outcome{Claim: again(claims[3]), State: queue.Scheduled, Delay: time.Hour, Refund: true})

	groups, err := f.q.Retrying(f.ctx)
	f.NoError(err)
	var summary []string
	for _, g := range groups {
		summary = append(summary, fmt.Sprintln(g.Count, g.Attempts, g.KeepsFailing(), g.Latest.LastError()))
	}
	f.Equal([]string{"2 3 true db 3 is down\n", "1 1 false slow\n"}, summary)
}

func failuresAreGroupedByKindAndError(f *fixture) {
	ids := f.enqueueMany(5)
	f.submit(other.Job(0))
	f.workOff(func(_ context.Context, n int) error {
		if n == 4 {
			return work.Permanent(errors.New("no such user"))
		}
		return work.Permanent(fmt.Errorf("order %d (%v) timed out after %d.5s", 99*n, queue.NewID(), n))
	})
	groups, err := f.q.Failures(f.ctx, 10)
	f.NoError(err)
	f.Len(groups, 3)
	f.Equal([]any{4, "task"}, []any{groups[0].Count, groups[0].Latest.Kind})
	f.Contains(groups[0].Latest.LastError(), "timed out")
	f.Equal(groups[0].ID, f.job(ids[1]).Failure)
	f.ElementsMatch(ids[:4], f.pageThrough(queue.Filter{Failure: groups[0].ID}, queue.Page{Size: 3}))

	for want, filter := range map[int]queue.Filter{4: {Failure: groups[0].ID}, 0: {Failure: groups[0].ID, Kind: "other"}} {
		count, _, err := f.q.Count(f.ctx, filter)
		f.NoError(err)
		f.Equal(want, count)
	}

	f.NoError(f.q.Delete(f.ctx, ids[0]))
	changed, err := f.q.ApplyAll(f.ctx, queue.Retry, queue.Filter{Failure: groups[0].ID})
	f.NoError(err)
	f.Equal(3, changed)
	f.Zero(f.job(ids[1]).Failure)
	groups, err = f.q.Failures(f.ctx, 10)
	f.NoError(err)
	f.Len(groups, 2)
}

func queuesAndNodesShowWhatIsGoingOn(f *fixture) {
	f.submit(task.Job(1), task.Job(2, tenant("a"), queue.Priority(-1)), other.Job(3), task.Job(4, queue.On("stray")))
	f.NoError(f.q.Pause(f.ctx, "empty"))
	f.limit(queue.Scope{Queue: "default"}, queue.Limit{Concurrency: 5})
	f.pass(2)
	stop := f.serve(queue.WorkerConfig{Name: "é-1", Slots: 1, Lease: time.Minute}, new(tally).taking(time.Hour))
	f.awaitCount(queue.Running, 1)

	nodes, err := f.q.Nodes(f.ctx)
	f.NoError(err)
	f.Len(nodes, 1)
	f.Equal(queue.Profile{Name: "é-1", Slots: 1, Queues: []string{"default"}, Kinds: []string{"task"}}, nodes[0].Profile)
	f.Equal([]any{1, true}, []any{nodes[0].Running, nodes[0].Live})
	f.WithinDuration(time.Now(), nodes[0].SeenAt, time.Minute)
	f.Equal([]int{1}, f.list(queue.Filter{Node: nodes[0].ID}))

	statuses, err := f.q.Queues(f.ctx)
	f.NoError(err)
	var summary []string
	for _, s := range statuses {
		summary = append(summary, fmt.Sprint(s.Name, " ", s.Counts[queue.Ready], s.OldestAge >= f.seconds(2), s.Paused,
			s.Limit, s.Workers, s.Unserved))
	}
	f.Equal([]string{
		"default 2 true false 5 at once 1 [other]", "empty 0 false true no limit 0 []",
		"stray 1 true false no limit 0 [task]",
	}, summary)
	streams, err := f.q.Streams(f.ctx)
	f.NoError(err)
	f.GreaterOrEqual(streams[1].OldestAge, f.seconds(2), "a job with a limit key has an age too")

	f.NoError(stop())
	nodes, err = f.q.Nodes(f.ctx)
	f.NoError(err)
	f.Empty(nodes)
}

func historyCountsAttempts(f *fixture) {
	f.enqueueMany(4, queue.MaxAttempts(3))
	f.pass(2)
	f.serve(queue.WorkerConfig{Lease: time.Minute}, func(_ context.Context, n int) error {
		if n == 0 {
			return errors.New(strconv.Itoa(n))
		}
		return nil
	})
	f.awaitCount(queue.Failed, 1)
	minutes, err := f.q.History(f.ctx, time.Hour)
	f.NoError(err)
	f.Len(minutes, 60)
	f.Equal(59*time.Minute, minutes[59].At.Sub(minutes[0].At))
	var sum queue.Minute
	for _, m := range minutes {
		sum = queue.Minute{Started: sum.Started + m.Started, Waited: sum.Waited + m.Waited,
			Succeeded: sum.Succeeded + m.Succeeded, Retried: sum.Retried + m.Retried, Failed: sum.Failed + m.Failed}
	}
	f.Equal(queue.Minute{Started: 6, Waited: sum.Waited, Succeeded: 3, Retried: 2, Failed: 1}, sum)
	f.GreaterOrEqual(sum.Waited, f.seconds(7.9))
}
