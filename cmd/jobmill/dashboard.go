package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/dashboard/demo"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func addListen(cmd *cobra.Command, cfg *dashboard.ServerConfig) {
	cmd.Flags().StringVar(&cfg.Address, "listen", dashboard.DefaultAddress,
		"the `address` to listen on; any but loopback needs a token in "+dashboard.TokenVariable)
}

func (a *app) dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "dashboard", Short: "Serve the web dashboard and its JSON API",
		Long: `Serve the web dashboard and its JSON API until interrupted, and log each action to stderr.
It prints a link that signs your browser in, with a token that is made for this run. To use your own,
put at least 16 characters in ` + dashboard.TokenVariable + `: a browser then asks for it as the password.`,
		Example: "  jobmill dashboard --db jobs.db --listen 127.0.0.1:8080",
	}
	var cfg dashboard.ServerConfig
	addListen(cmd, &cfg)
	cmd.Flags().BoolVar(&cfg.ReadOnly, "read-only", false, "let nobody change anything")
	title := cmd.Flags().String("title", "", "the name on each page (default: the file or schema, and the prefix)")
	return a.onQueue(cmd, func(ctx context.Context, q *queue.Queue, _ []string) error {
		server, err := a.newServer(cfg)
		if err != nil {
			return err
		}
		if *title == "" {
			*title = strings.TrimSpace(strings.TrimPrefix(filepath.Base(a.place()), "the ") + " " + a.prefix)
		}
		return a.serve(ctx, server, q, *title)
	})
}

func (a *app) newServer(cfg dashboard.ServerConfig) (*dashboard.Server, error) {
	cfg.Token, cfg.Telemetry = a.getenv(dashboard.TokenVariable), a.telemetry(slog.LevelInfo)
	server, err := dashboard.NewServer(cfg)
	if err != nil {
		return nil, fmt.Errorf("%w (the address is --listen, and the token is the variable %s)", err,
			dashboard.TokenVariable)
	}
	return server, nil
}

func (a *app) serve(ctx context.Context, server *dashboard.Server, q *queue.Queue, title string) error {
	handler, err := dashboard.New(q, server.Authorizer(), dashboard.Config{
		Title: title, Telemetry: a.telemetry(slog.LevelInfo),
	})
	if err != nil {
		return err
	}
	return server.Serve(ctx, handler, func(url string) {
		a.write("The dashboard is at " + url + " (Ctrl-C stops it).\n") // printf would mask the link's token.
	})
}

func (a *app) demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Short: "Serve the dashboard over a throw-away queue with live work", Args: arguments(0, 0),
		Example: "  jobmill demo --listen 127.0.0.1:9000",
	}
	var cfg dashboard.ServerConfig
	addListen(cmd, &cfg)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		server, err := a.newServer(cfg)
		if err != nil {
			return err
		}
		directory, err := os.MkdirTemp("", "jobmill-demo-")
		if err != nil {
			return err
		}
		err = a.runDemo(cmd.Context(), server, filepath.Join(directory, "demo.db"))
		if cmd.Context().Err() != nil {
			err = nil
		}
		return errors.Join(err, os.RemoveAll(directory))
	}
	return cmd
}

func (a *app) runDemo(ctx context.Context, server *dashboard.Server, path string) error {
	cfg := demo.Config{Clock: new(demo.Clock)}
	s, err := sqlitestore.Open(ctx, path, sqlitestore.Clock(cfg.Clock.Now))
	if err != nil {
		return err
	}
	defer s.Close()
	// The demo's jobs fail on purpose, so their log would read like a fault.
	q, err := queue.New(s, queue.Config{Telemetry: a.telemetry(slog.LevelError + 1)})
	if err != nil {
		return err
	}
	a.notef("Playing out an hour of a small shop's work...")
	if err := demo.Seed(ctx, q, cfg); err != nil {
		return err
	}
	a.notef("In another terminal, try: jobmill jobs failures --db %s", path)
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return demo.Run(ctx, q, cfg) })
	parts.Go(func() error { return a.serve(ctx, server, q, "Demo shop") })
	return parts.Wait()
}
