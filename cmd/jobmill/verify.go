package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queueverify"
	"github.com/jobmill/jobmill/modules/work"
)

// verifyNodes is how many nodes contend in the checks.
const verifyNodes = 3

// serverStore is a store whose tables are in a schema on a server.
type serverStore interface {
	Describe(context.Context) (map[string]string, error)
	DropSchema(context.Context) error
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "verify", Short: "Check that the queue works on your own database", Args: arguments(0, 0),
		Long: `Check that the queue works on your own database. Three nodes contend in a short workload that uses every
statement, and each result is checked. On SQL Server it also checks the statements' plans, which needs the right SHOWPLAN.

It works in a schema of its own, or for SQLite in a file beside the one named, and removes that afterwards.
So it touches none of your jobs, and needs the right to create a schema.`,
		Example: `  jobmill verify --db "Server=db;Database=app;User ID=app;Password=..."`,
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if a.db == "" {
			return errNoDatabase
		}
		if cmd.Flags().Changed("schema") {
			return errors.New("verify makes a schema of its own; leave out --schema")
		}
		if err := a.verifyApart(cmd.Context()); err != nil {
			return fmt.Errorf("the queue is not verified on this database: %w", err)
		}
		a.printf("\nThe queue works on this database.")
		return nil
	}
	return a.withDatabase(cmd)
}

// verifyApart points the app at tables that it throws away afterwards.
func (a *app) verifyApart(ctx context.Context) (err error) {
	a.schema = "jobmill_verify_" + strings.ToLower(rand.Text()[:10])
	if !a.product().isServer {
		dir, err := os.MkdirTemp(filepath.Dir(a.db), "jobmill-verify-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		a.db = filepath.Join(dir, "jobs.db")
	}
	first, err := a.open(ctx, true)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, first.Close()) }()
	a.printf("%s, in %s", a.product().name, a.place())
	if server, ok := first.(serverStore); ok {
		defer func() { err = errors.Join(err, a.dropSchema(ctx, server)) }()
		if err := a.describe(ctx, server); err != nil {
			return err
		}
	}
	a.printf("")
	return errors.Join(a.runChecks(ctx, first), a.checkPlans(ctx, first))
}

func (a *app) dropSchema(ctx context.Context, server serverStore) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	if err := server.DropSchema(ctx); err != nil {
		return fmt.Errorf("the schema %s is left behind, so drop it by hand: %w", a.schema, err)
	}
	return nil
}

func (a *app) describe(ctx context.Context, server serverStore) error {
	settings, err := server.Describe(ctx)
	var rows [][]string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		rows = append(rows, []string{"  " + name, settings[name]})
	}
	a.table(rows)
	return err
}

func (a *app) runChecks(ctx context.Context, first store) error {
	stores := []queue.Store{first}
	for len(stores) < verifyNodes {
		next, err := a.open(ctx, false)
		if err != nil {
			return err
		}
		defer next.Close()
		stores = append(stores, next)
	}
	// Some jobs fail on purpose, and their log would read like a fault.
	return queueverify.Run(ctx, stores,
		work.Telemetry{Secrets: a.secrets, Logger: slog.New(slog.DiscardHandler)}, a.printResult)
}

func (a *app) checkPlans(ctx context.Context, s store) error {
	planner, ok := s.(interface{ CheckPlans(context.Context) error })
	if !ok {
		return nil
	}
	const name = "Every statement compiles, and seeks"
	began := time.Now()
	err := planner.CheckPlans(ctx)
	if errors.Is(err, errors.ErrUnsupported) {
		a.printf("not run  %s: %v", name, err)
		return nil
	}
	a.printResult(queueverify.Result{Name: name, Took: time.Since(began), Err: err})
	if err != nil {
		return errors.New("the check of the plans failed")
	}
	return nil
}

func (a *app) printResult(result queueverify.Result) {
	if result.Err != nil {
		a.printf("FAILED   %s", result.Name)
		a.printIndented(result.Err.Error())
		return
	}
	a.printf("ok       %s (%.1f s)", result.Name, result.Took.Seconds())
}
