package storetest

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
	"github.com/jobmill/jobmill/modules/work"
)

func workflowCases() []testCase {
	return []testCase{
		{"AChildWaitsForItsParentsAndReadsTheirResults", aChildWaitsForItsParentsAndReadsTheirResults},
		{"EachConditionMeetsItsOwnEnds", eachConditionMeetsItsOwnEnds},
		{"ARetryRevivesWhatAFailureCancelled", aRetryRevivesWhatAFailureCancelled},
		{"AGraphIsStoredWholeOrNotAtAll", aGraphIsStoredWholeOrNotAtAll},
		{"DeletingAParentStrandsNoChild", deletingAParentStrandsNoChild},
		{"ABatchGrowsAndThenFollowsUp", aBatchGrowsAndThenFollowsUp},
		{"ABatchsConditionCountsAllItsJobs", aBatchsConditionCountsAllItsJobs},
		{"ABatchCannotWaitForItself", aBatchCannotWaitForItself},
		{"AFollowUpPagesThroughItsMembersResults", aFollowUpPagesThroughItsMembersResults},
		{"NotesOutliveACrash", notesOutliveACrash},
		{"ParentsOnManyNodesReleaseTheirChildOnce", parentsOnManyNodesReleaseTheirChildOnce},
	}
}

func aChildWaitsForItsParentsAndReadsTheirResults(f *fixture) {
	left, right := task.Job(20), task.Job(1)
	sum := other.Job(0, queue.WaitFor(queue.OnSuccess, left.ID(), right.ID(), left.ID()))
	receipts := f.submit(sum, right, left)
	f.Equal([]queue.Receipt{{ID: sum.ID()}, {ID: right.ID()}, {ID: left.ID()}}, receipts)
	f.expect(queue.Waiting, sum.ID())
	f.Equal([]queue.Link{{ID: sum.ID(), Kind: "other", State: queue.Waiting, When: queue.OnSuccess}},
		f.job(left.ID()).Children)

	add := func(ctx context.Context, n int) error {
		parents, err := queue.Parents(ctx)
		for _, parent := range parents {
			result, resultErr := queue.ParentResult[int](ctx, parent.ID)
			n, err = n+result, errors.Join(err, resultErr)
		}
		return errors.Join(err, queue.SetResult(ctx, 2*n))
	}
	f.workOff(add)
	total, err := queue.Await[int](f.ctx, f.q, sum.ID())
	f.NoError(err)
	f.Equal(84, total)

	late := f.enqueue(0, queue.WaitFor(queue.OnSuccess, sum.ID()))
	delayed := f.enqueue(0, queue.WaitFor(queue.OnSuccess, sum.ID()), queue.After(time.Hour))
	f.expect(queue.Ready, late)
	f.expect(queue.Scheduled, delayed)
	f.NoError(f.q.Delete(f.ctx, sum.ID()))
	f.workOff(add)
	f.Equal("168", string(f.job(late).Result), "a result outlives its job")
	f.Equal([]queue.Link{{ID: sum.ID(), State: queue.Succeeded, When: queue.OnSuccess}}, f.job(late).Parents)

	f.NoError(errors.Join(f.q.Delete(f.ctx, late), f.q.Delete(f.ctx, delayed)))
	rows, err := f.store.Read(f.ctx, "", &driver.Query{Records: []driver.RecordKey{rules.ResultKey(sum.ID())}})
	f.NoError(err)
	f.Empty(rows.Records, "but not its last child")
}

func eachConditionMeetsItsOwnEnds(f *fixture) {
	ends := map[queue.State]queue.ID{
		queue.Succeeded: f.enqueue(1), queue.Failed: f.enqueue(2),
		queue.Cancelled: f.enqueue(3, queue.After(time.Hour)),
		queue.Expired:   f.enqueue(4, queue.After(time.Hour), queue.StartWithin(f.seconds(.1))),
	}
	type key struct {
		end  queue.State
		when queue.Condition
	}
	runs := map[key]bool{
		{queue.Succeeded, queue.OnSuccess}: true, {queue.Failed, queue.OnFailure}: true,
		{queue.Expired, queue.OnFailure}: true,
		{queue.Succeeded, queue.OnEnd}:   true, {queue.Failed, queue.OnEnd}: true, {queue.Cancelled, queue.OnEnd}: true,
		{queue.Expired, queue.OnEnd}: true,
	}
	children := map[queue.ID]key{}
	addChildren := func() {
		for end, parent := range ends {
			for when := queue.OnSuccess; when <= queue.OnEnd; when++ {
				children[f.enqueue(0, queue.WaitFor(when, parent), queue.On("unserved"))] = key{end, when}
			}
		}
	}
	addChildren()
	f.NoError(f.q.Cancel(f.ctx, ends[queue.Cancelled]))
	f.pass(.2)
	f.workOff(new(tally).failing(2))
	addChildren() // These come after their parents' ends.

	for id, k := range children {
		if job := f.job(id); runs[k] {
			f.Equal(queue.Ready, job.State, k)
		} else {
			f.Equal(queue.Cancelled, job.State, k)
			f.Equal("it waited for the "+k.when.String()+" of job "+ends[k.end].String()+", which ended as "+
				k.end.String(), job.Reason)
		}
	}
}

func aRetryRevivesWhatAFailureCancelled(f *fixture) {
	root := f.enqueue(1)
	child := f.enqueue(2, queue.WaitFor(queue.OnSuccess, root), queue.StartWithin(time.Hour))
	grandchild := f.enqueue(3, queue.WaitFor(queue.OnSuccess, child))
	unwanted := f.enqueue(4, queue.WaitFor(queue.OnSuccess, root))
	f.NoError(f.q.Cancel(f.ctx, unwanted))
	f.workOff(new(tally).failing(1))
	f.expect(queue.Cancelled, child, grandchild)
	f.Equal("it was cancelled on request", f.job(unwanted).Reason)
	f.ErrorContains(f.q.Retry(f.ctx, child), "ended as failed; retry that first")

	f.NoError(f.q.Retry(f.ctx, root))
	f.expect(queue.Waiting, child, grandchild)
	f.False(f.job(child).Deadline.IsZero())
	var runs tally
	f.workOff(runs.handle)
	f.Equal([]int{1, 2, 3}, runs.list())
	f.expect(queue.Cancelled, unwanted)
	f.NoError(f.q.Retry(f.ctx, unwanted))
	f.expect(queue.Ready, unwanted)
}

func aGraphIsStoredWholeOrNotAtAll(f *fixture) {
	root, absent := task.Job(1, queue.Unique("k")), task.Job(2)
	_, err := f.q.Enqueue(f.ctx, root, task.Job(3, queue.WaitFor(queue.OnSuccess, root.ID(), absent.ID())))
	var missing *queue.MissingError
	f.ErrorAs(err, &missing)
	f.Equal(absent.ID(), missing.ID)
	f.Empty(f.counts())

	holder := f.enqueue(4, queue.Unique("k"))
	child := f.submit(root, task.Job(5, queue.WaitFor(queue.OnSuccess, root.ID())))[1].ID
	f.Equal(holder, f.job(child).Parents[0].ID, "a duplicate stands for its holder")
	_, err = task.Enqueue(f.ctx, f.q, 6, queue.InBatch(child))
	f.ErrorIs(err, queue.ErrNotFound, "that job is no batch")
}

func deletingAParentStrandsNoChild(f *fixture) {
	parent := f.enqueue(1)
	needy, cleanUp := f.enqueue(2, queue.WaitFor(queue.OnSuccess, parent)), f.enqueue(3, queue.WaitFor(queue.OnEnd, parent))
	f.NoError(f.q.Delete(f.ctx, parent))
	f.Contains(f.job(needy).Reason, "which ended as cancelled")
	f.expect(queue.Ready, cleanUp)
	f.Equal(queue.Counts{queue.Cancelled: 1, queue.Ready: 1}, f.counts())
}

func aBatchGrowsAndThenFollowsUp(f *fixture) {
	const followUp = 100
	batch := other.Batch(queue.OnSuccess, followUp)
	f.submit(batch, task.Job(3, queue.InBatch(batch.ID())), task.Job(0, queue.InBatch(batch.ID())))
	f.Equal(&queue.Batch{When: queue.OnSuccess, Total: 2}, f.job(batch.ID()).Batch)

	var runs tally
	f.workOff(func(ctx context.Context, n int) error {
		runs.add(n)
		switch n {
		case 0, followUp:
			return nil
		case 2:
			return queue.Complete(ctx, func(tx *sql.Tx) error {
				_, err := task.EnqueueTx(ctx, f.q, tx, n-1, queue.InBatch(batch.ID()))
				return err
			})
		}
		_, err := task.Enqueue(ctx, f.q, n-1, queue.InBatch(batch.ID()))
		return err
	})
	f.Equal(followUp, runs.list()[5])
	f.Equal(&queue.Batch{When: queue.OnSuccess, Total: 5, Succeeded: 5}, f.job(batch.ID()).Batch)
	f.ElementsMatch([]int{3, 2, 1, 0, 0}, f.list(queue.Filter{Batch: batch.ID()}))
	_, err := task.Enqueue(f.ctx, f.q, 9, queue.InBatch(batch.ID()))
	f.ErrorIs(err, queue.ErrBatchClosed)

	f.expect(queue.Ready, f.submit(other.Batch(queue.OnSuccess, 0))[0].ID)
}

func aBatchsConditionCountsAllItsJobs(f *fixture) {
	var followUps, doomed []queue.ID
	for when := queue.OnSuccess; when <= queue.OnEnd; when++ {
		batch := other.Batch(when, 0, queue.On("unserved"))
		receipts := f.submit(batch, task.Job(1, queue.InBatch(batch.ID())), task.Job(2, queue.InBatch(batch.ID())))
		followUps, doomed = append(followUps, batch.ID()), append(doomed, receipts[2].ID)
	}
	f.workOff(new(tally).failing(2))
	f.Equal("it waited for the success of its batch, in which 1 of 2 jobs succeeded", f.job(followUps[0]).Reason)
	f.expect(queue.Ready, followUps[1:]...)

	f.NoError(f.q.Retry(f.ctx, doomed[0]))
	f.expect(queue.Waiting, followUps[0])
	f.workOff(new(tally).handle)
	f.expect(queue.Ready, followUps[0])
}

func aBatchCannotWaitForItself(f *fixture) {
	batch := other.Batch(queue.OnEnd, 0)
	f.submit(batch, task.Job(1, queue.InBatch(batch.ID())))
	afterwards := f.enqueue(2, queue.WaitFor(queue.OnEnd, batch.ID()))
	for _, parent := range []queue.ID{batch.ID(), afterwards} {
		_, err := task.Enqueue(f.ctx, f.q, 3, queue.InBatch(batch.ID()), queue.WaitFor(queue.OnEnd, parent))
		f.ErrorIs(err, queue.ErrCycle)
	}
	f.Equal(1, f.job(batch.ID()).Batch.Total)
}

func aFollowUpPagesThroughItsMembersResults(f *fixture) {
	const members, followUp = 250, -1
	batch := other.Batch(queue.OnEnd, followUp, queue.MaxAttempts(1))
	specs := []queue.Spec{batch}
	for n := range members {
		specs = append(specs, task.Job(n, queue.InBatch(batch.ID())))
	}
	f.submit(specs...)
	handler := func(ctx context.Context, n int) error {
		if n == 7 {
			return work.Permanent(errors.New("no"))
		} else if n != followUp {
			return queue.SetResult(ctx, n)
		}
		sums := map[queue.State]int{}
		for member, err := range queue.Members[int](ctx) {
			if err != nil {
				return err
			}
			sums[member.State] += member.Result + 1
		}
		return queue.SetResult(ctx, sums)
	}
	f.workOff(handler)
	f.JSONEq(`{"succeeded": 31367, "failed": 1}`, string(f.job(batch.ID()).Result))

	f.NoError(errors.Join(f.q.Delete(f.ctx, specs[1].ID()), f.q.Retry(f.ctx, batch.ID())))
	f.workOff(handler)
	f.Contains(f.job(batch.ID()).LastError(), "1 of 250 were not found")
}

func notesOutliveACrash(f *fixture) {
	batch := other.Batch(queue.OnSuccess, 2)
	parent := task.Job(1, queue.InBatch(batch.ID()))
	child := task.Job(3, queue.WaitFor(queue.OnSuccess, parent.ID()))
	f.submit(batch, parent, child)
	p := f.newPuppet(time.Hour)
	_, err := p.try(0, ending(p.take(), queue.Succeeded)) // It does nothing more.
	f.NoError(err)
	f.expect(queue.Waiting, batch.ID(), child.ID())

	f.serve(queue.WorkerConfig{Queues: []string{"unused"}}, new(tally).handle)
	f.await(batch.ID(), queue.Ready)
	f.await(child.ID(), queue.Ready)
}

func parentsOnManyNodesReleaseTheirChildOnce(f *fixture) {
	const families = 15
	for family := range families {
		a, b := task.Job(-1), task.Job(-1)
		batch := task.Batch(queue.OnSuccess, families+family)
		f.submit(a, b, task.Job(family, queue.WaitFor(queue.OnSuccess, a.ID(), b.ID())),
			batch, task.Job(-1, queue.InBatch(batch.ID())), task.Job(-1, queue.InBatch(batch.ID())))
	}
	var children tally
	for range 3 {
		f.newNode(queue.Config{}).serve(queue.WorkerConfig{Slots: 1, Lease: time.Minute},
			func(_ context.Context, n int) error {
				if n >= 0 {
					children.add(n)
				}
				return nil
			})
	}
	f.awaitCount(queue.Succeeded, 6*families)
	f.ElementsMatch(sequence(2*families), children.list())
}
