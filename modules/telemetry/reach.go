package telemetry

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/url"
)

// NothingListens reports whether a connection to the collector at address fails. It suits [Exporter.Unreachable].
func NothingListens(ctx context.Context, address string) bool {
	collector, err := url.Parse(address)
	if err != nil {
		return true
	}
	// Behind a proxy a direct dial says nothing. gRPC takes the proxy of https whatever the scheme.
	for _, scheme := range []string{collector.Scheme, "https"} {
		if proxy, _ := http.ProxyFromEnvironment(&http.Request{
			URL: &url.URL{Scheme: scheme, Host: collector.Host},
		}); proxy != nil {
			return false
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx,
		"tcp", net.JoinHostPort(collector.Hostname(), cmp.Or(collector.Port(), collector.Scheme)))
	if err == nil {
		conn.Close()
	}
	return err != nil
}
