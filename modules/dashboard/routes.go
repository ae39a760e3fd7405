package dashboard

import (
	"context"
	"net/http"
	"net/url"
)

// A view reads what a page shows. Its JSON is the API's answer, so the two cannot differ.
type view func(ctx context.Context, query url.Values) (any, error)

// route is a view, with the page and the call of the API that serve it.
type route struct {
	name, title string // The name is that of the page's template.
	page, api   string
	read        view
	defaults    func(url.Values) // If it is set, it adds to the query what a page assumes and the API does not.
}

func (h *Handler) newRoutes() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range []route{
		{name: "overview", title: "Overview", page: "/{$}", api: "/api/overview", read: h.overview},
		{name: "jobs", title: "Jobs", page: "/jobs", api: "/api/jobs", read: h.jobs, defaults: endingNow},
		{name: "job", title: "Job", page: "/job", api: "/api/jobs/{id}", read: h.job},
		{name: "failures", title: "Failures", page: "/failures", api: "/api/failures", read: h.failures, defaults: inPagesOfGroups},
		{name: "queues", title: "Queues", page: "/queues", api: "/api/queues", read: h.queues},
		{name: "kinds", title: "Kinds", page: "/kinds", api: "/api/kinds", read: h.kinds},
		{name: "keys", title: "Keys", page: "/keys", api: "/api/keys", read: h.keys},
		{name: "recurring", title: "Recurring jobs", page: "/recurring", api: "/api/recurring", read: h.recurring},
		{name: "nodes", title: "Nodes", page: "/nodes", api: "/api/nodes", read: h.nodes},
		{name: "settings", title: "Settings", page: "/settings", api: "/api/settings", read: h.settings},
	} {
		mux.Handle("GET "+route.page, h.page(route))
		mux.Handle("GET "+route.api, h.api(route.read))
	}
	mux.Handle("GET /api/count", h.api(h.count))
	mux.HandleFunc("POST /api/preview/{action}", h.servePreview)
	mux.Handle("POST /api/jobs/{id}/{action}", h.action(h.actOnJob))
	mux.Handle("POST /api/jobs/{id}/signal", h.action(h.signalFlow))
	mux.Handle("POST /api/jobs/{id}/wake", h.action(h.wakeFlow))
	mux.Handle("POST /api/jobs/{id}/retry-from", h.action(h.retryFlowFrom))
	mux.Handle("POST /api/jobs/{id}/payload", h.action(h.editPayload))
	mux.Handle("POST /api/jobs/{id}/skip", h.action(h.skipJob))
	mux.Handle("POST /api/scopes/{action}", h.action(h.actOnScope))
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
	const text = "There is no such page. If the dashboard is mounted under a path, wrap it in http.StripPrefix."
	h.fail(w, r, &problem{http.StatusNotFound, text})
}

func (read view) serve(ctx context.Context, r *http.Request, defaults func(url.Values)) (any, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, invalid("The query is malformed: %v.", err)
	}
	if id := r.PathValue("id"); id != "" {
		query.Set("id", id)
	}
	if defaults != nil {
		defaults(query)
	}
	return read(ctx, query)
}

func (h *Handler) api(read view) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTime)
		defer cancel()
		data, err := read.serve(ctx, r, nil)
		if err != nil {
			h.fail(w, r, err)
			return
		}
		writeJSON(w, http.StatusOK, data)
	}
}

func (h *Handler) page(route route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTime)
		defer cancel()
		frame := h.newFrame(r, route.name, route.title)
		data, err := route.read.serve(ctx, r, route.defaults)
		if err == nil {
			frame.Data = data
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
