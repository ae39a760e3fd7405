package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

func TestItMountsUnderAnyPath(t *testing.T) {
	f := newFixture(t, Config{})
	for _, prefix := range []string{"/admin/jobs", "/admin/jobs/"} {
		mounted := http.StripPrefix(prefix, f.handler)
		for _, path := range reads() {
			w := answer(mounted, request("GET", "/admin/jobs"+path, ""))
			assert.Equal(t, 200, w.Code, path)
			assert.NotRegexp(t, `(href|src|action)="(/|http)`, w.Body.String())
		}
	}
	withoutSlash := answer(http.StripPrefix("/admin/jobs", f.handler), request("GET", "/admin/jobs", ""))
	assert.Equal(t, "./jobs/", withoutSlash.Header().Get("Location"))
	assert.Contains(t, f.get("/a/b/c").Body.String(), `href="./../../assets/app.css`)
	for _, path := range []string{
		"/api//jobs", "/assets/../templates/layout.html", "/assets/..%2ftemplates%2flayout.html", "/assets/none.js", "/assets/",
	} {
		assert.Equal(t, 404, f.get(path).Code, path)
	}
}

func TestFiltersAndPages(t *testing.T) {
	f := newFixture(t, Config{})
	first := fail.Job("Disk 1 is full", queue.Unique("key"))
	f.run(first, fail.Job("Disk 2 is full"), succeed.Job("fine"), succeed.Job("later", queue.On("other"), queue.After(time.Hour)))
	group := decode[failuresView](t, f.get("/api/failures")).Groups[0]
	pinned := strings.NewReplacer("q=key", "key=key", "q="+first.ID().String(), "id="+first.ID().String(), "q=", "text=")
	for query, jobs := range map[string]int{
		"": 4, "state=failed,Scheduled": 3, "state=failed&state=succeeded": 3, "queue=other": 1, "kind=succeed": 2, "until=0s": 3,
		"since=-1m": 1, "since=7d&until=-2h": 4, "until=2001-01-01T00:00:00Z": 0,
		"q=DISK": 2, "q=fine": 1, "q=key": 1, "q=" + first.ID().String(): 1,
		fmt.Sprint("failure=", group.ID): 2, "node=7": 0, "batch=" + first.ID().String(): 0,
	} {
		assert.Len(t, decode[queue.JobPage](t, f.get("/api/jobs?"+query)).Jobs, jobs, query)
		assert.Equal(t, jobs, decode[tally](t, f.get("/api/count?"+pinned.Replace(query))).Count, query)
		assert.Equal(t, jobs, strings.Count(f.get("/jobs?"+query).Body.String(), `<li id="job-`), query)
	}
	page := decode[queue.JobPage](t, f.get("/api/jobs?size=3"))
	rest := decode[queue.JobPage](t, f.get("/api/jobs?size=3&after="+page.Next.String()))
	assert.Len(t, rest.Jobs, 1)
	assert.Nil(t, rest.Next)
}

func TestBadQueriesAreRefused(t *testing.T) {
	f := newFixture(t, Config{})
	for _, query := range []string{
		"size=201", "size=0", "size=x", "state=dead", "kinds=a", "kind=a&kind=b", "since=yesterday",
		"after=1", "order=up", "failure=0", "node=-1", "batch=" + queue.ID{}.String(), "kind=%zz", "kind=a;b",
		"q=a&text=b", "id=1", "key=" + strings.Repeat("x", 401), "q=" + strings.Repeat("x", 401),
	} {
		assert.Equal(t, 400, f.get("/jobs?"+query).Code, query)
		assert.Contains(t, f.get("/api/jobs?"+query).Body.String(), `{"error":`, query)
	}
	assert.Equal(t, 414, f.get("/jobs?kind="+strings.Repeat("x", MaxRequest)).Code)
	assert.Equal(t, 400, f.get("/?span=1y").Code)
	assert.Equal(t, 404, f.get("/api/jobs/"+queue.NewID().String()).Code)

	for range maxSearches {
		f.handler.searches <- struct{}{}
	}
	assert.Equal(t, 429, f.get("/api/jobs?q=x").Code)
	assert.Equal(t, 200, f.get("/api/jobs").Code)
}

func TestRedactedTextIsNowhere(t *testing.T) {
	const secret = "hunter2"
	secrets := new(redact.Secrets)
	secrets.Add(secret)
	hook := func(job *queue.Job) {
		job.LimitKey = ""
		if !strings.Contains(string(job.Payload), secret) {
			return
		}
		job.Payload, job.Result, job.Checkpoint, job.UniqueKey = []byte("[hidden]"), nil, nil, ""
		job.Logs, job.Progress = nil, nil
		for i := range job.Errors {
			job.Errors[i].Text = "hidden"
		}
	}
	for name, cfg := range map[string]Config{
		"by the hook": {Redact: hook},
		"as a secret": {Telemetry: work.Telemetry{Secrets: secrets}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, cfg)
			jobs := []queue.Spec{
				fail.Job("a "+secret, queue.Ordered("user", secret)), fail.Job("a " + secret),
				succeed.Job("a "+secret, queue.Unique(secret)), succeed.Job("a "+secret, queue.Ordered("user", secret)),
			}
			f.run(jobs...)
			f.failOnce(10, "a "+secret)
			require.NoError(t, succeed.Recur(t.Context(), f.queue, "daily", queue.Recurrence{Cron: "@daily"}, secret))
			for _, path := range append(reads(jobs...), "/jobs?q=a", "/api/jobs?q=a") {
				w := f.get(path)
				assert.Equal(t, 200, w.Code, path)
				assert.NotEmpty(t, w.Body.String(), path)
				assert.NotContains(t, w.Body.String(), secret, path)
			}
			assert.Empty(t, decode[queue.JobPage](t, f.get("/api/jobs?q="+secret)).Jobs)
			assert.Empty(t, decode[keysView](t, f.get("/api/keys?group=user&key="+secret)).Keys)
			for _, search := range []string{"key=" + secret, "text=" + secret, "text=" + secret[:4], "limit_key=user:" + secret} {
				assert.Empty(t, decode[queue.JobPage](t, f.get("/api/jobs?"+search)).Jobs)
				assert.Zero(t, decode[tally](t, f.get("/api/count?"+search)).Count)
				assert.Zero(t, decode[outcome](t, f.post("/api/bulk/delete?state=failed,succeeded&"+search, asOfAlways)).Changed)
			}
		})
	}
}

func TestAPasswordInAPayloadIsMaskedAndTheRestKept(t *testing.T) {
	f := newFixture(t, Config{})
	job := queue.Kind[[]string]("other").Job([]string{"Server=db;Password=hunter2", "<kept>"})
	f.run(job)
	assert.JSONEq(t, `["Server=db;Password=***","<kept>"]`, string(decode[queue.Job](t, f.get("/api/jobs/"+job.ID().String())).Payload))
}

type brokenReader struct{ queue.Reader }

func (brokenReader) Read(context.Context, string, *driver.Query) (*driver.Rows, error) {
	return nil, errors.New("cannot open Server=db;Password=hunter2")
}

func TestAStoresErrorIsMasked(t *testing.T) {
	f := newFixture(t, Config{})
	f.use(queue.Config{Reader: brokenReader{f.store}}, Config{})
	for _, path := range []string{"/", "/api/queues"} {
		w := f.get(path)
		assert.Equal(t, 500, w.Code)
		assert.Contains(t, w.Body.String(), "cannot open")
		assert.NotContains(t, w.Body.String()+f.log.String(), "hunter2")
	}
}

func TestListsComeFromTheReplica(t *testing.T) {
	f := newFixture(t, Config{})
	replica, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "behind.db"))
	require.NoError(t, err)
	defer replica.Close()
	f.use(queue.Config{Reader: replica}, Config{})
	job := fail.Job("no")
	f.run(job)
	assert.Empty(t, decode[queue.JobPage](t, f.get("/api/jobs")).Jobs)
	assert.Equal(t, queue.Failed, decode[queue.Job](t, f.get("/api/jobs/"+job.ID().String())).State)
	assert.Equal(t, tally{Exact: true}, decode[tally](t, f.get("/api/count?state=failed")))
	assert.Equal(t, 1, decode[tally](t, f.get("/api/count?state=failed&action=delete")).Count, "an action is counted where it acts")
}

func TestAnEmptyQueueNamesOtherPrefixes(t *testing.T) {
	f := newFixture(t, Config{})
	f.use(queue.Config{Prefix: "billing"}, Config{})
	f.run(succeed.Job(""))
	f.use(queue.Config{}, Config{})
	for _, path := range []string{"/", "/jobs", "/queues", "/failures"} {
		assert.Contains(t, f.get(path).Body.String(), "<code>billing</code>", path)
	}
}

func (f *fixture) concerns() map[string]string {
	found := map[string]string{}
	for _, c := range decode[overviewView](f, f.get("/api/overview")).Attention {
		found[c.Subject] = c.Type
		assert.Equal(f, 200, f.get("/"+c.Link).Code, c.Link)
	}
	return found
}

func TestConcernsComeAndGoWithTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{})
		const slow = queue.Kind[string]("slow")
		f.run(fail.Job("no"), succeed.Job("", queue.On("alone")), succeed.Job("", queue.On("held")), succeed.Job("", queue.On("odd")),
			slow.Job(""), slow.Job(""))
		require.NoError(t, f.queue.Pause(t.Context(), "held"))
		require.NoError(t, slow.Recur(t.Context(), f.queue, "often", queue.Recurrence{Cron: "@every 20s"}, ""))
		worker, err := queue.NewWorker(f.queue, queue.WorkerConfig{Slots: 1, Queues: []string{"default", "odd"}})
		require.NoError(t, err)
		slow.Handle(worker, func(ctx context.Context, _ string) error { return work.Sleep(ctx, time.Hour) })
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- worker.Run(ctx) }()

		time.Sleep(time.Second)
		want := map[string]string{"fail": "failed", "alone": "unserved", "held": "paused", "odd": "unserved"}
		assert.Equal(t, want, f.concerns())
		time.Sleep(90 * time.Second)
		want["default"], want["often"] = "backlog", "skipped"
		assert.Equal(t, want, f.concerns())

		stop()
		require.NoError(t, <-ended)
		time.Sleep(25 * time.Hour)
		delete(want, "fail")
		want["default"], want["often"] = "unserved", "overdue"
		assert.Equal(t, want, f.concerns())
	})
}

func TestAnOutageShowsBeforeAnyJobHasFailed(t *testing.T) {
	f := newFixture(t, Config{})
	f.failOnce(9, "the database is down")
	assert.NotContains(t, f.concerns(), "flaky")
	assert.Regexp(t, `(?s)Being retried.*>9<.*the database is down`, f.get("/failures").Body.String())

	f.failOnce(1, "the database is down")
	attention := decode[overviewView](t, f.get("/api/overview")).Attention
	attention = slices.DeleteFunc(attention, func(c concern) bool { return c.Subject != "flaky" })
	require.Len(t, attention, 1)
	assert.Equal(t, "At least 10 jobs, up to attempt 1 so far: the database is down", attention[0].Detail)
	assert.Contains(t, f.get("/"+attention[0].Link).Body.String(), "the database is down")
}

func TestHistoryIsSummedIntoBars(t *testing.T) {
	f := newFixture(t, Config{})
	f.run(succeed.Job(""), succeed.Job(""), fail.Job("no"))
	for _, span := range []string{"1h", "6h", "24h", "7d"} {
		history := decode[overviewView](t, f.get("/api/overview?span="+span)).History
		all := sumMinutes(history, len(history))[0]
		assert.Equal(t, []int{3, 2, 1}, []int{all.Started, all.Succeeded, all.Failed}, span)
	}
	assert.EqualValues(t, math.MaxInt64, sumMinutes([]queue.Minute{{Waited: 9e18}, {Waited: 9e18}}, 2)[0].Waited)
}

func TestAWorkflowIsLaidOutAndBounded(t *testing.T) {
	f := newFixture(t, Config{})
	specs := []queue.Spec{fail.Job("no")}
	for i := range 2 * maxSteps {
		specs = append(specs, succeed.Job("", queue.WaitFor(queue.OnSuccess, specs[i/2].ID())))
	}
	f.run(specs...)
	read, err := f.handler.job(t.Context(), url.Values{"id": {specs[1].ID().String()}})
	require.NoError(t, err)
	v := read.(*jobView)
	assert.Equal(t, specs[0].ID(), v.Diagnosis.Roots[0].ID)
	assert.True(t, v.Workflow.Partial)
	assert.Len(t, v.Workflow.Steps, maxSteps)
	for _, e := range v.Workflow.Edges {
		assert.Less(t, v.Workflow.step(e.From).X, v.Workflow.step(e.To).X)
	}
	require.NoError(t, f.queue.Delete(t.Context(), specs[0].ID()))
	for _, path := range reads(specs[1]) {
		assert.Equal(t, 200, f.get(path).Code, path)
	}
	assert.NotEmpty(t, decode[map[string]any](t, f.get("/api/jobs/"+specs[1].ID().String()))["workflow"])
}

func TestALargeBatchIsDrawnWithItsFailures(t *testing.T) {
	f := newFixture(t, Config{})
	batch := succeed.Batch(queue.OnEnd, "")
	f.run(batch, fail.Job("no", queue.InBatch(batch.ID())), succeed.Job("", queue.InBatch(batch.ID()), queue.After(time.Hour)))
	_, err := succeed.EnqueueMany(t.Context(), f.queue, make([]string, maxShownMembers), queue.InBatch(batch.ID()))
	require.NoError(t, err)
	page := f.get("/job?id=" + batch.ID().String()).Body.String()
	assert.Contains(t, page, `class="members"><a class="failed"`)
	assert.Contains(t, page, "200 of them are drawn")
}

func TestHighlight(t *testing.T) {
	text := func(l listing) (all string) {
		for _, token := range l.Tokens {
			all += token.Text
		}
		return all
	}
	const document = `{"a":[1,12345678901234567890,{},[],null],"b":{"c":"\u003cé\n\u0001\u202e"},"d":true}`
	assert.JSONEq(t, document, text(highlight([]byte(document))))
	lines := strings.Split(text(highlight([]byte(`{"a":["\u003cé"]}`))), "\n")
	assert.Equal(t, []string{`{`, `  "a": [`, `    "<é"`, `  ]`, `}`}, lines)
	for _, huge := range []string{
		strings.Repeat("[", 9000) + strings.Repeat("]", 9000),
		`"` + strings.Repeat("é", 1<<20) + `"`,
		"[" + strings.Repeat("1,", 1<<19) + "1]",
	} {
		shown := highlight(json.RawMessage(huge))
		assert.True(t, shown.Cut)
		assert.Less(t, len(text(shown)), maxShownBytes+100)
	}
}

func TestFormats(t *testing.T) {
	assert.Equal(t, "0 999 2,500,000", operate.Number(0)+" "+operate.Number(999)+" "+operate.Number(2_500_000))
	for d, text := range map[time.Duration]string{
		0: "0ms", 1550 * time.Millisecond: "1.5s", time.Hour: "1h", 61 * time.Second: "1m 1s", 50 * time.Hour: "2d 2h",
	} {
		assert.Equal(t, text, operate.Span(d))
	}
	const stack = "goroutine 1:\npanic({0x1})\n\t/go/panic.go:1 +0x1\n" +
		"runtime.sigpanic()\n\t/go/signal.go:2\nmain.send()\n\t/shop/mail.go:12 +0x5\n"
	assert.Equal(t, "/shop/mail.go:12", panicOrigin(stack))
	assert.Empty(t, panicOrigin(""))
}
