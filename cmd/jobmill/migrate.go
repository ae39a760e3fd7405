package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

func (a *app) migrateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "migrate", Short: "Create or upgrade the queue's tables", Args: arguments(0, 0),
		Example: `  jobmill migrate --db jobs.db
  jobmill migrate --print --schema jobs > jobmill.sql
  jobmill migrate --print --db postgres:// > jobmill.sql`,
	}
	printOnly := cmd.Flags().Bool("print", false,
		"print the SQL and open nothing; it is T-SQL unless --db names a SQLite file or starts with postgres://")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *printOnly {
			return a.printMigration()
		}
		s, err := a.open(cmd.Context(), false)
		outdated, outcome := errors.Is(err, queue.ErrNoSchema), "already has"
		if outdated {
			s, err = a.open(cmd.Context(), true)
			outcome = "now has"
		}
		if err != nil {
			return err
		}
		format := a.product().format
		return errors.Join(s.Close(), a.report(map[string]any{"format": format, "changed": outdated},
			"The queue in %s %s format %d.", a.place(), outcome, format))
	}
	a.withJSON(cmd).MarkFlagsMutuallyExclusive("print", "json")
	return a.withDatabase(cmd)
}

func (a *app) printMigration() error {
	product := a.product()
	if a.db == "" {
		product = a.sqlServer()
	}
	script, err := product.migrationSQL(a.schema)
	if err == nil {
		a.write(script + "\n")
	}
	return err
}
