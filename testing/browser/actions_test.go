//go:build integration

package browser

import (
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

func fixingAFailureByKeyboard(t *trial) {
	s, b := newShop(t, markup)
	tabTo := func(text string) {
		b.eventually("the focus on "+text, func() bool {
			b.keys(kb.Tab)
			return eval[bool](b, `((e) => e.matches("a, button") && e.textContent.includes(%q))(document.activeElement)`, text)
		})
	}
	b.open("failures")
	tabTo("the card was declined")
	b.leave(func() { b.keys(kb.Enter) })
	b.sees("#attempts", "the card was declined"+markup)
	tabTo("Retry")
	b.keys(kb.Enter)
	b.sees("dialog[open]", "Retry 1 job?")
	b.keys(kb.Escape)
	assert.Equal(t, 1, s.count(queue.Failed, "order.charge"))
	b.keys(kb.Enter)
	b.sees("dialog[open]", "Retry 1 job?")
	b.keys(kb.Enter)
	b.sees("h1", "Succeeded")
	b.until(`!document.querySelector(".graph .cancelled")`)
	s.logged("retry")
}

func actionsOnJobs(t *trial) {
	s, b := newShop(t, markup)
	b.open("failures")
	b.follow(".group .error-line", "")
	b.follow("#attempts a", "All that failed like this")
	b.sees("#of-group", "7 jobs of the kind webhook.deliver")
	b.open("failures")
	b.click(".group button", "Retry all")
	b.confirm("Retry 7 jobs?", "Retried 7 jobs.")
	assert.Zero(t, s.count(queue.Failed, "webhook.deliver"))
	b.follow(".group .error-line", "the mailbox")
	b.follow("#attempts a", "All that failed like this")
	b.sees("#of-group", "2 jobs of the kind mail.send failed")
	b.click("#for-all button", "Delete all")
	b.confirm("Delete 2 jobs?", "Deleted 2 jobs.")
	b.sees(".empty", "No jobs match")

	b.open(s.page("invoice.render", queue.Failed))
	b.click("#do-delete", "")
	b.confirm("Delete 1 job?", "Deleted 1 job.")
	b.sees(".jobs", "order.charge")
	assert.Zero(t, s.count(queue.Failed, "invoice.render"))

	b.open(s.page("mail.send", queue.Scheduled))
	b.click("#do-run", "")
	b.confirm("Run 1 job now?", "Released 1 job.")
	b.sees("h1", "Succeeded")

	b.open("jobs?state=scheduled&kind=mail.send")
	for _, action := range [][3]string{
		{"Cancel", "Cancel 2 jobs?", "Cancelled 2"},
		{"Run now", "Run 2 jobs now?", "Released 2"},
		{"Delete", "Delete 2 jobs?", "Deleted 2"},
	} {
		b.click(".jobs li:nth-child(1) input", "")
		b.click(".jobs li:nth-child(2) input", "")
		b.sees("#chosen", "2 selected")
		b.click("#for-chosen button", action[0])
		b.confirm(action[1], action[2])
	}
	assert.Equal(t, 5, s.count(queue.Scheduled, "mail.send"))

	b.click("#for-all button", "Cancel all")
	b.sees("dialog[open]", "Cancel 5 jobs?")
	_, err := queue.Kind[int]("mail.send").Enqueue(t.Context(), s.queue, 1, queue.After(time.Hour))
	require.NoError(t, err)
	b.confirm("Cancel 5 jobs?", "Cancelled 5 jobs.")
	b.click("#for-all button", "Run all now")
	b.confirm("Run 1 job now?", "Released 1 job.")

	_, err = queue.Kind[int]("runaway").EnqueueMany(t.Context(), s.queue, []int{1, 2, 3})
	require.NoError(t, err)
	b.open("jobs?kind=runaway")
	b.click("#for-all button", "Cancel all unfinished")
	b.sees("dialog[open]", "Cancel 3 jobs?")
	runaway, err := s.queue.List(t.Context(), queue.Filter{Kind: "runaway"}, queue.Page{})
	require.NoError(t, err)
	require.NoError(t, s.queue.Delete(t.Context(), runaway.Jobs[0].ID))
	b.confirm("Cancel 3 jobs?", "Cancelled 2 jobs. Another 1 job had moved on")

	b.open("jobs?state=expired")
	b.click("#choose-all", "")
	b.click("#for-chosen button", "Retry")
	b.confirm("Retry 1 job?", "Retried 1 job.")
	b.isSound()
	s.logged("retry", "run", "cancel", "delete")
}

func actionsOnQueuesAndSettings(t *trial) {
	s, b := newShop(t, markup)
	b.open("queues")
	for _, name := range []string{"mail", "media"} {
		b.click("#queue-"+name+" button", "Pause")
		b.confirm("Pause the queue "+name+"?", "Paused "+name)
	}
	assert.Equal(t, []string{"mail", "media"}, s.settings().Paused)
	b.click("#queue-mail button", "Resume")
	b.sees("#queue-mail", "2 workers")
	b.click("#queue-mail button", "Limit")
	b.fill("[name=concurrency]", "4")
	b.confirm("Set a limit", "Saved")
	b.sees("#queue-mail", "4 at once, 600 per 1m")
	b.open("kinds")
	b.click(`[id="kind-image.resize"] button`, "Limit")
	b.fill("[name=concurrency]", "")
	b.confirm("Set a limit", "Removed")
	assert.Zero(t, s.settings().LimitOf(queue.Scope{Kind: "image.resize"}))

	b.open("settings")
	b.click("#paused button", "Resume")
	b.sees("#paused", "None")
	b.click("#add-limit", "")
	b.choose("[name=scope]", "group")
	b.fill("#limit [name=name]", markup)
	b.fill("[name=key]", markup)
	b.fill("[name=rate]", "9")
	b.click("#limit [name=new]", "")
	b.click("#limit .primary", "")
	b.sees("#limit .problem", "ASCII letters")
	b.isSound()
	b.expectConsole("400")
	b.fill("#limit [name=name]", "region")
	b.confirm("Set a limit", "Saved")
	assert.Equal(t, queue.Limit{Rate: 9, Per: time.Minute}, s.settings().LimitOf(queue.Scope{Group: "region", Key: markup}))

	b.click("#add-limit", "")
	b.fill("#limit [name=name]", "night")
	b.fill("[name=concurrency]", "1")
	b.click("#limit .primary", "")
	b.sees("#limit .problem", `there is no queue "night"`)
	b.shoot("limit-unknown")
	b.expectConsole("400")
	b.click("#limit [name=new]", "")
	b.confirm("Set a limit", "Saved")

	for unit, keep := range map[string]time.Duration{"36e11": 7 * time.Hour, "forever": queue.Forever, "default": 7 * 24 * time.Hour} {
		b.click("#keep-succeeded button", "Change")
		b.choose("#retention [name=unit]", unit)
		b.confirm("How long to keep succeeded jobs", "Saved")
		assert.Equal(t, keep, s.settings().Retention[queue.Succeeded])
	}
	b.isSound()
	s.logged("pause", "resume", "limit", "retention")
}

func actionsOnRecurringJobs(t *trial) {
	s, b := newShop(t, markup)
	const row = "#recurring-weekly-digest"
	b.open("recurring")
	b.click(row+" button", "Pause")
	b.confirm("Pause weekly-digest?", "Paused")
	b.sees(row+" .state", "Paused")
	b.click(row+" button", "Run now")
	b.confirm("Run weekly-digest now?", "Enqueued")
	b.sees(row+" .state", "Succeeded")
	b.click(row+" button", "Resume")
	b.sees(row+" button", "Pause")
	b.click(row+" button", "Delete")
	b.confirm("Delete weekly-digest?", "Deleted")
	b.until(`!document.querySelector(%q)`, row)
	s.logged("pause", "run", "resume", "delete")
}
