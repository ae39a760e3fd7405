package sqlfactory

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
)

// login opens one connection, within the connect timeout. With a Failover Partner, it starts with the server
// that answered last, and gives each of the two half of the time.
func (c *connector) login(ctx context.Context, o *options) (*mssql.Conn, error) {
	if o.partner == nil {
		return c.loginTo(ctx, o, o.driver, o.connectTimeout)
	}
	first, second := o.driver, *o.partner
	failedOver := c.failedOver.Load()
	if failedOver {
		first, second = second, first
	}
	conn, firstErr := c.loginTo(ctx, o, first, o.connectTimeout/2)
	if firstErr == nil || ctx.Err() != nil {
		return conn, firstErr
	}
	conn, err := c.loginTo(ctx, o, second, o.connectTimeout/2)
	if err != nil {
		return nil, fmt.Errorf("at %s: %w; and at %s: %w", first.Host, firstErr, second.Host, err)
	}
	c.failedOver.Store(!failedOver)
	return conn, nil
}

// loginTo logs in to one server. Under Encrypt=False it checks the certificate only if the server forces
// encryption, as SqlClient does.
func (c *connector) loginTo(
	ctx context.Context, o *options, server msdsn.Config, timeout time.Duration,
) (*mssql.Conn, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout,
		fmt.Errorf("no login within %v (%s): %w", timeout, keyConnectTimeout, context.DeadlineExceeded))
	defer cancel()
	if server.Encryption == msdsn.EncryptionOff && !server.TLSConfig.InsecureSkipVerify {
		unchecked := server
		unchecked.TLSConfig = server.TLSConfig.Clone()
		unchecked.TLSConfig.InsecureSkipVerify = true
		var forced atomic.Bool
		conn, err := c.dial(ctx, o, unchecked, &loginDialer{login: ctx, forced: &forced})
		if err == nil || !forced.Load() {
			return conn, err
		}
		server.Encryption = msdsn.EncryptionRequired
	}
	return c.dial(ctx, o, server, &loginDialer{login: ctx})
}

func (c *connector) dial(ctx context.Context, o *options, server msdsn.Config, sockets *loginDialer) (*mssql.Conn, error) {
	driver, err := c.driverConnector(ctx, o, server)
	if err != nil {
		return nil, err
	}
	driver.Dialer = sockets
	if !server.MultiSubnetFailover {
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
		return nil, fmt.Errorf("%w; for a local server add %s=True, or else name its certificate file in %s", err,
			keyTrust, keyServerCertificate)
	case strings.Contains(text, "does not support encryption"):
		return nil, fmt.Errorf("%w; for a local server add %s=False", err, keyEncrypt)
	case strings.Contains(text, "TLS Handshake") &&
		(strings.Contains(text, "EOF") || strings.Contains(text, "connection reset")):
		return nil, &net.OpError{Op: "login", Err: err} // In this form it is retried like any other lost connection.
	}
	return nil, err
}

// loginDialer closes its sockets when the login's context ends. The driver waits for a silent
// server's first answer without looking at the context.
type loginDialer struct {
	login context.Context
	// If forced is not nil, a server that forces encryption sets it, and the login fails before any secret is sent.
	forced *atomic.Bool

	mu    sync.Mutex
	stops []func() bool
}

func (d *loginDialer) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stops = append(d.stops, context.AfterFunc(d.login, func() { conn.Close() }))
	if d.forced != nil && network == "tcp" {
		return &preloginWatcher{Conn: conn, forced: d.forced}, nil
	}
	return conn, nil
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
