//go:build integration

package browser

import (
	"context"
	"errors"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// These cases check that a workflow's picture and advice lead to the cause.

// settleCharges fails each ready charge that has a payload, and lets the others succeed.
func (s *site) settleCharges() {
	s.runCharges(func(_ context.Context, text string) error {
		if text == "" {
			return nil
		}
		return work.Permanent(errors.New(text))
	})
}

func after(when queue.Condition, parents ...queue.Spec) queue.Option {
	var ids []queue.ID
	for _, parent := range parents {
		ids = append(ids, parent.ID())
	}
	return queue.WaitFor(when, ids...)
}

func linkTo(spec queue.Spec) string { return `a[href="` + pageOf(spec) + `"]` }

func theFailedOneOfManyParentsIsDrawn(t *trial) {
	s, b := newQuietSite(t)
	var parents []queue.Spec
	for range 11 {
		parents = append(parents, charge.Job(""))
	}
	declined := charge.Job("the card was declined")
	parents = append(parents, declined)
	child := receipt.Job("", after(queue.OnSuccess, parents...))
	s.add(append(parents, child)...)
	s.settleCharges()

	b.open(pageOf(child))
	b.sees(".graph "+linkTo(declined), "Failed")
	b.sees("#roots "+linkTo(declined), shortID(declined))
	b.sees("#workflow header", "Some jobs are left out")
	b.shootWideAndNarrow("job-parents")
}

func theStuckMemberOfALargeBatchIsShown(t *trial) {
	s, b := newQuietSite(t)
	batch := receipt.Batch(queue.OnSuccess, "")
	stuck := charge.Job("", queue.InBatch(batch.ID()), queue.On("night"))
	s.add(batch, stuck)
	s.addMany(charge, 400, "", queue.InBatch(batch.ID()))
	s.settleCharges()

	b.open(pageOf(batch))
	b.sees("#batch", "Batch of 401 jobs")
	b.sees("#batch .members "+linkTo(stuck), "")
	b.sees(".graph "+linkTo(stuck), "Ready")
	b.shootWideAndNarrow("job-stuck-batch")
	b.follow("#roots a", shortID(stuck))
	b.sees("#hold", "No worker is running")
}

func anArrowThatSkipsAColumnAvoidsItsBoxes(t *trial) {
	s, b := newQuietSite(t)
	first := charge.Job("")
	second := charge.Job("", after(queue.OnSuccess, first))
	third := charge.Job("", after(queue.OnSuccess, second))
	last := receipt.Job("", after(queue.OnSuccess, third), after(queue.OnEnd, first, second))
	s.add(first, second, third, last)

	b.open(pageOf(last))
	require.Len(t, b.texts(".graph > path"), 5)
	assert.Zero(t, eval[int](b, `[...document.querySelectorAll(".graph > path")].filter((path) => {
		const boxes = [...document.querySelectorAll(".graph rect")].map((rect) => rect.getBoundingClientRect());
		for (let along = 0; along < path.getTotalLength(); along++) {
			const {x, y} = path.getPointAtLength(along).matrixTransform(path.getScreenCTM());
			if (boxes.some((box) => x > box.left + 2 && x < box.right - 2 && y > box.top && y < box.bottom)) return true;
		}
	}).length`), "arrows that lie behind a box")
	b.shootWideAndNarrow("job-skipping-arrow")
}

func theAdviceOfAChainPointsAtItsRoot(t *trial) {
	s, b := newQuietSite(t)
	root := charge.Job("the card was declined")
	middle := receipt.Job("", after(queue.OnSuccess, root))
	last := receipt.Job("", after(queue.OnSuccess, middle))
	s.add(root, middle, last)
	s.settleCharges()

	b.open(pageOf(last))
	assert.Equal(t, []string{"charge " + shortID(root)}, b.texts("#roots a"))
	assert.Empty(t, b.texts("#do-retry"), "its own retry would be refused")
	b.shootWideAndNarrow("job-chain")
	b.click("#roots button", "Retry charge")
	b.confirm("Retry 1 job?", "Retried 1 job.")
	b.sees("h1", "Waiting")

	s.settleCharges()
	require.NoError(t, s.queue.Delete(t.Context(), root.ID()))
	b.open(pageOf(last))
	b.sees("#roots", "has been deleted or purged")
	b.sees("#roots", "no retry makes this job run")
	assert.Empty(t, b.texts("#roots a, #roots button, #do-retry"))
}

func anAlertThatWasNotNeededOffersNoRetry(t *trial) {
	s, b := newQuietSite(t)
	paid := charge.Job("")
	alert := receipt.Job("", after(queue.OnFailure, paid))
	s.add(paid, alert)
	s.settleCharges()

	b.open(pageOf(alert))
	b.sees("#roots", "only after a failure of charge")
	assert.Empty(t, b.texts("#roots button, #do-retry"))
	b.shootWideAndNarrow("job-alert")
	b.open("jobs?state=cancelled")
	b.click(row(alert)+" input", "")
	b.click("#for-chosen button", "Retry")
	b.sees("#toast", "without that failure it is not needed")

	b.open(pageOf(paid))
	b.click("#do-retry", "Run again")
	b.sees("dialog[open]", "This repeats the work of 1 job that already succeeded")
	b.shootWideAndNarrow("dialog-run-again")
	assert.True(t, eval[bool](b, `document.activeElement.matches("[data-close]")`), "Enter does not confirm it")
	b.keys(kb.Escape)
	b.open("jobs?state=succeeded")
	b.click("#for-all button", "Retry all")
	b.sees("dialog[open]", "already succeeded")
	assert.Equal(t, queue.Succeeded, s.state(paid))
}

func aRetryIsNotOfferedWhileItsKeyIsTaken(t *trial) {
	s, b := newQuietSite(t)
	root := charge.Job("the card was declined", queue.Unique("order-7"))
	child := receipt.Job("", after(queue.OnSuccess, root))
	s.add(root, child)
	s.settleCharges()
	holder := charge.Job("", queue.Unique("order-7"), queue.After(time.Hour))
	s.add(holder)

	b.open(pageOf(child))
	b.sees("#roots", "another job holds its unique key")
	assert.Empty(t, b.texts("#roots button"))
	b.follow("#roots a", "")
	b.sees("#key-taken "+linkTo(holder), "another job")
	assert.Empty(t, b.texts("#do-retry, #do-edit"))
}
