package dashboard

import (
	"encoding/json"
	"regexp"

	"github.com/jobmill/jobmill/modules/queue"
)

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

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
		if text := string(*document); secrets.Mask(text) != text {
			*document = jsonString.ReplaceAllFunc(*document, func(quoted []byte) []byte { // One at a time, so that it stays JSON.
				var value string
				_ = json.Unmarshal(quoted, &value)
				if masked := secrets.Mask(value); masked != value {
					return []byte(quote(masked))
				}
				return quoted
			})
		}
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
