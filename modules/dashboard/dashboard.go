// Package dashboard serves web pages and a JSON API for one queue.
package dashboard

import (
	"errors"
	"net/http"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// Config tunes a [Handler]. The zero value is ready to use.
type Config struct {
	Title     string           // Tells this dashboard from others, such as "Shop, production".
	Redact    func(*queue.Job) // Edits each job before it is shown or searched.
	Telemetry work.Telemetry   // Its logger gets each action, with who did it.
}

// Handler is the dashboard. Mount it at the root, or under any path with [http.StripPrefix].
type Handler struct {
	queue     *queue.Queue
	authorize Authorizer
	cfg       Config
}

// New returns the dashboard of q. There is none without an authorizer.
func New(q *queue.Queue, authorize Authorizer, cfg Config) (*Handler, error) {
	if q == nil || authorize == nil {
		return nil, errors.New("dashboard: New needs a queue and an authorizer; pass your own, dashboard.Token or dashboard.Loopback")
	}
	return &Handler{q, authorize, cfg}, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.authorize.Guard(http.NotFoundHandler()).ServeHTTP(w, r)
}
