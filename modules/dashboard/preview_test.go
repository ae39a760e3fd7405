package dashboard

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

func (f *fixture) encode(value any) string {
	text, err := json.Marshal(value)
	require.NoError(f, err)
	return string(text)
}

func seenAs(state queue.State, spec queue.Spec) string {
	return fmt.Sprintf(`{"jobs":[{"id":%q,"state":%q}]}`, spec.ID(), state)
}

func (f *fixture) count(state queue.State) int {
	count, _, err := f.queue.Count(f.Context(), queue.Filter{States: []queue.State{state}})
	require.NoError(f, err)
	return count
}

// after returns a job of the given kind that waits for a parent.
func after(when queue.Condition, parent queue.Spec, kind queue.Kind[string]) queue.Spec {
	return kind.Job("", queue.WaitFor(when, parent.ID()))
}

func TestAPreviewNamesWhatMatchesAndHidesWhatIsRedacted(t *testing.T) {
	f := newFixture(t, Config{Redact: func(job *queue.Job) {
		if string(job.Payload) == `"private"` {
			job.Errors[0].Text = "hidden"
		}
	}})
	private := fail.Job("private")
	f.run(private, fail.Job("no"), succeed.Job("", queue.On("night")))
	for _, query := range []string{"state=failed,ready", "state=failed,ready&since=1h"} {
		p := decode[preview](t, f.post("/api/preview/delete?"+query, "{}"))
		assert.Equal(t, 3, p.Count)
		assert.Equal(t, map[string]int{"fail": 2, "succeed": 1}, p.Kinds)
		assert.Equal(t, map[string]int{"default": 2, "night": 1}, p.Queues)
		assert.Equal(t, map[string]int{"failed": 2, "ready": 1}, p.States)
		assert.Equal(t, map[string]int{"hidden": 1, "no": 1}, p.Errors)
	}
	assert.Equal(t, map[string]int{"hidden": 1}, decode[preview](t, f.post("/api/preview/retry", seenAs(queue.Failed, private))).Errors)
	assert.Equal(t, 2, f.count(queue.Failed))
	assert.Empty(t, f.log.String())
}

// Many targets are examined from their dependants' side, and few from their own. Both must foretell what happens.
func TestAPreviewForetellsWhichDependantsAreCancelled(t *testing.T) {
	for _, others := range []int{0, queue.MaxPage + 1} {
		f := newFixture(t, Config{})
		const target = queue.Kind[string]("target")
		root, bystander := target.Job(""), succeed.Job("", queue.After(time.Hour))
		child, inner := after(queue.OnSuccess, root, "child"), after(queue.OnSuccess, root, target)
		specs := []queue.Spec{
			root, bystander, child, inner, after(queue.OnSuccess, child, "grandchild"), after(queue.OnFailure, inner, "alert"),
			after(queue.OnEnd, root, "cleanup"), after(queue.OnSuccess, bystander, "unrelated"),
		}
		for kind, when := range map[queue.Kind[string]]queue.Condition{
			"all": queue.OnSuccess, "any": queue.OnFailure, "end": queue.OnEnd,
		} {
			batch := kind.Batch(when, "")
			specs = append(specs, batch, target.Job("", queue.InBatch(batch.ID())))
		}
		f.run(specs...)
		_, err := target.EnqueueMany(t.Context(), f.queue, make([]string, others))
		require.NoError(t, err)

		const query = "cancel?kind=target&state=waiting,ready"
		p := decode[preview](t, f.post("/api/preview/"+query, "{}"))
		assert.Equal(t, map[string]int{"child": 1, "grandchild": 1, "alert": 1, "all": 1, "any": 1}, p.Dependants.Cancelled, others)
		assert.False(t, p.Dependants.Partial)
		assert.Equal(t, 200, f.post("/api/bulk/"+query, f.encode(bulkRequest{AsOf: p.AsOf})).Code)
		assert.Equal(t, p.Count+len(p.Dependants.Cancelled), f.count(queue.Cancelled))
	}
}

func TestAPreviewNamesStrandedJobsAndSaysWhenThereMayBeMore(t *testing.T) {
	f := newFixture(t, Config{})
	failed, wide := fail.Job("no"), succeed.Job("", queue.After(time.Hour))
	child := after(queue.OnSuccess, failed, "child")
	specs := []queue.Spec{failed, wide, child, after(queue.OnSuccess, child, "grandchild")}
	for range queue.MaxChildLinks + 1 {
		specs = append(specs, after(queue.OnSuccess, wide, "fan"))
	}
	f.run(specs...)
	lost := decode[preview](t, f.post("/api/preview/delete", seenAs(queue.Failed, failed))).Dependants
	assert.Equal(t, &dependants{Cancelled: map[string]int{}, Stranded: map[string]int{"child": 1, "grandchild": 1}}, lost)
	assert.True(t, decode[preview](t, f.post("/api/preview/cancel", seenAs(queue.Scheduled, wide))).Dependants.Partial)
}

func TestALongPreviewComesInPartsThatAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, Config{Redact: func(*queue.Job) { time.Sleep(20 * time.Millisecond) }})
		_, err := fail.EnqueueMany(t.Context(), f.queue, slices.Repeat([]string{"tea", "rum"}, 100))
		require.NoError(t, err)
		const path = "/api/preview/delete?state=ready&text=tea"
		part := decode[preview](t, f.post(path, "{}"))
		require.NotNil(t, part.Next)
		count := part.Count
		for part.Next != nil {
			part = decode[preview](t, f.post(path, f.encode(previewRequest{AsOf: part.AsOf, After: part.Next})))
			count += part.Count
		}
		assert.Equal(t, 100, count)
		assert.NotNil(t, part.Dependants)
	})
}

func TestAJobIsChangedOnlyAsItWasSeen(t *testing.T) {
	f := newFixture(t, Config{})
	done, ready, keyed := succeed.Job(""), queue.Kind[string]("other").Job(""), fail.Job("no", queue.Unique("key"))
	blocked := after(queue.OnSuccess, keyed, succeed)
	f.run(done, ready, keyed, blocked)
	f.run(fail.Job("no", queue.Unique("key"), queue.After(time.Hour)))
	for _, refused := range []struct{ action, body, why string }{
		{"retry", seenAs(queue.Failed, done), "no longer failed, but succeeded"},
		{"delete", seenAs(queue.Scheduled, ready), "no longer scheduled, but ready"},
		{"delete", seenAs(queue.Failed, fail.Job("never stored")), "deleted or purged"},
		{"retry", seenAs(queue.Failed, keyed), "holds its unique key"},
		{"retry", seenAs(queue.Cancelled, blocked), "retry that first"},
		{"delete", `{"as_of":"2001-01-01T00:00:00Z",` + seenAs(queue.Failed, keyed)[1:], "changed since"},
	} {
		answer := decode[outcome](t, f.post("/api/bulk/"+refused.action, refused.body))
		assert.Zero(t, answer.Changed)
		assert.Contains(t, fmt.Sprint(answer.Refused), refused.why)
	}
	cancelled := decode[outcome](t, f.post("/api/bulk/cancel", seenAs(queue.Scheduled, ready)))
	assert.Equal(t, 1, cancelled.Changed, "a cancel follows its job")
	for _, body := range []string{`{"jobs":[]}`, `{"jobs":[{"state":"failed"}]}`, seenAs(queue.Ready, done)} {
		assert.Equal(t, 400, f.post("/api/bulk/retry", body).Code, body)
		assert.Equal(t, 400, f.post("/api/preview/retry", body).Code, body)
	}
}
