// Package appinsights exports to Azure Application Insights, in the shapes that its .NET SDK sends:
// logs as traces, handlers and passes as requests, outbound calls as dependencies, metrics as custom
// metrics, and the heartbeat as the metric HeartbeatState.
package appinsights

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strings"
)

// Connection names a resource.
type Connection struct {
	InstrumentationKey string
	IngestionEndpoint  string // Empty means the global endpoint.
}

// ParseConnectionString reads "InstrumentationKey=...;IngestionEndpoint=...". Without an endpoint it
// uses EndpointSuffix and Location. Keys ignore case, and others are ignored.
func ParseConnectionString(text string) (Connection, error) {
	values := map[string]string{}
	for pair := range strings.SplitSeq(text, ";") {
		key, value, ok := strings.Cut(pair, "=")
		if !ok && strings.TrimSpace(pair) != "" {
			return Connection{}, errors.New("an Application Insights connection string must look like InstrumentationKey=KEY;IngestionEndpoint=URL")
		}
		values[strings.ToLower(strings.TrimSpace(key))] = strings.TrimSpace(value)
	}
	c := Connection{InstrumentationKey: values["instrumentationkey"], IngestionEndpoint: values["ingestionendpoint"]}
	if suffix := strings.Trim(values["endpointsuffix"], "./"); c.IngestionEndpoint == "" && suffix != "" {
		c.IngestionEndpoint = "https://" + strings.TrimPrefix(values["location"]+".dc.", ".") + suffix
	}
	return c, nil
}

// target is a checked Connection.
type target struct{ key, url string }

func (c Connection) target() (*target, error) {
	if c.InstrumentationKey == "" {
		return nil, errors.New("the Application Insights connection string has no InstrumentationKey")
	}
	endpoint, err := url.Parse(cmp.Or(c.IngestionEndpoint, "https://dc.services.visualstudio.com"))
	if err == nil && endpoint.Host != "" {
		isLocal := endpoint.Hostname() == "localhost" || net.ParseIP(endpoint.Hostname()).IsLoopback()
		if endpoint.Scheme == "https" || endpoint.Scheme == "http" && isLocal {
			return &target{c.InstrumentationKey, endpoint.JoinPath("v2", "track").String()}, nil
		}
	}
	return nil, errors.New("the IngestionEndpoint of Application Insights must be an https:// URL")
}
