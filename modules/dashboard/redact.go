package dashboard

import (
	"context"
	"encoding/json"

	"github.com/jobmill/jobmill/modules/queue"
)

// redact is the one way from a stored job to a page, the API or a search.
func (h *Handler) redact(job *queue.Job) {
	if job.Flow != nil {
		h.redactSteps(job)
	}
	if h.cfg.Redact != nil {
		h.cfg.Redact(job)
	}
	secrets := h.cfg.Telemetry.Secrets
	for _, document := range []*json.RawMessage{&job.Payload, &job.Result, &job.Checkpoint} {
		if len(*document) == 0 {
			continue
		}
		if h.cfg.Redact != nil && !json.Valid(*document) { // Such as a bare [hidden].
			*document = []byte(quote(string(*document)))
		}
		*document = secrets.MaskJSON(*document)
	}
	job.UniqueKey, job.LimitKey = secrets.Mask(job.UniqueKey), secrets.Mask(job.LimitKey)
	if secrets == nil {
		return // Workers masked the rest as they stored it, though only with the secrets that they knew.
	}
	for i, e := range job.Errors {
		job.Errors[i].Text, job.Errors[i].Stack = secrets.Mask(e.Text), secrets.Mask(e.Stack)
	}
	for i, line := range job.Logs {
		job.Logs[i].Text = secrets.Mask(line.Text)
	}
	if job.Progress != nil {
		job.Progress.Message = secrets.Mask(job.Progress.Message)
	}
}

// abridge leaves what a list shows of a job.
func abridge(job *queue.Job) {
	job.Payload, job.Errors = nil, job.Errors[max(len(job.Errors)-1, 0):]
}

// redactListed is redact for a job that came without its payload, by which the hook may decide.
func (h *Handler) redactListed(ctx context.Context, job *queue.Job) error {
	if h.cfg.Redact != nil {
		whole, err := h.queue.List(ctx, queue.Filter{ID: job.ID}, queue.Page{Size: 1, Details: true})
		if err != nil || len(whole.Jobs) == 0 { // It has just been deleted.
			*job = queue.Job{ID: job.ID, Kind: job.Kind, Queue: job.Queue, State: job.State, At: job.At}
			return err
		}
		job.Payload = whole.Jobs[0].Payload
	}
	h.redact(job)
	abridge(job)
	return nil
}
