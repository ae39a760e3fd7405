//go:build integration

package browser

import (
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

// These cases check that a press lands on what the operator was looking at.

// withEitherBack runs a test where Back restores the page as it was left, and where it loads the page again.
func withEitherBack(t *trial, test func(*site, *tab)) {
	for name, uncached := range map[string]bool{"restored": false, "loaded again": true} {
		t.part(name, func(t *trial) {
			s := newSite(t, "")
			test(s, newTab(t, s.url, chromedp.Flag("disable-back-forward-cache", uncached)))
		})
	}
}

func backDoesNotMoveTicksToOtherJobs(t *trial) {
	withEitherBack(t, func(s *site, b *tab) {
		first, second := charge.Job("first"), charge.Job("second")
		s.add(first, second)
		b.open("jobs")
		b.click(row(first)+" input", "")
		b.click(row(second)+" input", "")
		b.follow(row(first)+" .name", "")
		s.addMany(receipt, 2, "new")
		b.back("/jobs")
		b.sees("#chosen", "elect")
		b.until(`(setTimeout(() => (window.restored = true), 0), window.restored)`) // A browser restores ticks just after loading.

		ticked := eval[[]string](b, `[...document.querySelectorAll(".jobs :checked")].map((box) => box.value)`)
		if len(ticked) > 0 {
			require.ElementsMatch(b, []string{first.ID().String(), second.ID().String()}, ticked)
			b.click("#for-chosen button", "Delete")
			b.confirm("Delete 2 jobs?", "Deleted 2 jobs.")
		}
		assert.Equal(b, 2, s.count(queue.Ready, "receipt"))
	})
}

func afterBackTheFiltersMatchTheList(t *trial) {
	withEitherBack(t, func(s *site, b *tab) {
		s.add(charge.Job(""), receipt.Job(""))
		b.open("jobs")
		b.leave(func() { b.choose("[name=kind]", "charge") })
		b.leave(func() { b.choose("[name=kind]", "receipt") })
		b.back("kind=charge")
		b.until(`document.querySelector("[name=kind]").value === "charge"`)
		b.click("#for-all button", "Cancel all")
		b.confirm("Cancel 1 job?", "Cancelled 1 job.")
		assert.Equal(b, []int{0, 1}, []int{s.count(queue.Ready, "charge"), s.count(queue.Ready, "receipt")})
	})
}

func aKindChosenByKeyboardIsApplied(t *trial) {
	s, b := newQuietSite(t)
	s.add(charge.Job(""), receipt.Job(""))
	b.open("jobs?kind=charge")
	eval[bool](b, `(document.querySelector("[name=kind]").focus(), true)`)
	b.keys(kb.ArrowDown)
	b.until(`location.search === "?kind=receipt" && document.activeElement.name === "kind"`)

	b.fill("#filters [name=q]", "not applied yet")
	b.sees("#unapplied", "Press Search")
	b.shoot("unapplied")
	assert.False(t, eval[bool](b, `document.querySelector("#for-all button").checkVisibility()`))
	b.fill("#filters [name=q]", "x"+kb.Backspace)
	b.click("#for-all button", "Cancel all")
	b.confirm("Cancel 1 job?", "Cancelled 1 job.")
	assert.Equal(t, []int{1, 0}, []int{s.count(queue.Ready, "charge"), s.count(queue.Ready, "receipt")})
}

func groupsHoldStillUnderThePointer(t *trial) {
	s, b := newQuietSite(t)
	s.addMany(charge, 2, "the card was declined")
	s.addMany(charge, 1, "the bank is down")
	s.failCharges()
	b.open("failures")
	// A headless browser has no mouse, and says that it cannot hover.
	eval[bool](b, `(window.matchMedia = () => ({matches: true}), true)`)
	x, y := b.aim(".group button", "Delete all")
	b.do(chromedp.MouseEvent("mouseMoved", x, y))
	s.addMany(charge, 3, "the bank is down")
	s.failCharges()
	b.until(`document.querySelector("#live").textContent === "Held" || document.querySelector(".size").textContent === "4"`)
	b.clickAgain(x, y, 1)
	b.sees("dialog[open] h2", " jobs?")
	require.Contains(t, eval[string](b, `document.querySelector("dialog[open]").innerText`), "the card was declined")
	b.confirm("Delete 2 jobs?", "Deleted 2 jobs.")
	assert.Equal(t, 4, s.count(queue.Failed, "charge"))
}

func aDoubleClickResumesOneQueue(t *trial) {
	s, b := newQuietSite(t)
	for _, name := range []string{"a", "b", "c"} {
		require.NoError(t, s.queue.Pause(t.Context(), name))
	}
	b.open("settings")
	x, y := b.aim("#paused button", "Resume")
	b.clickAgain(x, y, 1)
	b.sees("#toast", "Resumed a.")
	x, y = b.aim("#paused button", "Resume") // The next row has moved up under the pointer.
	b.clickAgain(x, y, 2)

	b.click("#paused li:last-child button", "Resume")
	b.sees("#toast", "Resumed c.")
	assert.Equal(t, []string{"b"}, s.settings().Paused)
}

func aDoubleTapDoesNotAnswerItsOwnConfirmation(t *trial) {
	s, b := newQuietSite(t)
	s.addMany(charge, 2, "the card was declined")
	s.failCharges()
	b.look(375, "light")
	_, err := chromedp.Call(b.ctx, emulation.SetTouchEmulationEnabled, emulation.SetTouchEmulationEnabledParams{Enabled: true})
	require.NoError(t, err)
	tap := func(x, y float64) {
		for _, event := range []input.DispatchTouchEventParams{
			{Type: "touchStart", TouchPoints: []*input.TouchPoint{{X: x, Y: y}}},
			{Type: "touchEnd", TouchPoints: []*input.TouchPoint{}},
		} {
			_, err := chromedp.Call(b.ctx, input.DispatchTouchEvent, event)
			require.NoError(t, err)
		}
	}
	b.open("failures")
	x, y := b.aim(".group button", "Delete all")
	// The page's timers are held, so the second tap comes at once by its clock, however slow this machine is.
	eval[bool](b, `(window.held = [], window.timer = setTimeout, window.setTimeout = (run) => (held.push(run), 0), true)`)
	tap(x, y)
	b.sees("dialog[open] h2", "Delete 2 jobs?")
	eval[bool](b, `(addEventListener("click", () => (window.tapped = true), true), true)`)
	at := eval[[2]float64](b, `((box) => [box.x + box.width / 2, box.y + box.height / 2])(
		document.querySelector("dialog[open] .primary").getBoundingClientRect())`)
	tap(at[0], at[1])
	b.until(`window.tapped`)
	require.True(t, eval[bool](b, `!!document.querySelector("dialog[open] .primary:enabled")`), "the dialog still asks")
	assert.Equal(t, 2, s.count(queue.Failed, "charge"))

	eval[bool](b, `(window.setTimeout = timer, held.forEach((run) => run()), true)`)
	b.confirm("Delete 2 jobs?", "Deleted 2 jobs.")
}

func retryRefusesAJobThatHasSinceSucceeded(t *trial) {
	s, b := newQuietSite(t)
	inList, onPage, whileAsking := charge.Job("no"), charge.Job("no"), charge.Job("no")
	s.add(inList, onPage, whileAsking)
	s.failCharges()
	const refusal = "It is no longer failed, but succeeded."

	b.open("jobs?state=failed")
	b.click(row(inList)+" input", "")
	s.retryAndSucceed(inList)
	b.click("#for-chosen button", "Retry")
	b.sees("#toast", refusal)

	b.open("job?id=" + whileAsking.ID().String())
	b.click("#do-retry", "")
	b.sees("dialog[open] h2", "Retry 1 job?")
	s.retryAndSucceed(whileAsking)
	b.confirm("Retry 1 job?", refusal)

	b.open("job?id=" + onPage.ID().String())
	b.click("#live", "")
	s.retryAndSucceed(onPage)
	b.click("#do-retry", "")
	b.sees("#toast", refusal)
	assert.Equal(t, 3, s.count(queue.Succeeded, "charge"))
}

func aSearchForAKeyStaysOneAfterItsJobIsDeleted(t *trial) {
	s, b := newQuietSite(t)
	for _, key := range []string{"invoice-1", "invoice-10", "invoice-11", "invoice-12", "invoice-13"} {
		s.add(charge.Job("", queue.Unique(key)))
	}
	b.open("jobs?state=ready&q=invoice-1")
	b.click("#for-all button", "Delete all")
	b.confirm("Delete 1 job?", "Deleted 1 job.")
	require.Zero(t, eval[int](b, `document.querySelectorAll(".jobs li").length`))
	b.leave(func() { eval[bool](b, `(location.reload(), true)`) })
	b.sees(".empty", "No jobs match")
	b.leave(func() { b.choose("[name=kind]", "charge") })
	b.sees(".empty", "No jobs match")
	b.follow("#of-key a", "Look for it as text")
	b.sees(".jobs", "invoice-13")
}

func aLimitIsEditedFromItsPresentValues(t *trial) {
	s, b := newQuietSite(t)
	s.add(charge.Job(""))
	scope := queue.Scope{Queue: "default"}
	set := func(limit queue.Limit) { require.NoError(t, s.queue.OverrideLimit(t.Context(), scope, limit)) }
	stored := func() []queue.ScopedLimit { return s.settings().Limits }

	b.open("settings")
	set(queue.Limit{Rate: 600, Per: time.Hour})
	b.click("#add-limit", "")
	b.fill("[name=concurrency]", "4")
	b.fill("#limit [name=name]", "default")
	b.confirm("Set a limit", "Saved")
	assert.Equal(t, []queue.ScopedLimit{{Scope: scope, Limit: queue.Limit{Concurrency: 4, Rate: 600, Per: time.Hour}}}, stored())

	set(queue.Limit{})
	b.open("queues")
	b.click("#queue-default button", "Limit")
	b.aim("#limit .primary", "")
	set(queue.Limit{Concurrency: 2}) // A colleague saves while the dialog is open.
	b.click("#limit .primary", "")
	b.sees("#limit .problem", "It is now 2 at once.")
	b.expectConsole("409")
	b.shoot("limit-changed")
	assert.Equal(t, "2", eval[string](b, `document.querySelector("[name=concurrency]").value`))
	b.fill("[name=rate]", "9")
	b.confirm("Set a limit", "Saved")
	assert.Equal(t, []queue.ScopedLimit{{Scope: scope, Limit: queue.Limit{Concurrency: 2, Rate: 9, Per: time.Minute}}}, stored())
}

func aRetentionIsNotSavedOverAColleaguesChange(t *trial) {
	s, b := newQuietSite(t)
	b.open("settings")
	b.click("#keep-succeeded button", "Change")
	b.aim("#retention .primary", "")
	require.NoError(t, s.queue.SetRetention(t.Context(), queue.Succeeded, queue.Forever))
	b.click("#retention .primary", "")
	b.sees("#retention .problem", "It is now forever.")
	b.expectConsole("409")

	b.choose("#retention [name=unit]", "864e11")
	b.fill("#retention [name=amount]", "1e308")
	b.click("#retention .primary", "")
	b.sees("#retention .problem", "more than 100 years")
	assert.Equal(t, queue.Forever, s.settings().Retention[queue.Succeeded])
}
