package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
)

// Connection says how to reach a namespace: by a connection string, or by its name and a credential.
type Connection struct {
	// ConnectionString has a key or a signature. One with only an Endpoint needs Credential.
	ConnectionString string
	// Namespace is a host such as "orders.servicebus.windows.net", or just "orders".
	Namespace string
	// Credential signs in where there is no key. A provider takes it from the container's credentials.
	Credential azcore.TokenCredential `settings:"-"`
	// ManagedIdentityClientID makes a provider use this identity in place of the program's.
	ManagedIdentityClientID string `settings:"ManagedIdentityClientId"`
	// TLS verifies the server. Nil means the system's roots.
	TLS *tls.Config `settings:"-"`

	reload func(context.Context) (Connection, error)
}

// Endpoint is a [Connection], checked and taken apart.
type Endpoint struct {
	Host             string // In lower case, with the port if it has one.
	Entity           string // The EntityPath of the connection string, if any.
	ConnectionString string // Empty when Credential signs in.
	Credential       azcore.TokenCredential
	TLS              *tls.Config
}

// Hostname returns Host without its port.
func (e Endpoint) Hostname() string { return (&url.URL{Host: e.Host}).Hostname() }

// IsSet reports whether c names a namespace.
func (c Connection) IsSet() bool { return strings.TrimSpace(c.ConnectionString+c.Namespace) != "" }

// Endpoint checks c. Its errors quote nothing of it.
func (c Connection) Endpoint() (Endpoint, error) {
	endpoint, err := c.parse()
	if err == nil && endpoint.ConnectionString == "" && c.Credential == nil {
		err = errors.New("a namespace without a key needs a Credential; set it, or add credential.Provide to the program")
	}
	return endpoint, err
}

// Current is like [Connection.Endpoint], but first reads again the settings that c came from,
// so that a reconnection uses a key that has been rotated.
func (c Connection) Current(ctx context.Context) (Endpoint, error) {
	first, err := c.Endpoint()
	if err != nil || c.reload == nil {
		return first, err
	}
	if c, err = c.reload(ctx); err != nil {
		return Endpoint{}, err
	}
	current, err := c.Endpoint()
	if err == nil && (current.Host != first.Host || current.Entity != first.Entity) {
		return Endpoint{}, fmt.Errorf("the settings no longer name %s; restart the program to change the namespace or the entity", first.Host)
	}
	return current, err
}

func (c Connection) parse() (Endpoint, error) {
	endpoint, address := Endpoint{Credential: c.Credential, TLS: c.TLS}, strings.TrimSpace(c.Namespace)
	text := strings.TrimSpace(c.ConnectionString)
	switch {
	case !c.IsSet():
		return endpoint, errors.New("set ConnectionString or Namespace")
	case text != "" && address != "":
		return endpoint, errors.New("set ConnectionString or Namespace, not both")
	case text != "":
		values, clean := splitPairs(text)
		if address, endpoint.Entity = values["endpoint"], values["entitypath"]; !strings.Contains(address, "://") {
			return endpoint, errors.New("ConnectionString needs Endpoint=sb://HOST/; for a host alone, set Namespace")
		}
		if _, named := values["sharedaccesskeyname"]; named || values["sharedaccesskey"]+values["sharedaccesssignature"] != "" {
			endpoint.ConnectionString = clean
		}
	case !strings.ContainsAny(address, ".:"):
		address += ".servicebus.windows.net"
	}
	if !strings.Contains(address, "://") {
		address = "sb://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil || strings.ContainsAny(address, ";=") || strings.Trim(parsed.Path, "/") != "" {
		return endpoint, errors.New("the namespace must be a host, such as orders.servicebus.windows.net, with no path or key")
	}
	endpoint.Host = strings.TrimSuffix(strings.ToLower(parsed.Host), ":443") // Azure shows a namespace with HTTPS's port.
	if endpoint.Host != endpoint.Hostname() && (c.TLS == nil || c.TLS.ServerName == "") {
		endpoint.TLS = cmp.Or(c.TLS, &tls.Config{}).Clone()
		endpoint.TLS.ServerName = endpoint.Hostname() // The SDKs would look for the port in the certificate too.
	}
	return endpoint, nil
}

// splitPairs returns the values of a connection string by their keys in lower case, and the
// string without the spaces that the SDKs would take for part of a key.
func splitPairs(text string) (values map[string]string, clean string) {
	values = map[string]string{}
	for pair := range strings.SplitSeq(text, ";") {
		key, value, _ := strings.Cut(pair, "=")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); key != "" {
			values[strings.ToLower(key)] = value
			clean += key + "=" + value + ";"
		}
	}
	return values, clean
}
