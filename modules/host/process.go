package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// process is one run of a Program.
type process struct {
	*Program
	getenv            argparse.Getenv
	streams           Streams
	secrets           *redact.Secrets
	ownsDefaultLogger bool

	container *dig.Container // It is not safe for concurrent use, so after set-up only the loop touches it.
	sets      []*argparse.Set
	args      *argparse.Args
	core      core
	source    *settings.Source
	groups    groups
	owned     owned
}

// core is what the host itself takes from the container.
type core struct {
	dig.In
	Arguments Arguments
	Loop      loop.Config
	Telemetry work.Telemetry
	Pipeline  *telemetry.Pipeline
}

type declarations struct {
	dig.In
	Sets []*argparse.Set `group:"arguments"`
}

func newProcess(program *Program, getenv argparse.Getenv, stdout, stderr io.Writer) *process {
	if getenv == nil {
		getenv = func(string) string { return "" }
	}
	return &process{Program: program, getenv: getenv, streams: newStreams(stdout, stderr), secrets: &redact.Secrets{}}
}

func (p *process) run(ctx context.Context, tokens []string) int {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if err := p.wire(ctx); err != nil {
		return p.refuse(err)
	}
	err := p.parse(tokens)
	if err == nil && p.args.WantsHelp() {
		fmt.Fprint(p.streams.Stdout, p.help())
		return ExitSuccess
	}
	warnings := argparse.Warnings(p.args, p.sets...)
	if err == nil {
		err = work.Isolate(func() error { return argparse.Check(p.args, p.sets...) })
	}
	if err != nil {
		// A misspelt name is the usual reason for a missing one.
		return p.refuse(err, append(warnings, "-Help lists the arguments")...)
	}
	if err := p.invoke(func(c core) { p.core = c }); err != nil {
		return p.refuse(err)
	}
	log := p.core.Telemetry.Log()
	if p.ownsDefaultLogger {
		slog.SetDefault(log)
	}
	for _, warning := range warnings {
		log.Warn(warning)
	}
	if p.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") != "" && !p.core.Pipeline.Exports("otlp") {
		log.Info("OTEL_EXPORTER_OTLP_ENDPOINT is set, but nothing is sent there: otlp.Provide is missing, " +
			"or OTEL_* variables turn it off")
	}
	if !p.serve(ctx, stop) {
		return ExitFailure
	}
	return ExitSuccess
}

// wire checks the graph, fills the real container and collects the declared arguments.
func (p *process) wire(ctx context.Context) error {
	if err := p.dryRun(); err != nil {
		return err
	}
	p.container = dig.New(dig.DeferAcyclicVerification())
	if err := work.Isolate(func() error { return p.fill(ctx, p.container) }); err != nil {
		return err
	}
	return p.invoke(func(d declarations) { p.sets = d.Sets })
}

// refuse reports, in plain lines, why the program cannot start.
func (p *process) refuse(err error, hints ...string) int {
	text := strings.Join(append([]string{p.secrets.Mask(err.Error())}, hints...), "\n")
	for line := range strings.SplitSeq(redact.SpellOut(text, "\n"), "\n") {
		if !strings.HasPrefix(line, " ") {
			line = p.name + ": " + line
		}
		fmt.Fprintln(p.streams.Stderr, line)
	}
	return ExitFailure
}

// serve runs the loop and the services until ctx ends, shuts down, and reports whether all went well.
func (p *process) serve(ctx context.Context, stop context.CancelCauseFunc) bool {
	s := newSupervisor(ctx, stop, p.core.Telemetry)
	status := p.core.Pipeline.Status()
	// Set-up is a source like the loop, so that a constructor that hangs cannot outlast the deadline.
	s.start(Sources, func(loopCtx context.Context) error {
		defer stop(errFinished)
		runJob, err := p.setUp(s)
		if err != nil && ctx.Err() != nil && !p.core.Loop.Once {
			return nil
		}
		if err == nil {
			err = runJob(loopCtx)
		}
		if _, logged := errors.AsType[*loop.PassError](err); logged {
			s.failed.Store(true)
		} else if err != nil {
			status.SetExitCode(ExitFailure)
			s.fail(string(loop.FailedToInitialize), err)
		}
		return nil
	})
	<-ctx.Done()
	status.SetStopping()
	if cause := context.Cause(ctx); !errors.Is(cause, errFinished) {
		p.core.Telemetry.Log().Info("shutting down", "cause", cause)
	}
	return s.shutDown(time.Duration(p.core.Arguments.ShutdownTimeoutSeconds)*time.Second, p.owned.close)
}

var errFinished = errors.New("the job has finished")

// setUp builds the long-lived parts, starts the support services and returns what runs the loop.
func (p *process) setUp(s *supervisor) (task, error) {
	// Clean-up comes first, so that it is known even if a service cannot be built.
	for _, step := range []any{s.setFlushers, s.setClosers, func(source *settings.Source, g groups) {
		p.source = source
		p.groups = g
	}} {
		if err := p.invoke(step); err != nil {
			return nil, err
		}
	}
	g, cfg, status := p.groups, p.core.Loop, p.core.Pipeline.Status()
	if p.newJob == nil && !cfg.Once && len(withoutNil(g.Sources, g.Channels, g.Workers, g.Support)) == 0 {
		return nil, errors.New("there is nothing to run; pass host.Main a job's constructor or a service")
	}
	s.start(Support, g.Support...)
	startServices := sync.OnceFunc(func() {
		s.start(Workers, g.Workers...)
		s.start(Channels, g.Channels...)
		s.start(Sources, g.Sources...)
	})
	checksOnly := p.newJob == nil && cfg.Once
	cfg.Name = p.name
	cfg.OnInit = func(err error) {
		if err == nil && !checksOnly {
			startServices()
		}
		status.SetInitialized(err == nil)
	}
	cfg.OnPass = func(pass loop.Pass) {
		switch {
		case pass.Outcome == loop.Succeeded:
			status.SetExitCode(ExitSuccess)
		case pass.Failed(), pass.Outcome == loop.Interrupted && cfg.Once:
			status.SetExitCode(ExitFailure)
		}
	}
	job, err := loop.New(p.initialize, cfg)
	if err != nil {
		return nil, err
	}
	if p.core.Arguments.OneRunner != "" {
		return p.oneRunner(job, cfg)
	}
	return job.Run, nil
}
