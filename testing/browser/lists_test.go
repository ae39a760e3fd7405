//go:build integration

package browser

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

func pagingShowsEachJobOnceWhileWorkersRun(t *trial) {
	const jobs, betweenPages = 400, 60
	s, b := newQuietSite(t)
	permits := make(chan struct{}, 2*jobs)
	s.serve(queue.WorkerConfig{Slots: 20}, func(ctx context.Context, _ string) error {
		select {
		case <-permits:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	let := func(more int) {
		want := s.count(queue.Succeeded, "charge") + more
		for range more {
			permits <- struct{}{}
		}
		b.eventually("the jobs' ends", func() bool { return s.count(queue.Succeeded, "charge") == want })
	}
	for _, order := range []string{"newest", "oldest"} {
		s.addMany(charge, jobs, "")
		let(betweenPages)
		b.open("jobs?size=100&order=" + order)
		var listed []string
		b.pageThrough(func() {
			listed = append(listed, eval[[]string](b, `[...document.querySelectorAll(".jobs li")].map((row) => row.id)`)...)
			let(betweenPages)
		})
		slices.Sort(listed)
		assert.Len(t, listed, jobs, order)
		assert.Len(t, slices.Compact(listed), jobs, order)

		let(jobs - s.count(queue.Succeeded, "charge"))
		_, err := s.queue.ApplyAll(t.Context(), queue.Delete, queue.Filter{States: []queue.State{queue.Succeeded}})
		require.NoError(t, err)
	}
}

func aShortIDTheStartOfOneAndALimitKeyAreFound(t *trial) {
	// This hook makes a search for text so slow that it would never get through the list.
	s := newSiteWith(t, siteConfig{redact: func(*queue.Job) { time.Sleep(time.Millisecond) }})
	wanted := charge.Job("", queue.LimitKey("tenant", "acme"))
	s.add(wanted)
	s.addMany(receipt, 2000, "")
	b := newTab(t, s.url)
	b.open("jobs?kind=charge")
	shown := b.texts(row(wanted) + " .name code")[0]

	for _, typed := range []string{shown, wanted.ID().String()[:18], "tenant:acme"} {
		b.search(typed)
		require.Equal(t, []string{shown}, b.texts(".jobs .name code"), typed)
		address := strings.TrimPrefix(eval[string](b, `location.href`), s.url)
		b.open("nodes")
		eval[bool](b, `(sessionStorage.clear(), true)`) // A new tab has nothing but the address.
		b.open(address)
		assert.Equal(t, []string{shown}, b.texts(".jobs .name code"), address)
	}
	b.search("no such text")
	b.sees(".empty", "No match so far")
	b.open("jobs?kind=charge&after=1_" + wanted.ID().String())
	b.sees(".empty", "No more jobs")
}

func timesAndKindsFilterAsTheySay(t *trial) {
	s, b := newQuietSite(t)
	recent, later := charge.Job(""), charge.Job("", queue.After(60*24*time.Hour))
	s.add(recent, later)
	b.open("jobs")
	b.leave(func() { b.choose("[name=since]", "15m") })
	assert.Equal(t, []string{shortID(recent)}, b.texts(".jobs .name code"))
	assert.Equal(t, []string{"Last 15 minutes"}, b.texts("[name=since] :checked"))
	b.click("#for-all button", "Cancel all unfinished")
	b.confirm("Cancel 1 job?", "Cancelled 1 job.")

	job, err := s.queue.Job(t.Context(), recent.ID())
	require.NoError(t, err)
	second := job.At.In(tokyo()).Format("2006-01-02T15:04:05")
	b.choose("[name=since]", "between")
	b.choose("[data-bound=since]", second)
	b.choose("[data-bound=until]", second)
	b.follow("#filters button", "Search")
	assert.Equal(t, []string{shortID(recent)}, b.texts(".jobs .name code"))

	b.open("jobs?kind=charge")
	s.add(receipt.Job("", queue.On("night")))
	b.until(`document.querySelector("[name=kind]").textContent.includes("receipt")`)
	assert.Equal(t, []string{"Any queue", "default", "night"}, b.texts("[name=queue] option"))
	assert.Equal(t, []string{"charge"}, b.texts("[name=kind] :checked"))
}

func longNamesAndSchedulesAreShownWhole(t *trial) {
	s, b := newQuietSite(t)
	kind := queue.Kind[string]("billing." + strings.Repeat("ReconcileInvoices", 5))
	queueName := strings.Repeat("overnight", 6)
	job := kind.Job("", queue.On(queueName), queue.LimitKey("tenant", strings.Repeat("0123456789abcdef", 6)))
	s.add(job)
	const cron = "0,5,10,15,20,25,30,35,40,45,50,55 0,2,4,6,8,10,12,14,16,18,20,22 * JAN,APR,JUL,OCT MON-FRI"
	recurrence := queue.Recurrence{Cron: cron, TimeZone: "America/Argentina/Buenos_Aires"}
	require.NoError(t, kind.Recur(t.Context(), s.queue, strings.Repeat("quarterly", 10), recurrence, "", queue.On(queueName)))
	require.NoError(t, s.queue.SetLimit(t.Context(), queue.Scope{Kind: string(kind)}, queue.Limit{Rate: 5, Per: time.Hour}))

	for _, path := range []string{"", "jobs", pageOf(job), "queues", "kinds", "keys", "settings", "recurring"} {
		b.open(path)
		for _, width := range []int64{1280, 1160, 1024, 375} {
			b.look(width, "light")
			b.isSound()
			b.shoot(fmt.Sprintf("long-%.4s-%d", strings.ReplaceAll(path, "?", ""), width))
		}
	}
	b.sees("[data-label=Schedule]", cron)
	b.sees("[data-label='Next run']", "GMT+9")
}

func aLogHoldsStillForItsReader(t *trial) {
	s, b := newQuietSite(t)
	job, more := charge.Job(""), make(chan int)
	s.add(job)
	s.serve(queue.WorkerConfig{}, func(ctx context.Context, _ string) error {
		for written := 0; ; {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case upTo := <-more:
				for ; written < upTo; written++ {
					queue.Log(ctx).Info(fmt.Sprint("line ", written+1))
				}
				queue.SetProgress(ctx, 0.5, fmt.Sprint("at ", upTo))
			}
		}
	})
	more <- queue.MaxLogLines
	b.open(pageOf(job))
	b.sees(".log", fmt.Sprint("line ", queue.MaxLogLines))
	const inView = `((log) => [...log.children].find((line) => line.getBoundingClientRect().top > log.getBoundingClientRect().top)
		.textContent)(document.querySelector(".log"))`
	eval[bool](b, `(document.querySelector(".log").scrollTop = 2000, true)`)
	reading := eval[string](b, inView)

	more <- queue.MaxLogLines + 100 // The oldest lines are dropped.
	b.sees("#progress", "at 600")
	assert.Equal(t, reading, eval[string](b, inView))
	eval[bool](b, `(document.querySelector(".log").scrollTop = 1e6, true)`)
	b.sees(".log", "line 600")
}

func attemptsAfterARetryGoOnCounting(t *trial) {
	s, b := newQuietSite(t)
	job := charge.Job("the card was declined")
	s.add(job)
	s.failCharges()
	require.NoError(t, s.queue.Retry(t.Context(), job.ID()))
	s.failCharges()
	b.open(pageOf(job))
	assert.Equal(t, []string{"Attempt 2", "Attempt 1"}, b.texts(".attempt summary b"))
}
