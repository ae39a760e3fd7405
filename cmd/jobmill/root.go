package main

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/work"
)

// version is set by the linker in release archives.
var version string

// exampleID stands for a job's id in help.
const exampleID = "01920b4e-7c3a-7def-8a12-3456789abcde"

// app is what all commands share.
type app struct {
	*console
	getenv             func(string) string
	db, prefix, schema string
	json               bool
}

func newApp(getenv func(string) string, console *console) *app {
	console.secrets.Add(getenv(dashboard.TokenVariable))
	return &app{console: console, getenv: getenv}
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "jobmill",
		Short: "Watch and operate a jobmill queue",
		Example: `  jobmill demo                          see the dashboard on a throw-away queue
  jobmill new mailer                    start a job of your own

  export JOBMILL_DB=jobs.db
  jobmill stats                         how does it stand?
  jobmill jobs failures                 what fails, and why?
  jobmill jobs retry --state failed     run it again`,
		Version:       buildVersion(),
		SilenceErrors: true, SilenceUsage: true,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.notes())
	root.SetFlagErrorFunc(flagError)
	add := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	add("Operate a queue:", a.dashboardCommand(), a.healthCommand(), a.statsCommand(), a.jobsCommand(), a.queuesCommand(),
		a.kindsCommand(), a.keysCommand(), a.recurringCommand(), a.nodesCommand(), a.enqueueCommand())
	add("Look after its database:",
		a.retentionCommand(), a.backupCommand(), a.restoreCommand(), a.compactCommand(), a.migrateCommand())
	add("Set up and try out:", a.checkCommand(), a.verifyCommand(), a.benchCommand(), a.demoCommand(), a.newCommand())
	return root
}

// group returns a command that only holds others. Left to itself, cobra would take a mistyped one for a request for help.
func group(use, short string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use: use, Short: short, SuggestionsMinimumDistance: 2,
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("unknown command %q; did you mean \"%s %s\"?", args[0], cmd.CommandPath(), near[0])
			}
			return usageError(cmd, fmt.Errorf("unknown command %q", args[0]))
		},
	}
	parent.AddCommand(commands...)
	return parent
}

func usageError(cmd *cobra.Command, err error) error {
	return fmt.Errorf("%w; see \"%s --help\"", err, cmd.CommandPath())
}

// arguments checks the number of a command's arguments.
// Its error repeats none of them, since a stray word may be part of a connection string that lacks its quotes.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; the form is: %s", cmd.UseLine())
		case len(args) > most:
			return fmt.Errorf("too many arguments; put quotes around one that has spaces. The form is: %s", cmd.UseLine())
		}
		return nil
	}
}

func (a *app) withJSON(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolVar(&a.json, "json", false, "print JSON, with secrets masked")
	return cmd
}

func (a *app) telemetry(level slog.Level) work.Telemetry {
	return work.Telemetry{
		Secrets: a.secrets, Logger: slog.New(slog.NewTextHandler(a.notes(), &slog.HandlerOptions{Level: level})),
	}
}

func buildVersion() string {
	built := ""
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		built = info.Main.Version
	}
	return cmp.Or(version, built, "unreleased")
}
