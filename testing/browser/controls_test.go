//go:build integration

package browser

import (
	"context"
	"encoding/json"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

func steeringKeys(t *trial) {
	s, b := newShop(t, "")
	b.open("")
	b.follow("#attention a", "A failed job holds up the key account:globex")
	b.sees("#holds-up", "until it is retried or skipped")

	b.open(s.page("ledger.post", queue.Ready))
	b.sees("#hold", "It waits in order behind job")
	b.open("keys")
	b.sees("#key-account-globex", "4 in line behind it")
	b.click("#key-account-globex button", "Skip")
	b.confirm("Skip this job?", "Skipped the job.")
	b.sees("#key-account-hooli", "Paused")
	b.click("#key-account-hooli button", "Resume")
	b.eventually("the ledger's entries", func() bool { return s.count(queue.Succeeded, "ledger.post") == 12 })
	assert.Equal(t, 1, s.count(queue.Cancelled, "ledger.post"))

	b.sees("#key-carrier-pigeon", "Breaker open")
	b.click("#key-carrier-pigeon button", "Reset breaker")
	b.confirm("Reset the breaker of the key carrier:pigeon?", "Reset the breaker.")
	b.eventually("the texts", func() bool { return s.count(queue.Succeeded, "sms.send") == 5 })

	b.fill("#find-key [name=group]", "account")
	b.fill("#find-key [name=key]", "acme")
	b.follow("#find-key button", "Find")
	b.click("#key-account-acme button", "Pause")
	b.confirm("Pause the key account:acme?", "Paused")
	b.follow("#key-account-acme a", "account:acme")
	assert.Len(t, b.texts(".jobs li"), 4)

	b.open("settings")
	b.sees("#controls-group-account-acme", "Paused")
	b.sees(`[id="limit-kind-ledger.post-"]`, "2 at once")
	b.click(`[id="controls-kind-ledger.post-"] button`, "Reset limit")
	b.confirm("Reset the limit of the kind ledger.post?", "Reset the limit.")
	b.sees(`[id="limit-kind-ledger.post-"]`, "8 at once")
	s.logged("skip", "resume", "reset-breaker", "pause", "reset-limit")
}

func aKindShowsItsFailureRateAndRunTimes(t *trial) {
	s, b := newQuietSite(t)
	s.addMany(charge, 3, "")
	s.add(charge.Job("the card was declined"))
	s.settleCharges()
	b.open("kinds")
	b.sees("#kind-charge .rate", "25%")
	b.sees("#kind-charge .rate", "of 4 attempts")
	b.sees("#kind-charge .times", "95%: ")
	b.sees("#kind-charge th", "3 succeeded")

	s.serve(queue.WorkerConfig{}, succeed)
	b.sees("#kind-charge", "1 worker")
	s.add(charge.Job("", queue.On("night")))
	b.sees("#kind-charge", "No worker")
	b.click("#kind-charge button", "Pause")
	b.confirm("Pause the kind charge?", "Paused")
	waiting := charge.Job("", queue.LimitKey("tenant", "acme"), queue.On("night"))
	s.add(waiting)
	require.NoError(t, s.queue.PauseScope(t.Context(), queue.Scope{Group: "tenant"}))
	b.open(pageOf(waiting))
	for _, reason := range []string{"Its kind is paused", "Its key is paused", "No running worker serves its queue"} {
		b.sees("#hold", reason)
	}
	b.follow("#hold a", "See the key")
	b.sees("#key-tenant-acme", "Group is paused")
}

func aJobAtALimitSaysSo(t *trial) {
	s, b := newQuietSite(t)
	require.NoError(t, s.queue.SetLimit(t.Context(), queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: 1}))
	first, second := charge.Job("", queue.LimitKey("tenant", "acme")), charge.Job("", queue.LimitKey("tenant", "acme"))
	s.add(first, second)
	s.serve(queue.WorkerConfig{Lease: time.Minute}, untilStopped)
	b.open(pageOf(second))
	b.sees("#hold", "Its key is at its limit of 1 at once")
}

func editingAPayloadKeepsItsSecret(t *trial) {
	const fetch = queue.Kind[json.RawMessage]("fetch")
	const stored = `{"source":"https://shop:hunter2@feeds.example/prices","format":"cvs","row":9007199254740993}`
	s, b := newQuietSite(t)
	b.allowConsole("400")
	job := fetch.Job(json.RawMessage(stored), queue.MaxAttempts(1))
	s.add(job)
	worker, err := queue.NewWorker(s.queue, queue.WorkerConfig{})
	require.NoError(t, err)
	fetch.Handle(worker, func(context.Context, json.RawMessage) error { return assert.AnError })
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)

	b.open(pageOf(job))
	b.click("#do-edit", "")
	shown := eval[string](b, `document.querySelector("#edit textarea").value`)
	require.Contains(t, shown, "shop:***@")
	b.shootWideAndNarrow("dialog-edit")
	for edited, refusal := range map[string]string{
		shown + ",": "is not JSON",
		strings.Replace(shown, "feeds.example", "other.example", 1): "would be stored in place of the secret",
	} {
		b.choose("#edit textarea", edited)
		b.click("#edit .primary", "")
		b.sees("#edit .problem", refusal)
	}
	b.choose("#edit textarea", strings.Replace(shown, "cvs", "csv", 1))
	b.confirm("Edit the payload", "Retried the job with its new payload.")
	b.sees("#payload", `"csv"`)
	assert.NotContains(t, eval[string](b, `document.documentElement.outerHTML`), "hunter2")

	retried, err := s.queue.Job(t.Context(), job.ID())
	require.NoError(t, err)
	assert.Equal(t, queue.Ready, retried.State)
	assert.JSONEq(t, strings.Replace(stored, "cvs", "csv", 1), string(retried.Payload))
	assert.Contains(t, string(retried.Payload), "9007199254740993")
	s.logged("edit")
}
