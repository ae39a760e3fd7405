package dashboard

import (
	"encoding/json"

	"github.com/jobmill/jobmill/modules/queue"
)

// redact is the one way from a stored job to a page, the API or a search.
func (h *Handler) redact(job *queue.Job) {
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
