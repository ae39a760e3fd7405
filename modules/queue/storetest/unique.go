package storetest

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

func uniqueCases() []testCase {
	return []testCase{
		{"AnUnfinishedHolderAnswersForItsKey", anUnfinishedHolderAnswersForItsKey},
		{"ThePolicyDecidesOnceTheHolderHasFinished", thePolicyDecidesOnceTheHolderHasFinished},
		{"RacingNodesMakeOneJobForEachKey", racingNodesMakeOneJobForEachKey},
		{"ADuplicateDoesNotDoomTheCallersTransaction", aDuplicateDoesNotDoomTheCallersTransaction},
		{"ReplaceAlwaysRunsTheNewestPayload", replaceAlwaysRunsTheNewestPayload},
		{"AReplaceWhoseReplyIsLostRunsOnce", aReplaceWhoseReplyIsLostRunsOnce},
		{"DebounceWaitsForQuiet", debounceWaitsForQuiet},
		{"ARetryNeverMakesASecondHolder", aRetryNeverMakesASecondHolder},
	}
}

func anUnfinishedHolderAnswersForItsKey(f *fixture) {
	first := task.Job(1, queue.Unique("k"))
	long := strings.Repeat("é", 200)
	receipts := f.submit(first, task.Job(2, queue.Unique("k"), queue.On("elsewhere")), other.Job(3, queue.Unique("k")),
		task.Job(4, queue.Unique("K")), task.Job(5, queue.Unique("k ")), task.Job(6, queue.Unique(long)))
	f.Equal([]queue.Receipt{{ID: first.ID()}, {ID: first.ID(), Duplicate: true}}, receipts[:2])
	f.Equal([]int{1, 3, 4, 5, 6}, f.list(queue.Filter{}))
	f.Equal(long, f.job(receipts[5].ID).UniqueKey)
	f.Equal([]queue.Receipt{{ID: first.ID()}}, f.submit(first), "a repeat is not a duplicate")

	f.newPuppet(time.Minute).exchange(10)
	many, err := task.EnqueueMany(f.ctx, f.q, []int{7, 8}, queue.Unique("k"), queue.OnDuplicate(queue.RejectDuplicate))
	f.NoError(err)
	f.Equal([]queue.Receipt{receipts[1], receipts[1]}, many)

	_, err = task.Enqueue(f.ctx, f.q, 9, queue.Unique(long+"x"))
	f.ErrorIs(err, queue.ErrInvalidName)
}

func thePolicyDecidesOnceTheHolderHasFinished(f *fixture) {
	holders := map[string]queue.ID{
		"succeeded": f.enqueue(1, queue.Unique("succeeded")), "failed": f.enqueue(2, queue.Unique("failed")),
	}
	f.workOff(new(tally).failing(2))
	try := func(key string, policy queue.DuplicatePolicy) (queue.Receipt, error) {
		receipts, err := f.q.Enqueue(f.ctx, other.Job(0), task.Job(3, queue.Unique(key), queue.OnDuplicate(policy)))
		if err != nil {
			return queue.Receipt{}, err
		}
		return receipts[1], nil
	}
	for _, c := range []struct {
		key    string
		policy queue.DuplicatePolicy
	}{{"succeeded", queue.RejectDuplicate}, {"failed", queue.RejectDuplicate}, {"failed", queue.RejectIfFailed}} {
		_, err := try(c.key, c.policy)
		var duplicate *queue.DuplicateError
		f.ErrorAs(err, &duplicate)
		f.Equal(holders[c.key], duplicate.Holder)
		f.Equal(c.key, duplicate.State.String())
	}
	f.Equal(queue.Counts{queue.Succeeded: 1, queue.Failed: 1}, f.counts(), "a rejection stores nothing of its call")

	receipt, err := try("failed", queue.IgnoreDuplicate)
	f.NoError(err)
	f.Equal(queue.Receipt{ID: holders["failed"], Duplicate: true}, receipt)
	for key, policy := range map[string]queue.DuplicatePolicy{
		"succeeded": queue.RejectIfFailed, "failed": queue.AllowDuplicate,
	} {
		receipt, err := try(key, policy)
		f.NoError(err)
		f.False(receipt.Duplicate)
		f.NoError(f.q.Delete(f.ctx, holders[key]))
		f.Equal(receipt.ID, f.enqueue(4, queue.Unique(key)), "the new job has the key, whatever becomes of the old")
		f.NoError(f.q.Delete(f.ctx, receipt.ID))
		_, err = try(key, queue.RejectDuplicate)
		f.NoError(err, "deleting the holder frees the key")
	}
}

func racingNodesMakeOneJobForEachKey(f *fixture) {
	const nodes, keys = 4, 10
	var ids [nodes][keys]queue.ID
	errs := make([]error, nodes*keys)
	var callers sync.WaitGroup
	for i := range nodes {
		n := f.newNode(queue.Config{})
		for key := range keys {
			callers.Go(func() {
				var receipt queue.Receipt
				receipt, errs[i*keys+key] = task.Enqueue(f.ctx, n.q, key, queue.Unique(string(rune('a'+key))))
				ids[i][key] = receipt.ID
			})
		}
	}
	callers.Wait()
	f.NoError(errors.Join(errs...))
	f.Equal([nodes][keys]queue.ID{ids[0], ids[0], ids[0], ids[0]}, ids)
	f.Equal(queue.Counts{queue.Ready: keys}, f.counts())
}

func aDuplicateDoesNotDoomTheCallersTransaction(f *fixture) {
	f.enqueue(1, queue.Unique("done"))
	f.workOff(new(tally).handle)
	holder := f.enqueue(2, queue.Unique("open"))

	tx, err := f.DB.BeginTx(f.ctx, nil)
	f.NoError(err)
	defer tx.Rollback()
	f.NoError(f.write(1)(tx))
	_, err = f.q.EnqueueTx(f.ctx, tx, task.Job(3),
		task.Job(4, queue.Unique("done"), queue.OnDuplicate(queue.RejectDuplicate)))
	f.ErrorAs(err, new(*queue.DuplicateError))
	receipts, err := f.q.EnqueueTx(f.ctx, tx, task.Job(5, queue.Unique("open")), task.Job(6, queue.Replace("open")),
		task.Job(7, queue.Unique("new")))
	f.NoError(err)
	f.Equal([]queue.Receipt{{ID: holder, Duplicate: true}, {ID: holder, Duplicate: true, Replaced: true}}, receipts[:2])
	f.NoError(tx.Commit())
	f.Equal([]int{1}, f.written())
	f.Equal([]int{6, 7}, f.list(queue.Filter{States: []queue.State{queue.Ready}}))
}

func replaceAlwaysRunsTheNewestPayload(f *fixture) {
	const text = queue.Kind[string](task)
	first := f.submit(text.Job(strings.Repeat("large", 1000), queue.Replace("k"), queue.After(time.Hour), queue.On("old")))[0].ID
	f.Equal([]queue.Receipt{{ID: first, Duplicate: true, Replaced: true}},
		f.submit(task.Job(2, queue.Replace("k"), queue.Priority(5))))
	job := f.job(first)
	f.Equal([]any{queue.Ready, "2", 5, "default"}, []any{job.State, string(job.Payload), job.Priority, job.Queue})

	p := f.newPuppet(time.Minute)
	running := p.take()
	successor := f.enqueue(3, queue.Replace("k"))
	f.NotEqual(first, successor)
	f.Equal(successor, f.enqueue(4, queue.Replace("k")))
	f.Empty(p.exchange(10), "the two never overlap")
	f.Equal([]int{4}, f.payloads(p.exchange(10, ending(running, queue.Failed))))
	f.Equal(queue.Counts{queue.Failed: 1, queue.Running: 1}, f.counts())
}

func aReplaceWhoseReplyIsLostRunsOnce(f *fixture) {
	holder := f.enqueue(1, queue.Replace("k"))
	p := f.newPuppet(time.Minute)
	run := sync.OnceFunc(func() { p.exchange(0, ending(p.take(), queue.Succeeded)) })
	f.store.onWrite(func(*driver.Change) { run() }) // The holder runs before the call is repeated.
	f.store.loseReplies.Store(true)
	spec := task.Job(2, queue.Replace("k"))
	for range 2 {
		f.Equal([]queue.Receipt{{ID: holder, Duplicate: true, Replaced: true}}, f.submit(spec))
	}
	f.Equal([]int{2}, f.list(queue.Filter{}))
	f.Equal(queue.Counts{queue.Succeeded: 1}, f.counts())
}

func debounceWaitsForQuiet(f *fixture) {
	var runs tally
	f.serve(queue.WorkerConfig{}, runs.handle)
	var id queue.ID
	for n := range 6 {
		id = f.enqueue(n, queue.Debounce("k", f.seconds(4)))
		f.pass(1)
	}
	f.Empty(runs.list())
	f.await(id, queue.Succeeded)
	f.Equal([]int{5}, runs.list())
}

func aRetryNeverMakesASecondHolder(f *fixture) {
	old := f.enqueue(1, queue.Unique("k"))
	f.workOff(func(context.Context, int) error { return work.Permanent(errors.New("no")) })
	newer := f.enqueue(2, queue.Unique("k"))
	f.ErrorAs(f.q.Retry(f.ctx, old), new(*queue.DuplicateError))

	f.NoError(f.q.Cancel(f.ctx, newer))
	f.NoError(f.q.Retry(f.ctx, old))
	f.Equal(old, f.enqueue(3, queue.Unique("k")))

	f.NoError(f.q.Cancel(f.ctx, old))
	changed, err := f.q.ApplyAll(f.ctx, queue.Retry, queue.Filter{States: []queue.State{queue.Cancelled}})
	f.NoError(err)
	f.Equal(1, changed)
	f.Equal(queue.Counts{queue.Ready: 1, queue.Cancelled: 1}, f.counts())
}
