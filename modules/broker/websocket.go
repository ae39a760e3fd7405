package broker

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/coder/websocket"
)

func (e *Endpoint) setProxy(address string) error {
	address = strings.TrimSpace(address)
	if address == "" {
		return nil
	}
	proxy, err := url.Parse(address)
	if err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
		return errors.New("field Proxy must be a URL such as http://proxy.example.com:3128")
	}
	e.Proxy, e.WebSockets = proxy, true
	return nil
}

// DialWebSocket opens the connection that an SDK asks for when [Endpoint.WebSockets] is set.
func (e Endpoint) DialWebSocket(ctx context.Context, address string) (net.Conn, error) {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: e.TLS.Clone()}
	defer transport.CloseIdleConnections()
	if e.Proxy != nil {
		transport.Proxy = http.ProxyURL(e.Proxy)
	}
	options := &websocket.DialOptions{HTTPClient: &http.Client{Transport: transport}, Subprotocols: []string{"amqp"}}
	socket, _, err := websocket.Dial(ctx, address, options) //nolint:bodyclose // The socket owns the body.
	if err != nil {
		return nil, err
	}
	// The connection outlives the call that happened to open it.
	return websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary), nil
}
