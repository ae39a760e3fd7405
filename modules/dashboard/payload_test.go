package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

// failWith stores a failed job with the given payload.
func (f *fixture) failWith(payload string) queue.Spec {
	const raw = queue.Kind[json.RawMessage]("raw")
	job := raw.Job(json.RawMessage(payload), queue.MaxAttempts(1))
	_, err := f.queue.Enqueue(f.Context(), job)
	require.NoError(f, err)
	worker, err := queue.NewWorker(f.queue, queue.WorkerConfig{})
	require.NoError(f, err)
	raw.Handle(worker, func(context.Context, json.RawMessage) error { return assert.AnError })
	_, err = worker.RunUntilIdle(f.Context())
	require.NoError(f, err)
	return job
}

// hideCards removes the field "pin" of every payload, and masks the field "card" of one that is marked as private.
func hideCards(job *queue.Job) {
	fields := fieldsOf(job.Payload)
	if fields == nil {
		return
	}
	delete(fields, "pin")
	if string(fields["private"]) == "true" {
		fields["card"] = []byte(`"hidden"`)
	}
	job.Payload, _ = json.Marshal(fields)
}

func TestAnEditKeepsWhatWasHidden(t *testing.T) {
	const db, masked = `"Server=db;Password=hunter2"`, `"Server=db;Password=***"`
	const other, otherMasked = `"Server=b;Password=other"`, `"Server=b;Password=***"`
	for name, edit := range map[string]struct{ stored, edited, want, refusal string }{
		"nothing hidden":   {stored: `{"n":[1,2]}`, edited: `{"m":[3]}`, want: `{"m":[3]}`},
		"beside a secret":  {stored: `{"db":` + db + `,"n":1}`, edited: `{"db":` + masked + `,"n":2}`, want: `{"db":` + db + `,"n":2}`},
		"within a list":    {stored: `[` + db + `,1]`, edited: `[` + masked + `,2]`, want: `[` + db + `,2]`},
		"a new secret":     {stored: `{"db":` + db + `}`, edited: `{"db":` + other + `}`, want: `{"db":` + other + `}`},
		"a secret dropped": {stored: `{"db":` + db + `,"n":1}`, edited: `{"n":1}`, want: `{"n":1}`},
		"a field left out": {stored: `{"pin":1234,"n":1}`, edited: `{"n":2}`, want: `{"pin":1234,"n":2}`},
		"masked by a hook": {
			stored: `{"private":true,"card":"4111","n":1}`, edited: `{"private":true,"card":"hidden","n":2}`,
			want: `{"private":true,"card":"4111","n":2}`,
		},

		"around a mask":  {stored: `{"db":` + db + `}`, edited: `{"db":` + otherMasked + `}`, refusal: "has the mask"},
		"a mask moved":   {stored: `{"db":` + db + `}`, edited: `{"note":` + masked + `}`, refusal: "has the mask"},
		"a list swapped": {stored: `[` + db + `,` + other + `]`, edited: `[` + otherMasked + `,` + masked + `]`, refusal: "its order"},
		"a list cut":     {stored: `[` + db + `,` + other + `]`, edited: `[` + otherMasked + `]`, refusal: "its length"},
		"a hook undone": {
			stored: `{"private":true,"card":"4111"}`, edited: `{"private":false,"card":"hidden"}`, refusal: "would be shown",
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Config{Redact: hideCards})
			job := f.failWith(edit.stored)
			w := f.post(fmt.Sprintf("/api/jobs/%v/payload", job.ID()), `{"payload":`+edit.edited+`}`)
			after, err := f.queue.Job(t.Context(), job.ID())
			require.NoError(t, err)
			assert.NotRegexp(t, "hunter2|4111\"", w.Body.String()+f.log.String())
			if edit.refusal != "" {
				assert.Equal(t, 400, w.Code)
				assert.Contains(t, w.Body.String(), edit.refusal)
				assert.Equal(t, []any{queue.Failed, edit.stored}, []any{after.State, string(after.Payload)})
				return
			}
			assert.Equal(t, queue.Ready, after.State, w.Body.String())
			assert.JSONEq(t, edit.want, string(after.Payload))
		})
	}
}

func TestAnEditLeavesAJobThatHasMovedOn(t *testing.T) {
	f := newFixture(t, Config{})
	job := f.failWith(`1`)
	path := fmt.Sprintf("/api/jobs/%v/payload", job.ID())
	assert.Equal(t, 409, f.post(path, `{"payload":2,"at":"2001-01-01T00:00:00Z"}`).Code)
	assert.Equal(t, 403, f.post(path, `{"payload":2}`, "Role", "read").Code)
	assert.Equal(t, 200, f.post(path, `{"payload":2}`).Code)
	assert.Equal(t, 409, f.post(path, `{"payload":3}`).Code)
}
