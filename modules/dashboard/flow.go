package dashboard

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work/redact"
)

const (
	maxShownSteps  = 500 // A longer timeline shows its latest.
	maxShownResult = 2 << 10
)

// timeline is what a job's page shows of a flow.
type timeline struct {
	*journal.Timeline
	Shown    []shownStep
	WaitsFor []string
	Sleeps   bool   // It can be woken.
	Awaited  string // A signal that it waits for.
}

type shownStep struct {
	journal.Step
	Text  string      // The start of its result.
	Class queue.State // The state of a job that has its colour.
}

func timelineOf(job *queue.Job) *timeline {
	if job.Flow == nil {
		return nil
	}
	t := &timeline{Timeline: job.Flow}
	if !job.State.Finished() {
		t.WaitsFor = job.Flow.WaitsFor()
	}
	colours := map[journal.State]queue.State{
		journal.Registered: queue.Waiting, journal.Waiting: queue.Scheduled, journal.Retrying: queue.Scheduled,
		journal.Succeeded: queue.Succeeded, journal.Failed: queue.Failed,
	}
	for _, step := range t.Steps[max(len(t.Steps)-maxShownSteps, 0):] {
		text := redact.Cut(string(step.Result), maxShownResult)
		t.Shown = append(t.Shown, shownStep{Step: step, Text: text, Class: colours[step.State]})
		switch {
		case step.State.Final():
		case step.Kind == journal.Wait:
			t.Awaited = step.Signal
		case !step.Due.IsZero():
			t.Sleeps = job.State == queue.Scheduled
		}
	}
	return t
}

// redactSteps shows each step to the hook as a job of its own, so that a hook which knows nothing of flows covers them.
// The step's result is first that job's result, and then its payload.
func (h *Handler) redactSteps(job *queue.Job) {
	through := func(result json.RawMessage, text string) (json.RawMessage, string) {
		standIn := func(payload json.RawMessage) *queue.Job {
			return &queue.Job{ID: job.ID, Kind: job.Kind, Queue: job.Queue, State: job.State, Payload: payload}
		}
		asResult := standIn(slices.Clone(job.Payload))
		asResult.Result = result
		if text != "" {
			asResult.Errors = []queue.AttemptError{{Text: text}}
		}
		h.redact(asResult)
		if len(result) == 0 || len(asResult.Result) == 0 {
			return nil, asResult.LastError()
		}
		asPayload := standIn(asResult.Result)
		h.redact(asPayload)
		return asPayload.Payload, asResult.LastError()
	}
	flow, mask := job.Flow, h.cfg.Telemetry.Secrets.Mask
	for i := range flow.Steps {
		step := &flow.Steps[i]
		step.Name, step.Signal, step.Undoes = mask(step.Name), mask(step.Signal), mask(step.Undoes)
		if step.Result != nil || step.Error != "" {
			result, text := through(step.Result, step.Error)
			step.Result = result
			if step.Error != "" {
				step.Error = text
			}
		}
	}
	for i, signal := range flow.Signals {
		flow.Signals[i].Name, flow.Signals[i].ID = mask(signal.Name), mask(signal.ID)
	}
	if flow.Cause != "" {
		_, flow.Cause = through(nil, flow.Cause)
	}
}

func (h *Handler) signalFlow(ctx context.Context, r *http.Request, o *outcome) error {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return err
	}
	body, err := readBody[struct {
		Name  string          `json:"name"`
		Value json.RawMessage `json:"value"`
		Once  string          `json:"once"`
	}](r)
	if err != nil {
		return err
	}
	signal := journal.Signal{Job: id, Name: body.Name, Value: body.Value, ID: body.Once}
	return o.one("signal", "job "+id.String()+": "+body.Name, h.queue.Signal(ctx, signal))
}

func (h *Handler) wakeFlow(ctx context.Context, r *http.Request, o *outcome) error {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return err
	}
	return o.one("wake", "job "+id.String(), h.queue.Wake(ctx, id))
}

func (h *Handler) retryFlowFrom(ctx context.Context, r *http.Request, o *outcome) error {
	id, err := parseID(r.PathValue("id"))
	if err != nil {
		return err
	}
	body, err := readBody[named](r)
	if err != nil {
		return err
	}
	return o.one("retry-from", "job "+id.String()+": "+body.Name, h.queue.RetryFrom(ctx, id, body.Name))
}
