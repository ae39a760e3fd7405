package sqlfactory

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"

	mssql "github.com/microsoft/go-mssqldb"
)

// login opens one connection, within the connect timeout.
func (c *connector) login(ctx context.Context, o *options) (*mssql.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, o.connectTimeout,
		fmt.Errorf("no login within %v (%s): %w", o.connectTimeout, keyConnectTimeout, context.DeadlineExceeded))
	defer cancel()
	driver, err := c.driverConnector(ctx, o)
	if err != nil {
		return nil, err
	}
	sockets := &loginDialer{login: ctx}
	if driver.Dialer = sockets; !o.driver.MultiSubnetFailover {
		driver.Dialer = resolvingDialer{sockets}
	}
	if language := o.values[keyLanguage]; language != "" {
		driver.SessionInitSQL = "SET LANGUAGE [" + strings.ReplaceAll(language, "]", "]]") + "]"
	}
	conn, err := driver.Connect(ctx)
	if err == nil && sockets.keep() {
		return conn.(*mssql.Conn), nil
	}
	if opened, _ := conn.(*mssql.Conn); opened != nil {
		opened.Close()
		err = fmt.Errorf("the server did not accept %s", keyLanguage) // Unless time ran out, nothing else fails after the login.
	}
	if cause := context.Cause(ctx); cause != nil {
		return nil, cause
	}
	// The driver flattens TLS errors to text.
	switch text := fmt.Sprint(err); {
	case strings.Contains(text, "x509:"), strings.Contains(text, "failed to verify certificate"):
		return nil, fmt.Errorf("%w; for a local server add %s=True, or else name its certificate file in %s", err, keyTrust, keyServerCertificate)
	case strings.Contains(text, "does not support encryption"):
		return nil, fmt.Errorf("%w; for a local server add %s=False", err, keyEncrypt)
	case strings.Contains(text, "TLS Handshake") && (strings.Contains(text, "EOF") || strings.Contains(text, "connection reset")):
		return nil, &net.OpError{Op: "login", Err: err} // So that it is retried like any other lost connection.
	}
	return nil, err
}

// loginDialer closes its sockets when the login's context ends. The driver waits for a silent
// server's first answer without looking at the context.
type loginDialer struct {
	login context.Context
	mu    sync.Mutex
	stops []func() bool
}

func (d *loginDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err == nil {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.stops = append(d.stops, context.AfterFunc(d.login, func() { conn.Close() }))
	}
	return conn, err
}

// keep lets the sockets outlive the login, and reports whether it was in time.
func (d *loginDialer) keep() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, stop := range d.stops {
		if !stop() {
			return false
		}
	}
	return true
}

// resolvingDialer is given host names. The driver's own look-up ignores the context, but only it
// dials all of a name's addresses at once, as MultiSubnetFailover asks.
type resolvingDialer struct{ *loginDialer }

func (resolvingDialer) HostName() string { return "" }
