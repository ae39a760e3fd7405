// Package telemetry gives a job its logs, traces, metrics, heartbeat and health endpoints.
//
// Secrets are masked before anything leaves. Exporters send in the background and drop what they
// cannot send, so a dead collector never holds a job up. Packages otlp, prometheus and appinsights
// each make an [Exporter].
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// These are the names of dimensions and log attributes.
const (
	JobName         = "JobName"
	InstanceName    = "InstanceName"
	MachineName     = "MachineName"
	ProcessID       = "ProcessId"
	SourceContext   = "SourceContext"
	JobLoopExitCode = "JobLoopExitCode"
	FailingServices = "FailingServices"
)

const (
	defaultHeartbeat = 15 * time.Minute
	defaultFlush     = 5 * time.Second
	flushPatience    = 20 * time.Millisecond // After this, a flush asks whether anyone is listening.
)

// Dimensions label all of a job's telemetry. They win over JobName and InstanceName.
type Dimensions map[string]string

// Config describes a [Pipeline]. The zero value logs text to stderr, and exports nothing.
type Config struct {
	JobName      string // Empty means the executable's name.
	InstanceName string // Empty means JobName.
	Dimensions   Dimensions

	Console   io.Writer       // Nil means os.Stderr.
	LogFormat string          // Of the console. Empty means FormatText.
	LogLevel  slog.Level      // Of the console. Exporters get Info and up, whatever it is.
	Secrets   *redact.Secrets // The values to mask. Nil means a new, empty set.

	Exporters         []Exporter
	TrackDependencies bool          // Turns on [Pipeline.Dependencies].
	HeartbeatInterval time.Duration // Zero means 15 min.
	FlushTimeout      time.Duration // The longest that Shutdown waits for collectors. Zero means 5 s.
}

// Pipeline is a process's telemetry. It is safe for concurrent use.
type Pipeline struct {
	cfg     Config
	status  Status
	console *slog.Logger // For what must not be exported, such as the failures of exporters.
	logger  *slog.Logger
	export  *export // Nil without exporters.
}

// New checks cfg and returns a Pipeline. With exporters, it starts their goroutines, which
// [Pipeline.Shutdown] ends.
func New(cfg Config) (*Pipeline, error) {
	switch {
	case cfg.HeartbeatInterval < 0 || cfg.FlushTimeout < 0:
		return nil, errors.New("telemetry: HeartbeatInterval or FlushTimeout is negative; set it above 0, " +
			"or omit it for the default")
	case !slices.Contains([]string{"", FormatText, FormatJSON}, cfg.LogFormat):
		return nil, fmt.Errorf("telemetry: LogFormat is %q; use text or json", cfg.LogFormat)
	case cfg.Console == nil:
		cfg.Console = os.Stderr
	}
	cfg.JobName = cmp.Or(cfg.JobName, ExecutableName())
	cfg.Secrets = cmp.Or(cfg.Secrets, &redact.Secrets{})
	cfg.HeartbeatInterval = cmp.Or(cfg.HeartbeatInterval, defaultHeartbeat)
	cfg.FlushTimeout = cmp.Or(cfg.FlushTimeout, defaultFlush)
	cfg.Exporters = slices.DeleteFunc(slices.Clone(cfg.Exporters), Exporter.isZero)

	// A person at a terminal knows which job and machine it is, so text shows only what was set by hand.
	chosen := Dimensions{}
	if cfg.InstanceName != "" {
		chosen[InstanceName] = cfg.InstanceName
	}
	maps.Copy(chosen, cfg.Dimensions)
	all := Dimensions{JobName: cfg.JobName, InstanceName: cfg.JobName}
	maps.Copy(all, chosen)
	machine, _ := os.Hostname() // An empty name is no reason to stop.
	ofLogs := append(all.attrs(), slog.String(MachineName, machine), slog.Int(ProcessID, os.Getpid()))
	ofConsole := chosen.attrs()
	if cfg.LogFormat == FormatJSON {
		ofConsole = ofLogs
	}

	p := &Pipeline{cfg: cfg}
	console := MaskLogs(Console(cfg.Console, cfg.LogFormat, cfg.LogLevel), cfg.Secrets).WithAttrs(ofConsole)
	p.console = slog.New(console)
	p.logger = p.console
	if len(cfg.Exporters) > 0 {
		var err error
		p.export, err = newExport(p, all, machine, ofLogs)
		if err != nil {
			return nil, fmt.Errorf("telemetry: %w", err)
		}
		p.logger = slog.New(slog.NewMultiHandler(console, p.export.logger.Handler()))
	}
	return p, nil
}

func (d Dimensions) attrs() []slog.Attr {
	var attrs []slog.Attr
	for _, name := range slices.Sorted(maps.Keys(d)) {
		attrs = append(attrs, slog.String(name, d[name]))
	}
	return attrs
}

// ExecutableName returns the name of the running program, which is a job's default name.
func ExecutableName() string {
	if len(os.Args) == 0 {
		return "job"
	}
	return strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
}

// Source returns a logger whose records name the part of the program that wrote them.
func Source(logger *slog.Logger, name string) *slog.Logger { return logger.With(SourceContext, name) }

// Logger returns the logger that writes to the console and to the exporters.
func (p *Pipeline) Logger() *slog.Logger { return p.logger }

// Exports reports whether p has an exporter of that name.
func (p *Pipeline) Exports(name string) bool {
	return slices.ContainsFunc(p.cfg.Exporters, func(e Exporter) bool { return e.Name == name })
}

// Status returns the job's state, which the heartbeat and /readyz report.
func (p *Pipeline) Status() *Status { return &p.status }

// Work returns what triggers report to. Its providers are nil where no exporter would hear them.
func (p *Pipeline) Work() work.Telemetry {
	t := work.Telemetry{Logger: p.logger, Secrets: p.cfg.Secrets, Health: &p.status.health}
	if p.export != nil && p.export.traces != nil {
		t.Traces = p.export.traces
	}
	if p.export != nil && p.export.metrics != nil {
		t.Metrics = guardedMeters{p.export.metrics, p.export.callbacks}
	}
	return t
}

// Dependencies returns what outbound calls report to.
func (p *Pipeline) Dependencies() Dependencies {
	if !p.cfg.TrackDependencies {
		return Dependencies{}
	}
	t := p.Work()
	return Dependencies{Traces: t.Traces, Metrics: t.Metrics}
}

// Shutdown sends a last heartbeat and whatever is still buffered, and waits for that no longer than
// [Config.FlushTimeout]. Afterwards only the console works.
func (p *Pipeline) Shutdown(ctx context.Context) error {
	if p.export == nil {
		return nil
	}
	p.beat(ctx)
	ctx, cancel := context.WithTimeoutCause(ctx, p.cfg.FlushTimeout,
		errors.New("a collector did not answer in time; if it is only slow, raise -"+ArgTelemetryFlushSeconds))
	defer cancel()
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	defer time.AfterFunc(flushPatience, func() {
		if allUnreachable(ctx, p.cfg.Exporters) {
			giveUp(errors.New("no collector can be reached"))
		}
	}).Stop()
	return p.export.shutdown(ctx)
}
