//go:build integration

package brokers

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/testing/testenv"
)

// splice copies both ways until either side ends.
func splice(a, b net.Conn) {
	go func() {
		_, _ = io.Copy(a, b)
		a.Close()
	}()
	_, _ = io.Copy(b, a)
	b.Close()
}

// overWebSockets returns a connection to a gateway that lets only WebSockets through to b.
func overWebSockets(t *testing.T, b *testenv.Broker) broker.Connection {
	certificate := env.Certificate(t)
	gateway := certificate.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "/$servicebus/websocket", r.URL.Path)
		socket, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{"amqp"}})
		if !assert.NoError(t, err) {
			return
		}
		assert.Equal(t, "amqp", socket.Subprotocol())
		if peer, err := net.Dial("tcp", b.Address); assert.NoError(t, err) {
			splice(websocket.NetConn(context.Background(), socket, websocket.MessageBinary), peer)
		}
	}))
	roots, err := credential.LoadRootCAs(certificate.File)
	require.NoError(t, err)
	return broker.Connection{
		ConnectionString: "Endpoint=sb://" + gateway.Listener.Addr().String() +
			";SharedAccessKeyName=k;SharedAccessKey=SAS_KEY_VALUE",
		TLS: &tls.Config{RootCAs: roots},
	}
}

// startProxy returns the URL of a proxy that wants a password and tunnels to loopback alone, and its count of tunnels.
func startProxy(t *testing.T) (string, *atomic.Int32) {
	var tunnels atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || !strings.HasPrefix(r.Host, "127.0.0.1:") ||
			r.Header.Get("Proxy-Authorization") == "" {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		server, dialErr := net.Dial("tcp", r.Host)
		client, _, hijackErr := http.NewResponseController(w).Hijack()
		if assert.NoError(t, errors.Join(dialErr, hijackErr)) {
			tunnels.Add(1)
			fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
			splice(client, server)
		}
	}))
	t.Cleanup(proxy.Close)
	return "http://user:password@" + proxy.Listener.Addr().String(), &tunnels
}

func TestBothBrokersWorkOverWebSockets(t *testing.T) {
	t.Parallel()
	proxy, tunnels := startProxy(t)
	for name, ask := range map[string]func(*broker.Connection){
		"TransportType": func(c *broker.Connection) { c.ConnectionString += ";TransportType=AmqpWebSockets" },
		"Proxy":         func(c *broker.Connection) { c.Proxy = proxy },
	} {
		t.Run(name, func(t *testing.T) {
			b, h, before := newPeerBus(t), newPeerHub(t), tunnels.Load()
			b.cfg.Connection, h.cfg.Connection = overWebSockets(t, b.Broker), overWebSockets(t, h.Broker)
			ask(&b.cfg.Connection)
			ask(&h.cfg.Connection)
			large := order{ID: 7, Note: strings.Repeat("n", 200<<10)}
			require.NoError(t, busSender[order](t, b.senderConfig()).Send(t.Context(), large))
			b.consume(hubSender[order](t, h).Send)
			assert.Equal(t, []int{7}, h.drain(1))
			assert.Equal(t, name == "Proxy", tunnels.Load() > before)
		})
	}
}
