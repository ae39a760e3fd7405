package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

// withDatabase adds the flags that name a database. They take their variables late, so that help never shows one.
func (a *app) withDatabase(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.db, "db", "",
		"a SQLite file, PostgreSQL URL or SQL Server connection string (or set JOBMILL_DB)")
	cmd.Flags().StringVar(&a.schema, "schema", "",
		"the schema of the queue's tables on a server (or set JOBMILL_SCHEMA; default jobmill)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		for flag, value := range map[string]*string{"db": &a.db, "schema": &a.schema, "prefix": &a.prefix} {
			if !cmd.Flags().Changed(flag) {
				*value = a.getenv("JOBMILL_" + strings.ToUpper(flag))
			}
		}
		if a.product().isServer {
			a.secrets.Add(a.db)
		} else if a.db != "" && cmd.Flags().Changed("schema") {
			return errors.New("--schema is for PostgreSQL and SQL Server, and the database is a SQLite file; " +
				"did you mean --prefix?")
		}
		return nil
	}
	return cmd
}

func (a *app) withPrefix(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().StringVar(&a.prefix, "prefix", "",
		"the queue's Config.Prefix, where services share a database (or set JOBMILL_PREFIX)")
	return a.withDatabase(cmd)
}

type queueAction func(ctx context.Context, q *queue.Queue, args []string) error

// onQueue makes cmd run action on a queue that exists.
func (a *app) onQueue(cmd *cobra.Command, action queueAction) *cobra.Command {
	if cmd.Args == nil {
		cmd.Args = arguments(0, 0)
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		s, err := a.openExisting(cmd.Context())
		if err != nil {
			return err
		}
		cfg := queue.Config{MaxPayload: largestPayload} // An edited payload may be as large as the program's own.
		return a.useQueue(cmd.Context(), s, cfg, func(q *queue.Queue) error { return action(cmd.Context(), q, args) })
	}
	return a.withPrefix(cmd)
}

// useQueue calls use with a queue on s, and closes s afterwards.
func (a *app) useQueue(ctx context.Context, s store, cfg queue.Config, use func(*queue.Queue) error) (err error) {
	defer func() { err = errors.Join(err, s.Close()) }()
	cfg.Prefix, cfg.Telemetry = a.prefix, a.telemetry(slog.LevelWarn)
	q, err := queue.New(s, cfg)
	if err != nil {
		return err
	}
	if err := a.pointToOtherPrefixes(ctx, q); err != nil {
		return err
	}
	return use(q)
}

// place names the database without giving away a connection string.
func (a *app) place() string {
	if product := a.product(); product.isServer {
		return "the " + product.name + " schema " + cmp.Or(a.schema, pgstore.DefaultSchema)
	}
	return a.db
}

var errNoDatabase = errors.New("no database is named; give --db, or set JOBMILL_DB, to a SQLite file, " +
	"a PostgreSQL URL or a SQL Server connection string")

func (a *app) open(ctx context.Context, migrate bool) (store, error) {
	if a.db == "" {
		return nil, errNoDatabase
	}
	return a.product().open(ctx, migrate)
}

func (a *app) openExisting(ctx context.Context) (store, error) {
	s, err := a.open(ctx, false)
	switch {
	case errors.Is(err, queue.ErrNoSchema) && errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf(`there is no file %s; check the path, or create a queue there with "jobmill migrate"`, a.db)
	case errors.Is(err, queue.ErrNoSchema):
		return nil, pointToMigrate(err)
	}
	return s, err
}

func pointToMigrate(err error) error { return fmt.Errorf(`%w with "jobmill migrate"`, err) }

// openOrCreate opens the queue, or creates it if there is none. It never upgrades one of an older format.
func (a *app) openOrCreate(ctx context.Context) (store, error) {
	s, err := a.open(ctx, false)
	if errors.Is(err, queue.ErrFormatTooOld) {
		return nil, pointToMigrate(err)
	} else if !errors.Is(err, queue.ErrNoSchema) {
		return s, err
	}
	s, err = a.open(ctx, true)
	if err == nil {
		a.notef("Created a queue in %s.", a.place())
	}
	return s, err
}

// pointToOtherPrefixes keeps a wrong prefix from passing for an empty queue.
func (a *app) pointToOtherPrefixes(ctx context.Context, q *queue.Queue) error {
	jobs, _, err := q.Count(ctx, queue.Filter{})
	if err != nil || jobs > 0 {
		return err
	}
	others, err := q.Prefixes(ctx)
	others = slices.DeleteFunc(others, func(p string) bool { return p == q.Prefix() || p == queuebench.Prefix })
	if len(others) > 0 {
		a.notef("There are no jobs under the prefix %q, but the database also has %s; choose one with --prefix.",
			q.Prefix(), strings.Trim(fmt.Sprintf("%q", others), "[]"))
	}
	return err
}
