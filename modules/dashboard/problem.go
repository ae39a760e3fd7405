package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work"
)

// problem is an error that is fit to show, with its status.
type problem struct {
	status int
	text   string
}

func invalid(format string, args ...any) *problem {
	return &problem{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func (p *problem) Error() string { return p.text }

// write answers without a page, whose assets someone who was refused could not load.
func (p *problem) write(w http.ResponseWriter, r *http.Request) {
	if acceptsHTML(r) {
		http.Error(w, p.text, p.status)
		return
	}
	writeJSON(w, p.status, map[string]string{"error": p.text})
}

func writeJSON(w http.ResponseWriter, status int, value any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(value) // It fails only when the client has gone.
}

// explain masks err and finds its status, which is otherwise if the error is of no known sort.
func (h *Handler) explain(err error, otherwise int) *problem {
	p := &problem{otherwise, h.cfg.Telemetry.ErrorText(err)}
	var known *problem
	var duplicate *queue.DuplicateError
	switch {
	case errors.As(err, &known):
		p.status = known.status
	case errors.Is(err, queue.ErrNotFound):
		p.status = http.StatusNotFound
	case errors.Is(err, queue.ErrInvalidName), errors.Is(err, queue.ErrTooLarge), errors.Is(err, operate.ErrUnknownName):
		p.status = http.StatusBadRequest
	case errors.Is(err, queue.ErrWrongState), errors.As(err, &duplicate),
		errors.Is(err, journal.ErrTooLate), errors.Is(err, journal.ErrTooManySignals):
		p.status = http.StatusConflict
	case errors.Is(err, queue.ErrBusy), errors.Is(err, queue.ErrNoReply), errors.Is(err, context.DeadlineExceeded):
		p.status, p.text = http.StatusServiceUnavailable, "The database did not answer in time: "+p.text
	case errors.Is(err, queue.ErrUnusable):
		// Which call met it first is of no interest.
		p.status, p.text = http.StatusServiceUnavailable, p.text[max(strings.Index(p.text, queue.ErrUnusable.Error()), 0):]
	}
	p.text = inPlainWords(p.text)
	return p
}

// isRefusal tells an action that does not fit its job from a fault.
func (h *Handler) isRefusal(err error) bool {
	return h.explain(err, http.StatusInternalServerError).status < http.StatusInternalServerError
}

// crashed logs a panic or a runtime.Goexit, and returns what to answer.
// The answer leaves out the panic's value, which may be just what a hook was meant to hide.
func crashed(telemetry work.Telemetry, r *http.Request, err error) *problem {
	telemetry.Log().ErrorContext(r.Context(), "a dashboard request panicked",
		"path", telemetry.Secrets.Mask(r.URL.Path), telemetry.ErrorAttr(err), "stack", work.Stack(err))
	return &problem{http.StatusInternalServerError,
		"Code that this request ran, such as the authorizer or the Redact hook, panicked. The server's log has the cause."}
}

// fail answers with an error, as JSON or as a page.
func (h *Handler) fail(w http.ResponseWriter, r *http.Request, err error) {
	if _, panicked := errors.AsType[*work.PanicError](err); panicked {
		crashed(h.cfg.Telemetry, r, err).write(w, r)
		return
	}
	p := h.explain(err, http.StatusInternalServerError)
	if p.status >= http.StatusInternalServerError && r.Context().Err() == nil {
		h.log.ErrorContext(r.Context(), "a dashboard request failed", "path", r.URL.Path, h.cfg.Telemetry.ErrorAttr(err))
	}
	frame := h.newFrame(r, "error", http.StatusText(p.status))
	frame.Data = map[string]any{"Text": p.text, "Passes": p.status >= http.StatusTooManyRequests}
	if strings.HasPrefix(r.URL.Path, "/api/") || h.site.render(w, p.status, frame) != nil {
		writeJSON(w, p.status, map[string]string{"error": p.text})
	}
}
