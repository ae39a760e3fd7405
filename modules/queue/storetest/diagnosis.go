package storetest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work"
)

func retriesShowWhereverTheirJobsStand(f *fixture) {
	f.enqueueMany(220, queue.After(time.Minute))
	ids := f.enqueueMany(3)
	p := f.newPuppet(time.Hour)
	for _, claim := range p.exchange(3) {
		p.exchange(0, rules.Outcome{Claim: claim, State: queue.Scheduled, Delay: time.Hour, Error: "the bank is down"})
	}
	f.NoError(errors.Join(f.q.RunNow(f.ctx, ids[0]), f.q.RunNow(f.ctx, ids[1])))
	p.take() // Now one job is running, one is ready, and one is due after all the others.

	groups, err := f.q.Retrying(f.ctx)
	f.NoError(err)
	f.Len(groups, 1)
	f.Equal([]int{3, 1}, []int{groups[0].Count, groups[0].Attempts})
}

func aSteadyListHasEachJobOnceWhileJobsMove(f *fixture) {
	p := f.newPuppet(time.Hour)
	finish := func(jobs int) {
		for _, claim := range p.exchange(jobs) {
			p.exchange(0, ending(claim, queue.Succeeded))
		}
	}
	var all []queue.ID
	for _, oldestFirst := range []bool{false, true} {
		all = append(all, f.enqueueMany(20)...)
		finish(5)
		f.pass(1.1)
		var listed []queue.ID
		for page := (queue.Page{Size: 3, Steady: true, OldestFirst: oldestFirst}); ; {
			found, err := f.q.List(f.ctx, queue.Filter{}, page)
			f.NoError(err)
			f.True(found.Steady)
			for _, job := range found.Jobs {
				listed = append(listed, job.ID)
			}
			if found.Next == nil {
				break
			}
			page.After = new(queue.Cursor)
			f.NoError(page.After.UnmarshalText([]byte(found.Next.String())))
			finish(2)
			p.exchange(1) // This one stays running.
		}
		f.ElementsMatch(all, listed)
	}
}

func partOfAnIDOrALimitKeyIsFoundWithoutText(f *fixture) {
	keyed := f.enqueue(1, queue.LimitKey("tenant", "acme"))
	f.pass(.1)
	f.enqueueMany(60, queue.LimitKey("tenant", "acme-2"))
	id := keyed.String()
	for _, typed := range []string{id[len(id)-queue.ShortIDLength:], strings.ToUpper(id[:23]), "tenant:acme"} {
		filter, err := f.q.Search(f.ctx, queue.Filter{Redact: func(*queue.Job) {}}, typed)
		f.NoError(err)
		f.Empty(filter.Text, typed)
		f.Equal([]queue.ID{keyed}, f.pageThrough(filter, queue.Page{Size: 1}), typed)
	}
	for _, impossible := range []string{id + "0", "-" + id[:12], "xxxxxxxx", "é"} {
		f.Empty(f.pageThrough(queue.Filter{IDPart: impossible}, queue.Page{}), impossible)
	}
	f.Contains(f.pageThrough(queue.Filter{IDPart: id[:queue.ShortIDLength]}, queue.Page{Size: 7}), keyed)

	hidden, err := f.q.Search(f.ctx, queue.Filter{Redact: func(job *queue.Job) { job.LimitKey = "" }}, "tenant:acme")
	f.NoError(err)
	f.Empty(f.pageThrough(hidden, queue.Page{}))
}

func groupsOfFailuresComeInPages(f *fixture) {
	const causes = 7
	f.enqueueMany(causes)
	f.workOff(func(_ context.Context, n int) error { return work.Permanent(errors.New(strings.Repeat("no ", n+1))) })
	var seen []queue.FailureID
	for skip := 0; skip < causes; skip += 3 {
		groups, total, err := f.q.FailuresFrom(f.ctx, skip, 3)
		f.NoError(err)
		f.Equal(causes, total)
		for _, group := range groups {
			seen = append(seen, group.ID)
		}
	}
	slices.Sort(seen)
	f.Len(slices.Compact(seen), causes)
}

func aLostNodeIsRememberedAndNamed(f *fixture) {
	id := f.enqueue(1)
	f.newPuppet(f.seconds(1)).take()
	silent, err := f.q.Nodes(f.ctx)
	f.NoError(err)

	stop := f.serve(queue.WorkerConfig{Name: "rescuer", Lease: f.seconds(2)},
		func(context.Context, int) error { return nil })
	f.await(id, queue.Succeeded)
	f.NoError(stop())
	lost, err := f.q.LostNodes(f.ctx)
	f.NoError(err)
	f.Len(lost, 1, "a worker that has shut down is not lost")
	f.Equal([]any{silent[0].ID, silent[0].Profile, 1}, []any{lost[0].ID, lost[0].Profile, lost[0].Running})
	f.Contains(f.job(id).LastError(), `(node "`+silent[0].Name+`")`)
}

func checkForetellsARefusalAndChangesNothing(f *fixture) {
	parent := task.Job(1, queue.MaxAttempts(1))
	child := task.Job(2, queue.WaitFor(queue.OnSuccess, parent.ID()))
	f.submit(parent, child)
	f.workOff(func(context.Context, int) error { return errors.New("no") })

	f.ErrorIs(operate.Check(f.ctx, f.q, queue.Retry, child.ID()), queue.ErrWrongState)
	f.ErrorIs(operate.Check(f.ctx, f.q, queue.Cancel, parent.ID()), queue.ErrWrongState)
	f.ErrorIs(operate.Check(f.ctx, f.q, queue.Retry, queue.NewID()), queue.ErrNotFound)
	f.NoError(operate.Check(f.ctx, f.q, queue.Retry, parent.ID()))
	f.Equal(queue.Failed, f.job(parent.ID()).State)
}

func aResetBreakerLetsJobsThroughAtOnce(f *fixture) {
	for _, scope := range []queue.Scope{{Kind: "task"}, {Group: "tenant", Key: "a"}} {
		f.NoError(f.q.SetBreaker(f.ctx, scope, queue.Breaker{Failures: 1, Probe: time.Hour}))
		f.enqueueMany(2, tenant("a"))
		p := f.newPuppet(time.Hour)
		p.exchange(0, rules.Outcome{Claim: p.take(), State: queue.Failed, Error: "no"})
		f.Empty(p.exchange(1))
		f.NoError(operate.ResetBreaker(f.ctx, f.q, scope))
		p.exchange(0, ending(p.take(), queue.Succeeded))
		f.NoError(f.q.SetBreaker(f.ctx, scope, queue.Breaker{}))
	}
	f.ErrorIs(operate.ResetBreaker(f.ctx, f.q, queue.Scope{Group: "tenant"}), queue.ErrInvalidName)
}
