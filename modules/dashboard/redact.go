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
			*document, _ = json.Marshal(string(*document))
		}
		if text := string(*document); secrets.Mask(text) != text {
			*document = jsonString.ReplaceAllFunc(*document, func(quoted []byte) []byte { // One at a time, so that it stays JSON.
				var value string
				_ = json.Unmarshal(quoted, &value)
				if masked := secrets.Mask(value); masked != value {
					quoted, _ = json.Marshal(masked)
				}
				return quoted
			})
		}
	}
	job.UniqueKey, job.LimitKey = secrets.Mask(job.UniqueKey), secrets.Mask(job.LimitKey)
}
