// Package appinsights exports to Azure Application Insights, in the shapes that its .NET SDK sends:
// logs as traces, errors as exceptions too, handlers and passes as requests, outbound calls as
// dependencies, metrics as custom metrics, and the heartbeat as the metric HeartbeatState.
package appinsights

import (
	"cmp"
	"context"
	"crypto/x509"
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

	// UseEntra signs in with Microsoft Entra, as a resource without local authentication requires. It needs Tokens.
	UseEntra bool
	ClientID string // The identity that signs in. Empty means the program's.
	Audience string // Of its tokens. Empty means that of the public cloud.
	Tokens   Tokens
	RootCAs  RootCAs
}

// Tokens returns an identity's token for scope, and should cache it. Package credential provides one.
type Tokens func(ctx context.Context, clientID, scope string) (string, error)

// RootCAs verify the service. The zero value is the system's. Package credential provides those of -CACertificatePath.
type RootCAs struct{ Pool *x509.CertPool }

// ParseConnectionString reads "InstrumentationKey=...;IngestionEndpoint=...". Without an endpoint it
// uses EndpointSuffix and Location. "Authorization=AAD", ClientId and AADAudience ask for Microsoft Entra.
// Keys ignore case, and others are ignored.
func ParseConnectionString(text string) (Connection, error) {
	values, err := endpoint.Pairs(text)
	if err != nil {
		return Connection{}, fmt.Errorf("an Application Insights connection string must look like "+
			"InstrumentationKey=KEY;IngestionEndpoint=URL: %w", err)
	}
	c := Connection{InstrumentationKey: values["instrumentationkey"], IngestionEndpoint: values["ingestionendpoint"]}
	c.UseEntra = strings.EqualFold(values["authorization"], "AAD")
	c.ClientID, c.Audience = values["clientid"], values["aadaudience"]
	if suffix := strings.Trim(values["endpointsuffix"], "./"); c.IngestionEndpoint == "" && suffix != "" {
		c.IngestionEndpoint = "https://" + strings.TrimPrefix(values["location"]+".dc.", ".") + suffix
	}
	return c, nil
}

// target is a checked Connection.
type target struct {
	key, url string
	token    func(context.Context) (string, error) // Nil without Microsoft Entra.
}

func (c Connection) target() (*target, error) {
	if c.InstrumentationKey == "" {
		return nil, errors.New("the Application Insights connection string has no InstrumentationKey")
	}
	public := endpoint.PublicCloud()
	u, err := url.Parse(cmp.Or(c.IngestionEndpoint, "https://"+public.Ingestion))
	switch {
	case err != nil, u.Host == "", u.Scheme != "https" && (u.Scheme != "http" || !endpoint.IsLoopback(u.Hostname())):
		return nil, errors.New("the IngestionEndpoint of Application Insights must be an https:// URL")
	case !c.UseEntra:
		return &target{key: c.InstrumentationKey, url: u.JoinPath("v2", "track").String()}, nil
	case c.Tokens == nil:
		return nil, errors.New("signing in to Application Insights needs Tokens; set it, " +
			"or add credential.Provide to the program")
	}
	// The audience ends in a slash, so its scope has two.
	scope := strings.TrimRight(cmp.Or(c.Audience, public.Monitor), "/") + "//.default"
	token := func(ctx context.Context) (string, error) { return c.Tokens(ctx, c.ClientID, scope) }
	return &target{key: c.InstrumentationKey, url: u.JoinPath("v2.1", "track").String(), token: token}, nil
}

// inCloud fills in what c leaves to the cloud that AZURE_AUTHORITY_HOST names.
func (c Connection) inCloud(getenv func(string) string) (Connection, error) {
	if c.IngestionEndpoint != "" && (!c.UseEntra || c.Audience != "") {
		return c, nil
	}
	cloud, err := endpoint.CloudOf(getenv)
	if err != nil {
		return c, fmt.Errorf("the connection string of Application Insights lacks IngestionEndpoint or AADAudience: %w",
			err)
	}
	c.IngestionEndpoint = cmp.Or(c.IngestionEndpoint, "https://"+cloud.Ingestion)
	c.Audience = cmp.Or(c.Audience, cloud.Monitor)
	return c, nil
}
