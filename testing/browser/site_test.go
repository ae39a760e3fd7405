//go:build integration

package browser

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/dashboard/demo"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// markup is in every text of the tests' jobs. If any of it is parsed, it leaves an element or a console message.
const markup = `"'><img data-planted src=x onerror=alert(1)></textarea><script>alert(2)</script>{{.}}&amp;`

// site is a dashboard that is mounted under one path, behind a proxy that serves it under another.
type site struct {
	t        *trial
	database string
	store    store
	queue    *queue.Queue
	clock    demo.Clock
	url      string
	logFile  string
	readOnly atomic.Bool
	down     atomic.Bool
	gate     atomic.Pointer[gate]
}

// gate keeps one call of the API from the dashboard until the test opens it.
type gate struct{ reached, opened, answered chan struct{} }

// holdNextCall stands for a slow or hung server. It presses a button, and returns once that call is held.
func (s *site) holdNextCall(press func()) *gate {
	g := &gate{reached: make(chan struct{}), opened: make(chan struct{}), answered: make(chan struct{})}
	s.gate.Store(g)
	press()
	select {
	case <-g.reached:
	case <-time.After(patience):
		require.FailNow(s.t, "the page did not call the API")
	}
	return g
}

// open lets the call through, and waits until it has been answered.
func (g *gate) open() {
	close(g.opened)
	<-g.answered
}

// throughGate passes a request to next, after the gate if one is waiting for it.
func (s *site) throughGate(next http.Handler, w http.ResponseWriter, r *http.Request) {
	var g *gate
	if strings.Contains(r.URL.Path, "/api/") {
		g = s.gate.Swap(nil)
	}
	if g != nil {
		defer close(g.answered)
		close(g.reached)
		select {
		case <-g.opened:
		case <-s.t.Context().Done():
		}
	}
	next.ServeHTTP(w, r)
}

// siteConfig tunes a site. The zero value gives one on an empty database of its own.
type siteConfig struct {
	mark     string // It is added to the site's title and its user's name.
	database string
	replica  queue.Reader
	redact   func(*queue.Job)
}

func newSite(t *trial, mark string) *site { return newSiteWith(t, siteConfig{mark: mark}) }

func newSiteWith(t *trial, cfg siteConfig) *site {
	s := &site{t: t, database: cfg.database, logFile: filepath.Join(t.TempDir(), "log")}
	if s.database == "" {
		s.database = t.newDatabase()
	}
	s.store = t.openStore(s.database, s.clock.Now)
	var err error
	quiet := work.Telemetry{Logger: slog.New(slog.DiscardHandler)}
	s.queue, err = queue.New(s.store, queue.Config{Reader: cfg.replica, Telemetry: quiet})
	require.NoError(t, err)
	log, err := os.Create(s.logFile)
	require.NoError(t, err)
	t.Cleanup(func() { log.Close() })

	handler, err := dashboard.New(s.queue, func(*http.Request) (string, dashboard.Role) {
		if s.readOnly.Load() {
			return "guest" + cfg.mark, dashboard.Read
		}
		return "on-call" + cfg.mark, dashboard.Operate
	}, dashboard.Config{
		Title: "Shop" + cfg.mark, Redact: cfg.redact, Telemetry: work.Telemetry{Logger: slog.New(slog.NewTextHandler(log, nil))},
	})
	require.NoError(t, err)
	inner := httptest.NewServer(http.StripPrefix("/admin/jobs", handler))
	t.Cleanup(inner.Close)
	target, err := url.Parse(inner.URL + "/admin/jobs")
	require.NoError(t, err)
	proxy := http.StripPrefix("/ops", &httputil.ReverseProxy{
		Rewrite:  func(r *httputil.ProxyRequest) { r.SetURL(target) },
		ErrorLog: slog.NewLogLogger(slog.DiscardHandler, slog.LevelWarn),
	})
	outer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.down.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		s.throughGate(proxy, w, r)
	}))
	t.Cleanup(outer.Close)
	s.url = outer.URL + "/ops/"
	return s
}

// newShop returns a site with the demo's jobs and its live workers, and a browser on it.
func newShop(t *trial, mark string) (*site, *tab) {
	s := newSite(t, mark)
	b := newTab(t, s.url)
	cfg := demo.Config{Mark: mark}
	if screenshots() != "" && mark == "" { // An hour of history takes a while, and only pictures need it.
		cfg.Clock = &s.clock
	}
	require.NoError(t, demo.Seed(t.Context(), s.queue, cfg))
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, demo.Run(ctx, s.queue, cfg)) })
	t.Cleanup(func() { stop(); running.Wait() })
	b.eventually("the workers", func() bool { return s.count(queue.Running, "catalog.import") > 0 })
	return s, b
}

func (s *site) count(state queue.State, kind string) int {
	count, _, err := s.queue.Count(s.t.Context(), queue.Filter{States: []queue.State{state}, Kind: kind})
	require.NoError(s.t, err)
	return count
}

// page returns the path of the oldest such job.
func (s *site) page(kind string, states ...queue.State) string {
	found, err := s.queue.List(s.t.Context(), queue.Filter{States: states, Kind: kind}, queue.Page{Size: 1, OldestFirst: true})
	require.NoError(s.t, err)
	require.NotEmpty(s.t, found.Jobs, "%v %s", states, kind)
	return "job?id=" + found.Jobs[0].ID.String()
}

func (s *site) settings() *queue.Settings {
	settings, err := s.queue.Settings(s.t.Context())
	require.NoError(s.t, err)
	return settings
}

func (s *site) logged(actions ...string) {
	log, err := os.ReadFile(s.logFile)
	require.NoError(s.t, err)
	for _, action := range actions {
		assert.Regexp(s.t, `INFO msg="dashboard action" user="?on-call.* action=`+action, string(log))
	}
}

type stop struct{ name, path, selector, text string }

// tour is each page, with a text that it must show.
func (s *site) tour(mark string) []stop {
	return []stop{
		{"overview", "", "#attention", "No live worker serves the queue reports"},
		{"overview-week", "?span=7d", "#failures", "503 Service Unavailable" + mark},
		{"jobs", "jobs", ".jobs", "Ready"},
		{"jobs-failed", "jobs?state=failed", ".about", "has no tax rate" + mark},
		{"jobs-running", "jobs?state=running", ".about", "of 300" + mark},
		{"jobs-search", "jobs?q=globex&since=1h&until=0s", ".about", "globex"},
		{"jobs-none", "jobs?" + url.Values{"q": {"nothing" + mark}, "queue": {"x" + mark}}.Encode(), ".empty", "No jobs match"},
		{"job-running", s.page("catalog.import", queue.Running), "#log", "imported a page" + mark},
		{"job-panic", s.page("invoice.render", queue.Failed), ".trace", "demo/handlers.go"},
		{"job-attempts", s.page("webhook.deliver", queue.Failed), "#attempts", "503 Service Unavailable" + mark},
		{"job-result", s.page("invoice.render", queue.Succeeded), "#result", "reference"},
		{"job-workflow", s.page("order.ship", queue.Cancelled), "#workflow", "order.charge"},
		{"job-batch", s.page("album.publish"), "#batch", "Batch of 60 jobs"},
		{"job-held", s.page("sales.export", queue.Ready), "#hold", "No running worker serves its queue"},
		{"job-window", s.page("orders.archive"), "#hold", "Its kind is outside its window"},
		{"job-flow", s.page("order.return"), "#waits", "parcel arrived"},
		{"job-blocking", s.page("ledger.post", queue.Failed), "#holds-up", "retried or skipped"},
		{"kinds", "kinds", "[id='kind-orders.archive']", "Window"},
		{"keys", "keys", "tbody", "account:globex" + mark},
		{"failures", "failures", ".group", "the card was declined" + mark},
		{"failures-retrying", "failures", "#retrying", "connection refused" + mark},
		{"overview-retrying", "", "#attention", "connection refused" + mark},
		{"queues", "queues", "#queue-mail", "600 per 1m"},
		{"recurring", "recurring", "#recurring-weekly-digest", "0 7 * * MON"},
		{"nodes", "nodes", "tbody", "media-1" + mark},
		{"settings", "settings", "#limits", "acme" + mark},
	}
}
