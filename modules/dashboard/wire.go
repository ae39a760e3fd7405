package dashboard

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// TokenVariable is the environment variable from which [Provide] takes the server's token.
const TokenVariable = "JOBMILL_DASHBOARD_TOKEN"

// Path is where [Provide] mounts the dashboard.
const Path = "/dashboard/"

// Arguments are the arguments that [Provide] reads.
type Arguments struct {
	Listen string `help:"the address of the dashboard; any but loopback needs a token in JOBMILL_DASHBOARD_TOKEN"`
}

type dependencies struct {
	dig.In
	Queue     *queue.Queue
	Arguments Arguments
	Getenv    argparse.Getenv
	Config    Config                 `optional:"true"`
	Telemetry work.Telemetry         `optional:"true"`
	Routes    []func(*http.ServeMux) `group:"dashboard.routes"`
}

// Provide serves the dashboard at [Path] on the address that -Listen names, as a member of the group
// "sources". It needs a *[queue.Queue] and an *[argparse.Args], and takes a [Config] if there is one.
//
// Without a token in [TokenVariable] it makes one, and logs the name of a file that holds the sign-in link.
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Dashboard", Arguments{Listen: DefaultAddress})(c),
		c.Provide(newService, dig.Group("sources")),
	)
}

// ProvideRoutes returns a provider that adds the program's own endpoints to the server of [Provide],
// behind the same guard. The constructor takes its dependencies from the container, and returns a func(*http.ServeMux).
func ProvideRoutes(constructor any) func(*dig.Container) error {
	return func(c *dig.Container) error { return c.Provide(constructor, dig.Group("dashboard.routes")) }
}

func newService(in dependencies) (func(context.Context) error, error) {
	telemetry, token := in.Config.Telemetry.Or(in.Telemetry), in.Getenv(TokenVariable)
	telemetry.Secrets.Add(token) // Even one that is refused is kept out of the log.
	server, err := NewServer(ServerConfig{Address: in.Arguments.Listen, Token: token, Telemetry: telemetry})
	if err != nil {
		return nil, fmt.Errorf("%w (the address is -Listen, and the token is the variable %s)", err, TokenVariable)
	}
	in.Config.Telemetry = telemetry
	handler, err := New(in.Queue, server.Authorizer(), in.Config)
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle(Path, http.StripPrefix(Path, handler))
	for _, entrance := range []string{"/{$}", strings.TrimSuffix(Path, "/")} {
		// The address is relative, so that it stays below whatever path leads to this server.
		mux.HandleFunc("GET "+entrance, func(w http.ResponseWriter, _ *http.Request) { seeOther(w, "."+Path) })
	}
	for _, add := range in.Routes {
		err := work.Isolate(func() error {
			add(mux)
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("dashboard: add the routes of ProvideRoutes: %w", err)
		}
	}
	return func(ctx context.Context) error { return server.serveUnderHost(ctx, mux) }, nil
}

// serveUnderHost serves and logs where. Others may read a log, so the sign-in link of a server
// that was given no token goes to a file that only this user can read, until the server stops.
func (s *Server) serveUnderHost(ctx context.Context, handler http.Handler) error {
	log := s.cfg.Telemetry.Log()
	if s.made == nil {
		return s.Serve(ctx, handler, func(url string) { log.InfoContext(ctx, "serving the dashboard", "url", url+Path[1:]) })
	}
	file, err := os.CreateTemp("", "jobmill-dashboard-*.txt") // Its mode is 0600.
	if err != nil {
		return linkFileError(err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	var unwritten error
	err = s.Serve(serving, handler, func(link string) {
		if _, err := fmt.Fprintln(file, link); err != nil {
			unwritten = linkFileError(err)
			stop()
			return
		}
		url, _, _ := strings.Cut(link, "?")
		log.InfoContext(ctx, "serving the dashboard; open the link in the file to sign in",
			"url", url+Path[1:], "file", file.Name())
	})
	return errors.Join(err, unwritten)
}

func linkFileError(err error) error {
	return fmt.Errorf("dashboard: write the sign-in link: %w; set %s, or point TMPDIR at a directory that can be written",
		err, TokenVariable)
}
