// Package host turns constructors into a running process: it reads the command line, wires a dig
// container, runs the job's loop beside the modules' services, and shuts down in stages.
//
//	func main() { host.Main(newJob, argparse.Declare(Options{}), openStore, queue.Provide) }
package host

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/jobmill/jobmill/modules/telemetry"
)

// These are the exit codes.
const (
	ExitSuccess = 0
	ExitFailure = 1
)

// Program is a job and its providers. It holds no state, so tests may run it many times at once.
type Program struct {
	newJob    any
	providers []any
	name      string
	about     string
	defaults  []string
}

// New describes a program. Mistakes in it are reported by [Program.Check], and when it is run.
//
// newJob is the Init step: a function that returns a [loop.Job], and optionally an error. Its
// parameters come from the container. It is nil for a program that has only services.
//
// Each provider is one of:
//   - a func(*dig.Container) error, such as a module's Provide. It must only register constructors,
//     as it is also called for a dry run.
//   - a plain constructor. It is called at most once with success, when its result is first needed.
//     A result with a Close method is closed at exit, the last one built first.
//   - an [Option].
//
// The host itself provides the loop, settings, secretinject, telemetry and its Application Insights
// exporter, and each *[settings.Section] that newJob or a plain constructor takes.
//
// A constructor may take a [context.Context], which ends when the process is told to stop, and for
// newJob also when its job is closed.
func New(newJob any, providers ...any) *Program {
	p := &Program{newJob: newJob, name: telemetry.ExecutableName()}
	for _, provider := range providers {
		if option, ok := provider.(Option); ok {
			option(p)
		} else {
			p.providers = append(p.providers, provider)
		}
	}
	return p
}

// Main is New(newJob, providers...).Main().
func Main(newJob any, providers ...any) { New(newJob, providers...).Main() }

// Main runs p as this process, and exits. The first SIGINT or SIGTERM starts the shutdown, and the
// second exits at once. The program's logger becomes slog's default.
func (p *Program) Main() {
	ctx, stop := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go func() {
		stop(fmt.Errorf("received the signal %q", <-signals))
		<-signals
		fmt.Fprintf(os.Stderr, "%s: second signal; exiting without waiting for running work\n", p.name)
		os.Exit(ExitFailure)
	}()
	proc := newProcess(p, os.Getenv, os.Stdout, os.Stderr)
	proc.ownsDefaultLogger = true
	os.Exit(proc.run(ctx, os.Args[1:]))
}

// Run runs p until it is done or ctx ends, shuts it down and returns the exit code. It touches no
// process-wide state. args exclude the program's name; a nil getenv is an empty environment.
func (p *Program) Run(ctx context.Context, args []string, getenv func(string) string, stdout, stderr io.Writer) int {
	return newProcess(p, getenv, stdout, stderr).run(ctx, args)
}

// Check reports a missing dependency, a cycle or a malformed provider, and calls no constructor.
func (p *Program) Check() error { return newProcess(p, nil, io.Discard, io.Discard).dryRun() }

// Option adjusts a [Program]. Pass it among the providers.
type Option func(*Program)

// Name sets the job's name in help, errors and telemetry. The default is the executable's name.
func Name(name string) Option { return func(p *Program) { p.name = name } }

// About sets the text at the top of -Help.
func About(text string) Option { return func(p *Program) { p.about = text } }

// Defaults changes the defaults of any declared arguments, given as on a command line:
//
//	host.Defaults("-Interval", "60", "-LogLevel", "warn")
func Defaults(args ...string) Option {
	return func(p *Program) { p.defaults = append(p.defaults, args...) }
}
