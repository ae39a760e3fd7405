package dashboard

import (
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

func TestActionsOnOneJobAreLogged(t *testing.T) {
	f := newFixture(t, Config{})
	job := succeed.Job("", queue.After(time.Hour))
	f.run(job)
	path := "/api/jobs/" + job.ID().String() + "/"
	assert.Equal(t, 409, f.post(path+"retry", "").Code)
	assert.Contains(t, f.log.String(), `WARN msg="dashboard action" user=ada action=retry`)
	for _, step := range []struct {
		action string
		state  queue.State
	}{{"run", queue.Ready}, {"cancel", queue.Cancelled}, {"retry", queue.Ready}} {
		assert.Equal(t, 1, decode[outcome](t, f.post(path+step.action, "")).Changed)
		assert.Equal(t, step.state, f.state(job))
		line := fmt.Sprintf(`INFO msg="dashboard action" user=ada action=%s target="job %v" changed=1`, step.action, job.ID())
		assert.Contains(t, f.log.String(), line)
	}
	assert.Equal(t, 400, f.post(path+"burn", "").Code)
	assert.Equal(t, 200, f.post(path+"delete", "").Code)
	assert.Equal(t, 404, f.post(path+"retry", "").Code)
}

func TestABulkActionChangesOnlyWhatWasCounted(t *testing.T) {
	f := newFixture(t, Config{})
	pair := func() []queue.Spec { return []queue.Spec{fail.Job("no"), fail.Job("no", queue.After(time.Hour))} }
	before, after := pair(), pair()
	f.run(before...)
	counted := decode[tally](t, f.get("/api/count?action=delete&state=failed,scheduled"))
	assert.Equal(t, 2, counted.Count)
	f.run(after...)
	body := fmt.Sprintf(`{"as_of":%q}`, counted.AsOf.Format(time.RFC3339Nano))
	assert.Equal(t, 2, decode[outcome](t, f.post("/api/bulk/delete?state=failed,scheduled", body)).Changed)
	assert.Equal(t, []queue.State{queue.Failed, queue.Scheduled}, []queue.State{f.state(after[0]), f.state(after[1])})
	assert.Contains(t, f.log.String(), "changed=2")
}

func TestAnAgeCountsBackFromTheCount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		f.run(fail.Job("old"))
		time.Sleep(time.Hour)
		f.run(fail.Job("Password=hunter2"))
		counted := decode[tally](t, f.get("/api/count?action=delete&state=failed&until=1m"))
		time.Sleep(time.Hour)
		body := fmt.Sprintf(`{"as_of":%q}`, counted.AsOf.Format(time.RFC3339Nano))
		deleted := decode[outcome](t, f.post("/api/bulk/delete?state=failed&until=1m", body))
		assert.Equal(t, []int{1, 1}, []int{counted.Count, deleted.Changed})

		assert.Equal(t, 200, f.post("/api/bulk/delete?state=failed&text=Password%3Dhunter2", body).Code)
		assert.NotContains(t, f.log.String(), "hunter2")
	})
}

func TestTheButtonsOfASearchKeepToWhatItShowed(t *testing.T) {
	f := newFixture(t, Config{})
	exact, longer := fail.Job("no", queue.Unique("order-1")), fail.Job("no", queue.Unique("order-10"))
	f.run(exact, longer)
	page := f.get("/jobs?state=failed&q=order-1&size=5").Body.String()
	button := regexp.MustCompile(`data-bulk="delete" data-filter="([^"]+)"`).FindStringSubmatch(page)
	require.NotNil(t, button)
	for _, want := range []int{1, 0} {
		assert.Equal(t, want, decode[outcome](t, f.post("/api/bulk/delete?"+html.UnescapeString(button[1]), asOfAlways)).Changed)
	}
	assert.Equal(t, queue.Failed, f.state(longer))
	assert.NotContains(t, f.get("/jobs").Body.String(), "data-bulk")
}

func TestSlowWorkIsCutShortAndGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{Redact: func(*queue.Job) { time.Sleep(200 * time.Millisecond) }})
		const jobs = 120
		_, err := fail.EnqueueMany(t.Context(), f.queue, slices.Repeat([]string{"tea"}, jobs))
		require.NoError(t, err)
		assert.True(t, decode[queue.JobPage](t, f.get("/api/jobs?q=rum")).CutShort)
		assert.Regexp(t, `(?s)The search was cut short.*href="jobs\?after=[^"]+text=rum">Search on`, f.get("/jobs?q=rum").Body.String())
		assert.False(t, decode[tally](t, f.get("/api/count?text=tea")).Exact)

		body := fmt.Sprintf(`{"as_of":%q}`, time.Now().Format(time.RFC3339Nano))
		first := decode[outcome](t, f.post("/api/bulk/cancel?state=ready&text=tea", body))
		second := decode[outcome](t, f.post("/api/bulk/cancel?state=ready&text=tea", body))
		assert.Equal(t, []bool{true, false}, []bool{first.More, second.More})
		assert.Equal(t, jobs, first.Changed+second.Changed)
	})
}

func TestChosenJobsThatDoNotFitAreReported(t *testing.T) {
	f := newFixture(t, Config{})
	failed, later := fail.Job("no"), fail.Job("no", queue.After(time.Hour))
	f.run(failed, later)
	done := decode[outcome](t, f.post("/api/bulk/retry", fmt.Sprintf(`{"ids":[%q,%q]}`, failed.ID(), later.ID())))
	assert.Equal(t, 1, done.Changed)
	assert.Contains(t, done.Refused[later.ID()], "it is scheduled")
}

func TestBadActionsChangeNothing(t *testing.T) {
	f := newFixture(t, Config{})
	job := fail.Job("no")
	f.run(job)
	const asOf = asOfAlways
	id := fmt.Sprintf("%q", job.ID())
	for _, bad := range [][2]string{
		{"bulk/delete", asOf}, {"bulk/cancel", asOf}, {"bulk/delete?state=failed", "{}"},
		{"bulk/delete?state=failed", ""}, {"bulk/delete?state=failed&knd=other", asOf},
		{"bulk/delete?state=failed&kind=%zz", asOf}, {"bulk/delete?state=failed&kind=", asOf}, {"bulk/run?state=failed", asOf},
		{"bulk/delete?state=failed", `{"ids":[],` + asOf[1:]}, {"bulk/delete?kind=other", `{"ids":[` + id + `]}`},
		{"bulk/delete", `{"ids":[` + strings.Repeat(id+",", MaxPage) + id + `]}`},
		{"queues/pause", "{}"}, {"queues/pause", `{"name":"a b","new":true}`},
		{"queues/pause", `{"name":"a"}{}`}, {"queues/drop", `{"name":"a"}`},
		{"bulk/delete?state=failed&q=no", asOf}, {"queues/pause", `{"name":"deft"}`},
		{"limits", `{"scope":{"kind":"fial"},"limit":{"concurrency":1}}`},
		{"limits", `{"scope":{"queue":"default"},"limit":{"concurency":1}}`},
		{"limits", `{"scope":{"queue":"default"},"limit":{"rate":1}}`}, {"limits", "{}"},
		{"retention", `{"state":"ready","keep_ns":1000000000}`}, {"retention", `{"state":"failed","keep_ns":7}`},
	} {
		assert.Equal(t, 400, f.post("/api/"+bad[0], bad[1]).Code, bad)
	}
	assert.Equal(t, 413, f.post("/api/limits", strings.Repeat(" ", MaxRequest+1)).Code)
	assert.Equal(t, 404, f.post("/api/recurring/run", `{"name":"none"}`).Code)
	assert.Equal(t, queue.Failed, f.state(job))
	settings := decode[queue.Settings](t, f.get("/api/settings"))
	assert.Empty(t, settings.Paused)
	assert.Empty(t, settings.Limits)
}

func TestSettingsAndRecurringJobs(t *testing.T) {
	f := newFixture(t, Config{})
	require.NoError(t, succeed.Recur(t.Context(), f.queue, "a/b", queue.Recurrence{Cron: "@daily"}, ""))
	for path, body := range map[string]string{
		"queues/pause": `{"name":"a/b","new":true}`, "limits": `{"new":true,"scope":{"kind":"k"},"limit":{"concurrency":2}}`,
		"retention": `{"state":"failed","keep_ns":1000000000}`, "recurring/pause": `{"name":"a/b"}`,
	} {
		assert.Equal(t, 1, decode[outcome](t, f.post("/api/"+path, body)).Changed)
	}
	settings := decode[queue.Settings](t, f.get("/api/settings"))
	assert.Equal(t, []string{"a/b"}, settings.Paused)
	assert.Equal(t, 2, settings.Limits[0].Limit.Concurrency)
	assert.Equal(t, time.Second, settings.Retention[queue.Failed])

	made := decode[outcome](t, f.post("/api/recurring/run", `{"name":"a/b"}`)).Job
	daily := decode[recurringView](t, f.get("/api/recurring")).Recurring[0]
	assert.True(t, daily.Paused)
	assert.Equal(t, made, daily.LastJob)
	assert.Equal(t, queue.Ready, daily.LastState)
}

func TestRefusalsAreNotInGosWords(t *testing.T) {
	f := newFixture(t, Config{})
	job := succeed.Job("")
	f.run(job)
	const limit = `{"scope":{"queue":"default"},"limit":%s}`
	for _, bad := range []struct{ path, body, words string }{
		{"retention", `{"state":"failed","keep_ns":1e30}`, "a whole number of nanoseconds"},
		{"retention", `{"state":"failed","keep_ns":7}`, "from 1 second to 100 years"},
		{"retention", `{"state":"dead","keep_ns":0}`, "cancelled or expired"},
		{"retention", `{"state":7,"keep_ns":0}`, "a text in double quotes"},
		{"limits", fmt.Sprintf(limit, `{"concurrency":1.5}`), "a whole number"},
		{"limits", fmt.Sprintf(limit, `{"rate":1,"per_ns":1}`), "1 millisecond to 31 days"},
		{"limits", `[]`, "one JSON object"},
		{"bulk/retry?state=failed", `{"as_of":"yesterday"}`, "A time must look like"},
		{"bulk/run?state=failed", `{"as_of":"2999-01-01T00:00:00Z"}`, "only to jobs that are scheduled"},
		{"bulk/cancel", seenAs(queue.Failed, job), "waiting, scheduled, ready or running"},
		{"jobs/" + job.ID().String() + "/cancel", "", "waiting, scheduled, ready or running"},
		{"jobs/" + job.ID().String() + "/skip", "", "not a failed job that holds up its key"},
		{"scopes/pause", `{"scope":{"queue":"default","kind":"succeed"}}`, "Name one queue"},
	} {
		refusal := f.post("/api/"+bad.path, bad.body).Body.String()
		assert.Contains(t, refusal, bad.words)
		assert.NotRegexp(t, `unmarshal|json:|queue:|\dh0m0s|\[\w`, refusal)
	}
}
