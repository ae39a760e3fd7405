// Package dashboard serves web pages and a JSON API on which to watch and operate one queue.
//
// [New] returns an [http.Handler] that mounts under any path, embeds its assets and needs an
// [Authorizer]. A [Server] serves it safely in a program that has no web server of its own.
package dashboard

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// Config tunes a [Handler]. The zero value is ready to use.
type Config struct {
	Title string // Tells this dashboard from others, such as "Shop, production".

	// Redact edits each job before it is shown, sent or searched: its payload, result, checkpoint,
	// errors, log and so on. It also gets the payloads of recurring jobs, and each step of a flow
	// as a job that has the step's result and error, and then as one that has that result as its payload.
	// Each key on the page of keys comes as a job that has only a kind and that limit key.
	// If it panics, the request fails and shows nothing of the job.
	Redact func(*queue.Job)

	// Backlog is how long a job may be ready before its queue needs attention. Zero means one minute.
	Backlog time.Duration

	// Telemetry's logger gets each action, with who did it. Its secrets are masked in what is shown.
	Telemetry work.Telemetry
}

// The bounds of a request.
const (
	MaxPage    = 200      // The most jobs on a page, and the most ids in one action.
	MaxRequest = 16 << 10 // The most bytes in a request's body, and in its query.

	maxSearches = 2                // Searches for text that run at once; each keeps a core busy.
	readTime    = 10 * time.Second // How long a request waits for the database.
	bulkTime    = 20 * time.Second // How long a bulk action runs before it asks to be repeated.
)

const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

// Handler is the dashboard. Mount it at the root, or under any path with [http.StripPrefix].
// All its links are relative, so a proxy may serve it under yet another path.
type Handler struct {
	queue     *queue.Queue
	authorize Authorizer
	cfg       Config
	log       *slog.Logger
	site      *site
	routes    *http.ServeMux
	searches  chan struct{}

	configuring sync.Mutex // Held from comparing a setting with what its sender saw until it is saved.
}

// New returns the dashboard of q. There is none without an authorizer.
func New(q *queue.Queue, authorize Authorizer, cfg Config) (*Handler, error) {
	if q == nil || authorize == nil {
		return nil, errors.New("dashboard: New needs a queue and an authorizer; pass your own, dashboard.Token or dashboard.Loopback")
	}
	if cfg.Backlog < 0 {
		return nil, fmt.Errorf("dashboard: Backlog is %v; set it above 0, or omit it for 1m", cfg.Backlog)
	}
	cfg.Backlog = cmp.Or(cfg.Backlog, time.Minute)
	site, err := loadSite()
	if err != nil {
		return nil, fmt.Errorf("dashboard: %w", err)
	}
	h := &Handler{
		queue: q, authorize: authorize, cfg: cfg, log: cfg.Telemetry.Log(), site: site,
		searches: make(chan struct{}, maxSearches),
	}
	h.routes = h.newRoutes()
	return h, nil
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The hooks run before anything is written, so there is still time to answer for one that panics.
	err := work.Isolate(func() error {
		h.serve(w, r)
		return nil
	})
	if err != nil {
		crashed(h.cfg.Telemetry, r, err).write(w, r)
	}
}

func (h *Handler) serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")

	who, refusal := h.authorize.admit(w, r, h.cfg.Telemetry)
	if refusal != nil {
		refusal.write(w, r)
		return
	}
	asked, _, _ := strings.Cut(r.RequestURI, "?")
	if r.URL.Path == "" && strings.HasPrefix(asked, "/") && !strings.HasSuffix(asked, "/") {
		header.Set("Location", "./"+path.Base(asked)+"/") // Relative links need the slash.
		w.WriteHeader(http.StatusTemporaryRedirect)
		return
	}
	r = r.WithContext(withVisitor(r.Context(), who))
	r.URL = &url.URL{Path: "/" + strings.TrimPrefix(r.URL.Path, "/"), RawQuery: r.URL.RawQuery}
	maxBody := int64(MaxRequest)
	if strings.HasSuffix(r.URL.Path, "/payload") {
		maxBody = maxEditRequest
	}
	r.Body = http.MaxBytesReader(w, r.Body, maxBody)
	switch {
	case len(r.URL.RawQuery) > MaxRequest:
		text := fmt.Sprintf("The query is too long. Keep it within %d bytes.", MaxRequest)
		h.fail(w, r, &problem{http.StatusRequestURITooLong, text})
	case r.URL.Path != path.Clean(r.URL.Path): // The mux would redirect to a path without the mount point.
		h.notFound(w, r)
	default:
		h.routes.ServeHTTP(w, r)
	}
}
