// Package outbound reports a job's HTTP calls as spans and metrics.
package outbound

import (
	"context"
	"net/http"
	"net/url"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	tracenoop "go.opentelemetry.io/otel/trace/noop"

	"github.com/jobmill/jobmill/modules/telemetry"
)

// Transport returns base with each request reported to deps, and a traceparent header added. A URL's
// query and user are never reported, since keys travel there. With zero deps it returns base itself.
func Transport(base http.RoundTripper, deps telemetry.Dependencies) http.RoundTripper {
	if deps == (telemetry.Dependencies{}) {
		return base
	}
	if deps.Traces == nil {
		deps.Traces = tracenoop.NewTracerProvider()
	}
	if deps.Metrics == nil {
		deps.Metrics = metricnoop.NewMeterProvider()
	}
	send := roundTripper(func(r *http.Request) (*http.Response, error) {
		return base.RoundTrip(withURL(r.Context(), r, r.Context().Value(fullURLKey{}).(*url.URL)))
	})
	traced := otelhttp.NewTransport(send, otelhttp.WithTracerProvider(deps.Traces),
		otelhttp.WithMeterProvider(deps.Metrics),
		otelhttp.WithPropagators(propagation.TraceContext{}))
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		shown := *r.URL
		shown.User, shown.RawQuery = nil, ""
		return traced.RoundTrip(withURL(context.WithValue(r.Context(), fullURLKey{}, r.URL), r, &shown))
	})
}

type fullURLKey struct{}

func withURL(ctx context.Context, r *http.Request, u *url.URL) *http.Request {
	r = r.WithContext(ctx)
	r.URL = u
	return r
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }
