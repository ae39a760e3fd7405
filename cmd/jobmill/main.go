// Command jobmill watches and operates a durable queue in SQLite, PostgreSQL or SQL Server, checks settings
// files and starts new jobs. Run "jobmill help" for its commands.
package main

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)   // A second signal ends the process at once.
	signal.Ignore(syscall.SIGPIPE) // When its reader leaves, enqueue must still say what it has stored.
	os.Exit(run(ctx, os.Args[1:], os.Getenv, os.Stdin, os.Stdout, os.Stderr))
}

// run returns the exit code.
func run(ctx context.Context, args []string, getenv func(string) string, stdin io.Reader, stdout, stderr io.Writer) int {
	return newApp(getenv, newConsole(stdin, stdout, stderr)).run(ctx, args)
}

func (a *app) run(ctx context.Context, args []string) int {
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // Cobra takes nil for os.Args.
	err := root.ExecuteContext(ctx)
	if err == nil && errors.Is(a.writeErr, syscall.EPIPE) {
		return 1 // The reader, such as head, has had enough.
	} else if err == nil {
		err = a.writeErr
	}
	if errors.Is(err, context.Canceled) && err.Error() == context.Canceled.Error() {
		err = errors.New("interrupted")
	}
	if err != nil {
		a.notef("jobmill: %v", rewordFlagGroups(err))
		return 1
	}
	return 0
}
