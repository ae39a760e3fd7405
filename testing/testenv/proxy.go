package testenv

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/microsoft/go-mssqldb/msdsn"
)

// Proxy passes loopback connections on to a server, and can break them as a network does.
type Proxy struct {
	listener net.Listener
	target   string

	RoundTrips        atomic.Int64 // The times that a client has spoken after the server did.
	Dials, Open, Peak atomic.Int64 // Connections: in all, now, and the most at once.

	mu    sync.Mutex
	links map[*link]struct{}
	held  chan struct{} // While it is not nil, no byte passes.
	down  bool
}

type link struct {
	client, server net.Conn
	swallowed      atomic.Bool
	answered       atomic.Bool
}

// NewProxy returns a proxy for the server at target. Close it when done.
func NewProxy(target string) (*Proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, links: map[*link]struct{}{}}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client)
		}
	}()
	return p, nil
}

// sqlServerPort is the port of an address that names none.
const sqlServerPort = 1433

// ProxySQLServer returns a proxy for the server of an ADO.NET connection string, and the string that goes through it.
func ProxySQLServer(connectionString string) (_ *Proxy, proxied string, _ error) {
	address, err := msdsn.Parse(connectionString)
	if err != nil {
		return nil, "", errors.New("the connection string cannot be read; it needs Server=host,port")
	}
	p, err := NewProxy(net.JoinHostPort(address.Host, strconv.FormatUint(cmp.Or(address.Port, sqlServerPort), 10)))
	if err != nil {
		return nil, "", err
	}
	return p, fmt.Sprintf("%s;Server=127.0.0.1,%d;HostNameInCertificate=%s", connectionString, p.Addr().Port,
		address.Host), nil
}

// Addr returns where the proxy listens.
func (p *Proxy) Addr() *net.TCPAddr { return p.listener.Addr().(*net.TCPAddr) }

// Close ends the proxy and its connections.
func (p *Proxy) Close() {
	p.listener.Close()
	p.CutOff()
}

func (p *Proxy) serve(client net.Conn) {
	defer client.Close()
	p.Dials.Add(1)
	server, err := net.Dial("tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	l := &link{client: client, server: server}
	p.mu.Lock()
	down := p.down
	p.links[l] = struct{}{}
	p.Peak.Store(max(p.Peak.Load(), p.Open.Add(1)))
	p.mu.Unlock()
	if !down {
		go p.pump(l, server, client)
		p.pump(l, client, server)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.Open.Add(-1)
	delete(p.links, l)
}

func (p *Proxy) pump(l *link, from, to net.Conn) {
	defer to.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		if l.answered.Swap(from == l.server) && from == l.client {
			p.RoundTrips.Add(1)
		}
		p.mu.Lock()
		held := p.held
		p.mu.Unlock()
		if held != nil {
			<-held
		}
		if !l.swallowed.Load() {
			if _, err := to.Write(buffer[:n]); err != nil {
				return
			}
		}
	}
}

// Hold delays all traffic until the returned function is called.
func (p *Proxy) Hold() (release func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	held := make(chan struct{})
	p.held = held
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.held = nil
		close(held)
	}
}

// Swallow makes the connections that are open now drop all traffic, for good, without closing.
// The returned function closes them, as their ends do once their keep-alives have gone unanswered.
func (p *Proxy) Swallow() (timeOut func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	swallowed := maps.Clone(p.links)
	for l := range swallowed {
		l.swallowed.Store(true)
	}
	return func() {
		for l := range swallowed {
			l.client.Close()
			l.server.Close()
		}
	}
}

// CutOff closes every connection, and each new one until the returned function is called.
func (p *Proxy) CutOff() (restore func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = true
	for l := range p.links {
		l.client.Close()
		l.server.Close()
	}
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.down = false
	}
}
