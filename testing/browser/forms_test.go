//go:build integration

package browser

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

func formsRefuseInPlainWords(t *trial) {
	s, b := newQuietSite(t)
	s.add(charge.Job(""))
	b.allowConsole("400")
	b.open("settings")
	b.click("#keep-succeeded button", "Change")
	b.fill("#retention [name=amount]", "1"+kb.Backspace)
	b.choose("#retention [name=unit]", "forever")
	b.confirm("How long to keep succeeded jobs", "Saved")
	assert.Equal(t, queue.Forever, s.settings().Retention[queue.Succeeded])

	b.look(375, "light")
	b.click("#add-limit", "")
	b.choose("[name=scope]", "group")
	b.isSound()
	b.choose("[name=scope]", "queue")
	b.fill("#limit [name=name]", "default")
	b.fill("[name=rate]", "5")
	b.fill("#limit [name=amount]", "400")
	b.choose("#limit [name=unit]", "864e11")
	b.click("#limit .primary", "")
	b.sees("#limit .problem", "within 1 millisecond to 31 days")
	b.isSound()
	b.shootWideAndNarrow("dialog-limit")

	b.open("jobs?state=dead")
	b.sees("#problem", "use waiting, scheduled, ready, running, succeeded, failed, cancelled or expired")
}

func anAuthorizerSendsABrowserToItsOwnSignInPage(t *trial) {
	s := newSite(t, "")
	var signedIn atomic.Bool
	handler, err := dashboard.New(s.queue, func(r *http.Request) (string, dashboard.Role) {
		if !signedIn.Load() {
			return dashboard.SignInAt(r, "/login?next="+url.QueryEscape(r.RequestURI))
		}
		return "ada", dashboard.Operate
	}, dashboard.Config{})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/jobs/", http.StripPrefix("/jobs", handler))
	mux.HandleFunc("/favicon.ico", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /login", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`<!doctype html><form id="main" method="post"><button>Sign in</button></form>`))
	})
	mux.HandleFunc("POST /login", func(w http.ResponseWriter, r *http.Request) {
		signedIn.Store(true)
		http.Redirect(w, r, r.URL.Query().Get("next"), http.StatusSeeOther)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)

	b := newTab(t, server.URL+"/jobs/")
	b.allowConsole("401")
	b.open("queues")
	b.follow("button", "Sign in")
	b.sees("h1", "Queues")

	signedIn.Store(false)
	b.sees("#stale", "Reload the page to sign in again")
	b.open("queues")
	b.sees("button", "Sign in")
}

// addressLog hands over the address that the hosted dashboard logs as it starts.
type addressLog chan string

func (l addressLog) note(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == "url" {
		l <- attr.Value.String()
	}
	return attr
}

func redirectsStayBelowAProxysPath(t *trial) {
	const token = "a-token-for-the-browser"
	s := newSite(t, "")
	addresses := make(addressLog, 1)
	logger := slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{ReplaceAttr: addresses.note}))
	c := dig.New()
	require.NoError(t, c.Provide(func() (*queue.Queue, argparse.Getenv, work.Telemetry) {
		return s.queue, func(name string) string { return map[string]string{dashboard.TokenVariable: token}[name] },
			work.Telemetry{Logger: logger}
	}))
	require.NoError(t, c.Provide(func() (*argparse.Args, error) { return argparse.Parse([]string{"-Listen", "127.0.0.1:0"}) }))
	require.NoError(t, dashboard.Provide(c))
	type services struct {
		dig.In
		Sources []func(context.Context) error `group:"sources"`
	}
	ended := make(chan error, 1)
	require.NoError(t, c.Invoke(func(in services) { go func() { ended <- in.Sources[0](t.Context()) }() }))
	t.Cleanup(func() { assert.NoError(t, <-ended) })

	target, err := url.Parse(<-addresses)
	require.NoError(t, err)
	target.Path = ""
	proxy := httptest.NewServer(http.StripPrefix("/ops", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(target)
		r.Out.Header.Set("Authorization", "Bearer "+token)
	}}))
	t.Cleanup(proxy.Close)
	b := newTab(t, proxy.URL+"/ops/")
	for _, entrance := range []string{"", "dashboard"} {
		b.open(entrance)
		assert.Equal(t, "/ops/dashboard/", eval[string](b, `location.pathname`))
	}
}
