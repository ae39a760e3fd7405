//go:build integration

package browser

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

// These cases check what a confirmation says, and what happens while it is open.

func aConfirmationNamesWhatItWillHit(t *trial) {
	s, b := newQuietSite(t)
	mark := markup
	if screenshots() != "" {
		mark = ""
	}
	declined, later := charge.Job("the card was declined"+mark), charge.Job("", queue.On("night"), queue.After(time.Hour))
	s.add(declined, later, queue.Kind[string]("refund").Job("", queue.After(time.Hour)),
		receipt.Job("", after(queue.OnSuccess, declined)),
		receipt.Job("", after(queue.OnSuccess, later)), receipt.Job("", after(queue.OnSuccess, later)))
	s.failCharges()

	for _, width := range []int64{1280, 375} {
		b.look(width, "light")
		b.open("jobs?state=failed,scheduled")
		b.click("#for-all button", "Delete all")
		for _, fact := range []string{
			"charge (2), refund (1)", "default (2), night (1)", "scheduled (2), failed (1)", "the card was declined" + mark,
			"Cancels 2 waiting jobs: receipt", "Strands 1 cancelled job, which no retry can then revive: receipt",
		} {
			b.sees("dialog[open]", fact)
		}
		b.isSound()
		b.shoot(fmt.Sprint("confirmation-", width))
	}
	b.keys(kb.Escape)

	b.open("job?id=" + later.ID().String())
	b.click("#do-cancel", "")
	b.sees("dialog[open]", "Cancels 2 waiting jobs: receipt")
	b.confirm("Cancel 1 job?", "Cancelled 1 job.")
	assert.Equal(t, 3, s.count(queue.Cancelled, "receipt"))
	assert.Equal(t, queue.Failed, s.state(declined))
}

func deletingALongSearchStatesItsTrueCount(t *trial) {
	var read atomic.Int64
	s := newSiteWith(t, siteConfig{redact: func(*queue.Job) {
		if read.Add(1)%2 == 0 {
			time.Sleep(time.Millisecond) // As with 100,000 jobs, the search outlasts a second.
		}
	}})
	b := newTab(t, s.url)
	s.addMany(charge, 1099, "needle")
	s.addMany(receipt, 1900, "hay")
	s.addMany(charge, 1, "needle")
	b.open("jobs?state=ready&text=needle")
	b.click("#for-all button", "Delete all")
	b.sees("dialog[open] h2", "?")
	require.Equal(t, "Delete 1,100 jobs?", eval[string](b, `document.querySelector("dialog[open] h2").textContent`))
	b.confirm("Delete 1,100 jobs?", "Deleted 1,100 jobs.")
	assert.Equal(t, []int{0, 1900}, []int{s.count(queue.Ready, "charge"), s.count(queue.Ready, "receipt")})
}

func backStopsALongDelete(t *trial) {
	const jobs = 10_000
	var slow atomic.Bool
	s := newSiteWith(t, siteConfig{redact: func(*queue.Job) {
		if slow.Load() {
			time.Sleep(2 * time.Millisecond)
		}
	}})
	b := newTab(t, s.url)
	s.addMany(charge, jobs, "needle")
	b.open("jobs?state=ready&text=needle")
	b.click("#for-all button", "Delete all")
	b.sees("dialog[open] h2", "Delete 10,000 jobs?")
	slow.Store(true)
	b.click("dialog[open] .primary", "")
	b.until(`document.querySelector("dialog[open] progress")?.value > 0`)
	b.sees("dialog[open]", "of 10,000 jobs so far")
	b.shoot("progress")
	b.click("dialog[open] button", "Back")
	b.sees("#toast", "Stopped. Deleted ")
	left := s.count(queue.Ready, "charge")
	require.Positive(t, left)

	// A delete that had gone on would have made this count smaller.
	slow.Store(false)
	b.click("#for-all button", "Delete all")
	b.sees("dialog[open] h2", fmt.Sprintf("Delete %d,%03d jobs?", left/1000, left%1000))
	assert.Equal(t, left, s.count(queue.Ready, "charge"))
}

func aLateAnswerLeavesAnotherDialogAlone(t *trial) {
	s, b := newQuietSite(t)
	s.addMany(charge, 2, "no")
	s.failCharges()
	b.open("jobs?state=failed")
	retryAll := func() {
		b.click("#for-all button", "Retry all")
		b.sees("dialog[open] h2", "Retry 2 jobs?")
	}

	count := s.holdNextCall(func() { b.click("#for-all button", "Delete all") })
	b.keys(kb.Escape)
	retryAll()
	count.open()
	b.confirm("Retry 2 jobs?", "Retried 2 jobs.")

	b.open("queues")
	b.click("#queue-default button", "Pause")
	change := s.holdNextCall(func() { b.click("dialog[open] .primary", "") })
	b.click("dialog[open] button", "Back")
	b.click("#queue-default button", "Pause")
	b.sees("dialog[open] h2", "Pause the queue default?")
	change.open()
	b.sees("#toast", "Paused default.")
	assert.True(t, eval[bool](b, `!!document.querySelector("dialog[open]")`), "the second dialog is still open")
}

func aHungServerIsReportedInTheDialog(t *trial) {
	s, b := newQuietSite(t)
	s.add(charge.Job(""))
	b.open("jobs?state=ready")
	// The test decides when the page's timeouts run out.
	eval[bool](b, `(window.timeouts = new AbortController(), AbortSignal.timeout = () => timeouts.signal, true)`)
	s.holdNextCall(func() { b.click("#for-all button", "Delete all") })
	b.sees("dialog[open]", "Counting")
	eval[bool](b, `(timeouts.abort(), true)`)
	b.sees("dialog[open] .problem", "The server did not answer within 15 s.")
	assert.True(t, eval[bool](b, `document.querySelector("dialog[open] .primary").disabled`))
}
