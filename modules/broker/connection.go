package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/endpoint"
)

// Connection says how to reach a namespace: by a connection string, or by its name and a credential.
type Connection struct {
	// ConnectionString has a key or a signature. One with only an Endpoint, or a host alone, needs Credential.
	ConnectionString string
	// Namespace is a host such as "orders.servicebus.windows.net", or just "orders".
	Namespace string
	// Credential signs in where there is no key. A provider takes it from the container's credentials.
	Credential azcore.TokenCredential `settings:"-"`
	// ManagedIdentityClientID makes a provider use this identity in place of the program's.
	ManagedIdentityClientID string `settings:"ManagedIdentityClientId"`
	// TLS verifies the server. Nil means the system's roots.
	TLS *tls.Config `settings:"-"`

	// WebSockets connects over port 443, through the proxy of HTTPS_PROXY if that is set.
	// TransportType=AmqpWebSockets in the connection string does the same.
	WebSockets bool
	// Proxy is the URL of another proxy. It implies WebSockets.
	Proxy string

	cloud  func() (endpoint.Cloud, error) // Nil means that of the process's environment.
	reload func(context.Context) (Connection, error)
}

// Endpoint is a [Connection], checked and taken apart.
type Endpoint struct {
	Host             string // In lower case, with the port if it has one.
	Entity           string // The EntityPath of the connection string, if any.
	ConnectionString string // Empty when Credential signs in.
	Credential       azcore.TokenCredential
	TLS              *tls.Config
	WebSockets       bool
	Proxy            *url.URL // Nil means that of the environment.
}

// Hostname returns Host without its port.
func (e Endpoint) Hostname() string { return (&url.URL{Host: e.Host}).Hostname() }

// IsSet reports whether c names a namespace.
func (c Connection) IsSet() bool { return strings.TrimSpace(c.ConnectionString+c.Namespace) != "" }

// Endpoint checks c. Its errors quote nothing of it.
func (c Connection) Endpoint() (Endpoint, error) {
	e, err := c.parse()
	if err == nil && e.ConnectionString == "" && c.Credential == nil {
		err = errors.New("a namespace without a key needs a Credential; set it, or add credential.Provide to the program")
	}
	return e, err
}

// Current is like [Connection.Endpoint], but first reads again the settings that c came from,
// so that a reconnection uses a key that has been rotated.
func (c Connection) Current(ctx context.Context) (Endpoint, error) {
	current, err := c.current(ctx)
	if current.Credential != nil {
		current.Credential = guardedCredential{current.Credential}
	}
	return current, err
}

// guardedCredential keeps the caller's credential from ending one of the SDK's goroutines.
type guardedCredential struct{ azcore.TokenCredential }

func (g guardedCredential) GetToken(
	ctx context.Context, options policy.TokenRequestOptions,
) (token azcore.AccessToken, err error) {
	err = work.Isolate(func() (err error) {
		token, err = g.TokenCredential.GetToken(ctx, options)
		return err
	})
	return token, err
}

func (c Connection) current(ctx context.Context) (Endpoint, error) {
	first, err := c.Endpoint()
	if err != nil || c.reload == nil {
		return first, err
	}
	c, err = c.reload(ctx)
	if err != nil {
		return Endpoint{}, err
	}
	current, err := c.Endpoint()
	if err == nil && (current.Host != first.Host || current.Entity != first.Entity) {
		return Endpoint{}, fmt.Errorf("the settings no longer name %s; "+
			"restart the program to change the namespace or the entity", first.Host)
	}
	return current, err
}

func (c Connection) parse() (Endpoint, error) {
	e := Endpoint{Credential: c.Credential, TLS: c.TLS, WebSockets: c.WebSockets}
	address, text := strings.TrimSpace(c.Namespace), strings.TrimSpace(c.ConnectionString)
	var err error
	switch {
	case !c.IsSet():
		err = errors.New("set ConnectionString or Namespace")
	case text != "" && address != "":
		err = errors.New("set ConnectionString or Namespace, not both")
	case strings.Contains(text, ".") && !strings.ContainsAny(text, ";="): // This is how NuGet.Jobs names a namespace.
		address = text
	case text != "":
		address, err = e.readConnectionString(text)
	case !strings.ContainsAny(address, ".:"):
		address, err = c.completeName(address)
	}
	if err != nil {
		return e, err
	}
	if err := e.setProxy(c.Proxy); err != nil {
		return e, err
	}
	if !strings.Contains(address, "://") {
		address = "sb://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil || strings.ContainsAny(address, ";=") ||
		strings.Trim(parsed.Path, "/") != "" {
		return e, errors.New("the namespace must be a host, such as orders.servicebus.windows.net, with no path or key")
	}
	e.Host = strings.TrimSuffix(strings.ToLower(parsed.Host), ":443") // Azure shows a namespace with HTTPS's port.
	if e.Host != e.Hostname() && (c.TLS == nil || c.TLS.ServerName == "") {
		e.TLS = cmp.Or(c.TLS, &tls.Config{}).Clone()
		e.TLS.ServerName = e.Hostname() // The SDKs would look for the port in the certificate too.
	}
	return e, nil
}

// readConnectionString fills e from text, and returns the address in it.
func (e *Endpoint) readConnectionString(text string) (address string, _ error) {
	const form = "ConnectionString must be Endpoint=sb://HOST/ and other pairs, or a whole host; for a short name, set Namespace"
	values, err := endpoint.Pairs(text)
	if err != nil {
		return "", fmt.Errorf("%s: %w", form, err)
	}
	if !strings.Contains(values["endpoint"], "://") {
		return "", errors.New(form)
	}
	switch strings.ToLower(values["transporttype"]) {
	case "", "amqp", "amqptcp":
	case "amqpwebsockets":
		e.WebSockets = true
	default:
		return "", errors.New("the connection string's TransportType must be Amqp or AmqpWebSockets")
	}
	e.Entity = values["entitypath"]
	if _, named := values["sharedaccesskeyname"]; named || values["sharedaccesskey"]+values["sharedaccesssignature"] != "" {
		for _, key := range slices.Sorted(maps.Keys(values)) { // The SDKs ignore a key's case, but not spaces around it.
			e.ConnectionString += key + "=" + values[key] + ";"
		}
	}
	return values["endpoint"], nil
}

// completeName returns the host of the namespace with a short name.
func (c Connection) completeName(name string) (string, error) {
	cloud, err := endpoint.CloudOf(nil)
	if c.cloud != nil {
		cloud, err = c.cloud()
	}
	return name + "." + cloud.ServiceBus, err
}
