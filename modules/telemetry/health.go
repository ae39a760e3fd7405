package telemetry

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"time"
)

// Handler serves /healthz, which depends on nothing but the process; /readyz, which is
// [Status.Ready]; and /metrics, from the first exporter that has a Handler.
func (p *Pipeline) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if p.status.Ready() {
			fmt.Fprintln(w, "ok")
		} else {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
		}
	})
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, r *http.Request) {
		if at := slices.IndexFunc(p.cfg.Exporters, func(e Exporter) bool { return e.Handler != nil }); at >= 0 {
			p.cfg.Exporters[at].Handler.ServeHTTP(w, r)
		} else {
			http.Error(w, "this program has no metrics to serve; add prometheus.Provide to it", http.StatusNotFound)
		}
	})
	return mux
}

// Serve answers on listener with [Pipeline.Handler] until ctx ends; then it closes it and returns nil.
func (p *Pipeline) Serve(ctx context.Context, listener net.Listener) error {
	log := Source(p.logger, "telemetry")
	server := &http.Server{
		Handler: p.Handler(), ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ReadTimeout: 10 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 16 << 10,
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	log.InfoContext(ctx, "serving health and metrics", "address", listener.Addr().String())
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve health and metrics: %w", err)
	}
	return nil
}
