package dashboard

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flow"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// startFlow enqueues a flow that waits for a signal, repeats its value, sleeps and fails with it.
func (f *fixture) startFlow() (id string, run func()) {
	const signUp = queue.Kind[int]("sign-up")
	receipt, err := signUp.Enqueue(f.Context(), f.queue, 1)
	require.NoError(f, err)
	worker, err := queue.NewWorker(f.queue, queue.WorkerConfig{})
	require.NoError(f, err)
	signUp.Handle(worker, func(ctx context.Context, _ int) error {
		text, err := flow.Wait[string](ctx, "confirmed", time.Hour)
		if err != nil {
			return err
		}
		_, err = flow.Step(ctx, "<b>charge</b>", func(context.Context) (string, error) { return text, nil })
		return errors.Join(err, flow.Sleep(ctx, "rest", time.Hour),
			flow.Do(ctx, "activate", func(context.Context) error { return work.Permanent(errors.New(text)) }))
	})
	run = func() {
		_, err := worker.RunUntilIdle(f.Context())
		require.NoError(f, err)
	}
	run()
	return receipt.ID.String(), run
}

func TestAnOperatorSteersAFlow(t *testing.T) {
	f := newFixture(t, Config{})
	id, run := f.startFlow()
	page := func() string { return f.get("/job?id=" + id).Body.String() }
	post := func(action, body string, header ...string) int {
		return f.post("/api/jobs/"+id+"/"+action, body, header...).Code
	}

	assert.Contains(t, page(), "It waits for the signal &#34;confirmed&#34;")
	assert.NotContains(t, f.get("/job?id="+id, "Role", "read").Body.String(), "Send a signal</button>")
	assert.Equal(t, http.StatusForbidden, post("signal", `{"name": "confirmed"}`, "Role", "read"))
	assert.Equal(t, http.StatusBadRequest, post("signal", `{"value": 1}`))
	assert.Equal(t, http.StatusConflict, post("wake", `{}`))
	require.Equal(t, http.StatusOK, post("signal", `{"name": "confirmed", "value": "<i>pro"}`))
	run()
	assert.Contains(t, page(), "&lt;b&gt;charge&lt;/b&gt;")
	assert.Contains(t, page(), "&#34;&lt;i&gt;pro&#34;")
	assert.Contains(t, page(), "Wake it")

	require.Equal(t, http.StatusOK, post("wake", `{}`))
	run()
	assert.Contains(t, page(), "Retry from here")
	assert.Equal(t, http.StatusConflict, post("signal", `{"name": "confirmed"}`))
	assert.Equal(t, http.StatusNotFound, post("retry-from", `{"name": "typo"}`))
	require.Equal(t, http.StatusOK, post("retry-from", `{"name": "rest"}`))
	assert.Len(t, decode[queue.Job](t, f.get("/api/jobs/"+id)).Flow.Steps, 2)
	assert.Contains(t, f.log.String(), "action=retry-from")
}

func TestTheResultsOfStepsAreRedactedAsPayloadsAre(t *testing.T) {
	secrets := new(redact.Secrets)
	secrets.Add("hunter2")
	hook := func(job *queue.Job) {
		job.Payload = bytes.ReplaceAll(job.Payload, []byte("hunter2"), []byte("x"))
		for i, e := range job.Errors {
			job.Errors[i].Text = strings.ReplaceAll(e.Text, "hunter2", "x")
		}
	}
	for name, cfg := range map[string]Config{
		"by the hook": {Redact: hook},
		"as a secret": {Telemetry: work.Telemetry{Secrets: secrets}},
	} {
		f := newFixture(t, cfg)
		id, run := f.startFlow()
		f.post("/api/jobs/"+id+"/signal", `{"name": "confirmed", "value": "card hunter2"}`)
		run()
		f.post("/api/jobs/"+id+"/wake", `{}`)
		run()
		for _, path := range []string{"/job?id=" + id, "/api/jobs/" + id} {
			shown := f.get(path).Body.String()
			assert.GreaterOrEqual(t, strings.Count(shown, "card "), 3, name)
			assert.NotContains(t, shown, "hunter2", name)
		}
	}
}
