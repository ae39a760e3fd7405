package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/endpoint"
)

// DefaultAddress is where a [Server] listens unless told otherwise.
const DefaultAddress = "127.0.0.1:8080"

// ErrNeedsToken means that a [Server] was given no token, and an address that other machines can reach.
var ErrNeedsToken = errors.New("an address other than loopback needs a token")

// ServerConfig tunes a [Server]. The zero value is ready to use.
type ServerConfig struct {
	Address   string // As host:port. Empty means [DefaultAddress]; port 0 picks a free one.
	Token     string // What every request must carry; see [Token]. Empty means one that is made for this run.
	ReadOnly  bool   // Gives users the role Read in place of Operate.
	Telemetry work.Telemetry
}

// Server is an HTTP server for a program that has none, or no sign-in, of its own.
type Server struct {
	cfg       ServerConfig
	authorize Authorizer
	made      *runToken // Nil if a token was given.
}

// NewServer checks cfg and returns an idle Server. Its error wraps [ErrNeedsToken] if the address needs one.
func NewServer(cfg ServerConfig) (*Server, error) {
	cfg.Address = cmp.Or(cfg.Address, DefaultAddress)
	host, _, err := net.SplitHostPort(cfg.Address)
	if err != nil {
		return nil, fmt.Errorf("dashboard: %w; write it as host:port, such as %s", err, DefaultAddress)
	}
	role := Operate
	if cfg.ReadOnly {
		role = Read
	}
	if cfg.Token != "" {
		authorize, err := Token(cfg.Token, role)
		if err != nil {
			return nil, err
		}
		cfg.Telemetry.Secrets.Add(cfg.Token)
		return &Server{cfg: cfg, authorize: authorize}, nil
	}
	if !endpoint.IsLoopback(host) {
		return nil, fmt.Errorf("dashboard: listen on %s: %w; give one, or listen on %s", cfg.Address, ErrNeedsToken, DefaultAddress)
	}
	made := newRunToken()
	cfg.Telemetry.Secrets.Add(made.token)
	cfg.Telemetry.Secrets.Add(made.session)
	return &Server{cfg: cfg, authorize: made.authorizer(role), made: made}, nil
}

// Authorizer returns the server's authorizer, to pass to [New].
func (s *Server) Authorizer() Authorizer { return s.authorize }

// Serve listens, and answers with handler behind [Authorizer.Guard] until ctx ends. It gives requests
// under way 2 s more, and returns nil.
//
// Once it listens it calls ready, if not nil, with a URL to open. If the server was given no token,
// that URL has the one that it made, and signs a browser in: show it to the operator, and do not log it.
func (s *Server) Serve(ctx context.Context, handler http.Handler, ready func(url string)) error {
	listener, err := net.Listen("tcp", s.cfg.Address)
	if err != nil {
		return fmt.Errorf("dashboard: %w; choose another address", err)
	}
	defer listener.Close()
	requests, release := work.WithGrace(ctx, 2*time.Second)
	defer release()
	handler = s.authorize.guard(handler, s.cfg.Telemetry)
	url := browsable(listener.Addr().(*net.TCPAddr))
	if s.made != nil {
		handler = s.made.signIn(handler)
		url = s.made.link(url)
	}
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return requests },
		ErrorLog:          log.New(serverLog{s.cfg.Telemetry}, "", 0),
		ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute,
		IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 32 << 10,
	}
	defer server.Close()
	if ready != nil {
		err := work.Isolate(func() error {
			ready(url)
			return nil
		})
		if err != nil {
			return fmt.Errorf("dashboard: the ready function of Serve: %w", err)
		}
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return fmt.Errorf("dashboard: serve: %w", err)
	case <-ctx.Done():
		_ = server.Shutdown(requests) // Close ends whatever outlasts the grace.
		return nil
	}
}

// serverLog takes the lines of net/http. They include the panics of a program's own endpoints, so it masks secrets.
type serverLog struct{ telemetry work.Telemetry }

func (l serverLog) Write(line []byte) (int, error) {
	l.telemetry.Log().Warn(l.telemetry.Secrets.Mask(strings.TrimSpace(string(line))))
	return len(line), nil
}

func browsable(address *net.TCPAddr) string {
	host := address.IP.String()
	if address.IP.IsUnspecified() {
		host = "localhost"
	}
	return "http://" + net.JoinHostPort(host, strconv.Itoa(address.Port)) + "/"
}
