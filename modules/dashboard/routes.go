package dashboard

import (
	"context"
	"net/http"
	"net/url"
)

// A view reads what a page shows. Its JSON is the API's answer, so the two cannot differ.
type view func(ctx context.Context, query url.Values) (any, error)

func (h *Handler) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range []struct {
		name, title, page, api string
		read                   view
	}{
		{"overview", "Overview", "/{$}", "/api/overview", h.overview},
		{"jobs", "Jobs", "/jobs", "/api/jobs", h.jobs},
		{"job", "Job", "/job", "/api/jobs/{id}", h.job},
		{"failures", "Failures", "/failures", "/api/failures", h.failures},
		{"queues", "Queues", "/queues", "/api/queues", h.queues},
		{"recurring", "Recurring jobs", "/recurring", "/api/recurring", h.recurring},
		{"nodes", "Nodes", "/nodes", "/api/nodes", h.nodes},
		{"settings", "Settings", "/settings", "/api/settings", h.settings},
	} {
		mux.Handle("GET "+route.page, h.page(route.name, route.title, route.read))
		mux.Handle("GET "+route.api, h.api(route.read))
	}
	mux.Handle("GET /api/count", h.api(h.count))
	mux.HandleFunc("POST /api/preview/{action}", h.servePreview)
	mux.Handle("POST /api/jobs/{id}/{action}", h.action(h.actOnJob))
	mux.Handle("POST /api/jobs/{id}/signal", h.action(h.signalFlow))
	mux.Handle("POST /api/jobs/{id}/wake", h.action(h.wakeFlow))
	mux.Handle("POST /api/jobs/{id}/retry-from", h.action(h.retryFlowFrom))
	mux.Handle("POST /api/bulk/{action}", h.action(h.actOnJobs))
	mux.Handle("POST /api/queues/{action}", h.action(h.actOnQueue))
	mux.Handle("POST /api/recurring/{action}", h.action(h.actOnRecurring))
	mux.Handle("POST /api/limits", h.action(h.setLimit))
	mux.Handle("POST /api/retention", h.action(h.setRetention))
	mux.HandleFunc("GET /assets/{file}", h.site.serveAsset)
	mux.HandleFunc("/", h.notFound)
	return mux
}

func (h *Handler) notFound(w http.ResponseWriter, r *http.Request) {
	other := *r
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		other.Method = method
		if _, pattern := h.routes.Handler(&other); method != r.Method && pattern != "/" && pattern != "" {
			w.Header().Set("Allow", method)
			h.fail(w, r, &problem{http.StatusMethodNotAllowed, "This address takes " + method + "."})
			return
		}
	}
	h.fail(w, r, &problem{http.StatusNotFound, "There is no such page. If the dashboard is mounted under a path, wrap it in http.StripPrefix."})
}

func (read view) serve(ctx context.Context, r *http.Request) (any, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, invalid("The query is malformed: %v.", err)
	}
	if id := r.PathValue("id"); id != "" {
		query.Set("id", id)
	}
	return read(ctx, query)
}

func (h *Handler) api(read view) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTime)
		defer cancel()
		data, err := read.serve(ctx, r)
		if err != nil {
			h.fail(w, r, err)
			return
		}
		writeJSON(w, http.StatusOK, data)
	}
}

func (h *Handler) page(name, title string, read view) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTime)
		defer cancel()
		frame := h.newFrame(r, name, title)
		var err error
		if frame.Data, err = read.serve(ctx, r); err == nil {
			err = h.addTotals(ctx, frame)
		}
		if list, ok := frame.Data.(*jobsView); ok {
			frame.Query = list.query
		}
		if err == nil {
			err = h.site.render(w, http.StatusOK, frame)
		}
		if err != nil {
			h.fail(w, r, err)
		}
	}
}
