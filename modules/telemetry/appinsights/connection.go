// Package appinsights exports to Azure Application Insights, in the shapes that its .NET SDK sends:
// logs as traces, handlers and passes as requests, outbound calls as dependencies, metrics as custom
// metrics, and the heartbeat as the metric HeartbeatState.
package appinsights

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/jobmill/jobmill/modules/work/endpoint"
)

// Connection names a resource.
type Connection struct {
	InstrumentationKey string
	IngestionEndpoint  string // Empty means the global endpoint.
}

// ParseConnectionString reads "InstrumentationKey=...;IngestionEndpoint=...". Without an endpoint it
// uses EndpointSuffix and Location. Keys ignore case, and others are ignored.
func ParseConnectionString(text string) (Connection, error) {
	values, err := endpoint.Pairs(text)
	if err != nil {
		return Connection{}, fmt.Errorf("an Application Insights connection string must look like InstrumentationKey=KEY;IngestionEndpoint=URL: %w", err)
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
	u, err := url.Parse(cmp.Or(c.IngestionEndpoint, "https://dc.services.visualstudio.com"))
	if err == nil && u.Host != "" && (u.Scheme == "https" || u.Scheme == "http" && endpoint.IsLoopback(u.Hostname())) {
		return &target{c.InstrumentationKey, u.JoinPath("v2", "track").String()}, nil
	}
	return nil, errors.New("the IngestionEndpoint of Application Insights must be an https:// URL")
}
