package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
)

// onFile makes cmd run action on a SQLite file. For a server, it names the tool that does the same there.
func (a *app) onFile(cmd *cobra.Command, action func(args []string) error) *cobra.Command {
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if a.db == "" {
			return errors.New("no database is named; give --db, or set JOBMILL_DB, to a SQLite file")
		}
		if product := a.product(); product.isServer {
			return fmt.Errorf("%s is for a SQLite file; on %s, use %s", cmd.Name(), product.name, product.tools[cmd.Name()])
		}
		for _, path := range append([]string{a.db}, args...) {
			if err := checkFilePath(path); err != nil {
				return err
			}
		}
		return action(args)
	}
	a.withDatabase(a.withJSON(cmd))
	cmd.Flags().Lookup("db").Usage = "a SQLite file (or set JOBMILL_DB)"
	cmd.Flags().Lookup("schema").Hidden = true
	return cmd
}

// checkFilePath refuses what is not the path of a file. Its error does not repeat the text, which may hold a password.
func checkFilePath(path string) error {
	if path == "" || path == "-" || strings.Contains(path, "://") || sqlserverstore.IsConnectionString(path) {
		return errors.New("give the path of a file on this machine, such as copy.db")
	}
	return nil
}

func (a *app) backupCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "backup COPY", Short: "Copy a SQLite database to a new file, while workers run", Args: arguments(1, 1),
		Long: `Copy a SQLite database, with your own tables in it, to a new file. Workers can go on meanwhile.
The copy shows one moment, and is checked before it gets its name. No file is ever overwritten.`,
		Example: `  jobmill backup --db jobs.db copy.db`,
	}
	return a.onFile(cmd, func(args []string) error {
		target := args[0]
		if err := sqlitestore.Backup(cmd.Context(), a.db, target); err != nil {
			return err
		}
		info, err := os.Stat(target)
		if err != nil {
			return err
		}
		return a.report(map[string]any{"file": target, "bytes": info.Size()},
			"Copied %s to %s (%s), and checked the copy.", a.db, target, size(info.Size()))
	})
}

func (a *app) restoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "restore COPY", Short: "Put a backup in the place of a SQLite database", Args: arguments(1, 1),
		Long: `Put a backup in the place of a SQLite database. Stop every program that uses the database first.
The backup is checked, and stays as it is. The database that it replaces is kept beside it, under another name.`,
		Example: `  jobmill restore --db jobs.db copy.db`,
	}
	return a.onFile(cmd, func(args []string) error {
		kept, err := sqlitestore.Restore(cmd.Context(), args[0], a.db)
		if err != nil {
			return err
		}
		sentence := fmt.Sprintf("Restored %s from %s.", a.db, args[0])
		if kept != "" {
			sentence += fmt.Sprintf("\nWhat was there is kept as %s; delete it when you no longer need it.", kept)
		}
		return a.report(map[string]string{"file": a.db, "kept": kept}, "%s", sentence)
	})
}

func (a *app) compactCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "compact", Short: "Shrink a SQLite file to what it holds", Args: arguments(0, 0),
		Long: `Shrink a SQLite file to what it holds. SQLite reuses the space of deleted jobs, but never gives it back.
This needs free disk space of twice the new size. An interruption loses nothing.

With --while-in-use, every enqueue and outcome waits until it is done. If that takes longer than a worker's lease,
the worker's running jobs are stopped and run again. A backup takes about as long, so time one first.`,
		Example: `  jobmill compact --db jobs.db`,
	}
	var cfg sqlitestore.CompactConfig
	cmd.Flags().BoolVar(&cfg.WhileInUse, "while-in-use", false, "go ahead though programs have the database open")
	return a.onFile(cmd, func([]string) error {
		before, after, err := sqlitestore.Compact(cmd.Context(), a.db, cfg)
		if errors.Is(err, sqlitestore.ErrInUse) {
			return fmt.Errorf("%w, or add --while-in-use to make their writes wait", err)
		}
		if err != nil {
			return err
		}
		return a.report(map[string]int64{"bytes_before": before, "bytes_after": after},
			"Compacted %s from %s to %s.", a.db, size(before), size(after))
	})
}
