package telemetry

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"time"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// These are the arguments that this module reads.
const (
	ArgLogLevel                 = "LogLevel"
	ArgLogFormat                = "LogFormat"
	ArgInstanceName             = InstanceName
	ArgHeartbeatIntervalSeconds = "HeartbeatIntervalSeconds"
	ArgEnableDependencyTracking = "EnableDependencyTracking"
	ArgTelemetryFlushSeconds    = "TelemetryFlushSeconds"
	ArgHealthAddress            = "HealthAddress"
)

// Group is the dig value group of [Exporter] values.
const Group = "exporters"

// Arguments are this module's arguments.
type Arguments struct {
	LogLevel                 string `oneof:"debug,info,warn,error" help:"the least level logged to stderr"`
	LogFormat                string `oneof:"text,json" help:"the format of logs on stderr"`
	InstanceName             string `help:"tells this deployment's telemetry from others of the job (default: the job's name)"`
	HeartbeatIntervalSeconds int32  `min:"1" help:"the time between heartbeats"`
	EnableDependencyTracking bool   `help:"export spans and metrics of outbound SQL and HTTP calls"`
	TelemetryFlushSeconds    int32  `min:"1" help:"the longest wait for collectors at exit"`
	HealthAddress            string `help:"serve /healthz, /readyz and /metrics here, such as 127.0.0.1:8080"`
}

// Process is what a host tells this module. The zero value is the executable's name and os.Stderr.
type Process struct {
	Name   string
	Stderr io.Writer
}

type dependencies struct {
	dig.In
	Arguments  Arguments
	Process    Process         `optional:"true"`
	Dimensions Dimensions      `optional:"true"`
	Secrets    *redact.Secrets `optional:"true"`
	Exporters  []Exporter      `group:"exporters"`
}

// Provide adds a *[Pipeline] with its *[slog.Logger], [work.Telemetry] and [Dependencies]; the
// heartbeat and the listener to the group "support"; and Shutdown to "flushers". They need an
// *[argparse.Args], and use the container's [Dimensions] if it has any.
func Provide(c *dig.Container) error {
	defaults := Arguments{
		LogLevel: "info", LogFormat: FormatText,
		HeartbeatIntervalSeconds: int32(defaultHeartbeat / time.Second),
		TelemetryFlushSeconds:    int32(defaultFlush / time.Second),
	}
	return errors.Join(
		argparse.DeclareModule("Telemetry", defaults)(c),
		c.Provide(newFromContainer),
		c.Provide(func(p *Pipeline) (*slog.Logger, work.Telemetry, Dependencies) {
			return p.Logger(), p.Work(), p.Dependencies()
		}),
		c.Provide(services, dig.Group("support,flatten")),
		c.Provide(func(p *Pipeline) func(context.Context) error { return p.Shutdown }, dig.Group("flushers")),
	)
}

func newFromContainer(in dependencies) (*Pipeline, error) {
	cfg := Config{
		JobName: in.Process.Name, InstanceName: in.Arguments.InstanceName, Dimensions: in.Dimensions,
		Console: in.Process.Stderr, LogFormat: in.Arguments.LogFormat, Secrets: in.Secrets,
		Exporters: in.Exporters, TrackDependencies: in.Arguments.EnableDependencyTracking,
		HeartbeatInterval: time.Duration(in.Arguments.HeartbeatIntervalSeconds) * time.Second,
		FlushTimeout:      time.Duration(in.Arguments.TelemetryFlushSeconds) * time.Second,
	}
	if err := cfg.LogLevel.UnmarshalText([]byte(in.Arguments.LogLevel)); err != nil {
		return nil, err
	}
	return New(cfg)
}

// services listens at once, so that a port in use stops the program before its job has begun.
func services(p *Pipeline, args Arguments) ([]func(context.Context) error, error) {
	var all []func(context.Context) error
	if p.export != nil {
		all = append(all, p.RunHeartbeat)
	}
	if args.HealthAddress == "" {
		return all, nil
	}
	if _, _, err := net.SplitHostPort(args.HealthAddress); err != nil {
		return nil, fmt.Errorf("-%s must be host:port, or :port for every interface", ArgHealthAddress)
	}
	listener, err := net.Listen("tcp", args.HealthAddress)
	if err != nil {
		return nil, fmt.Errorf("-%s: %w", ArgHealthAddress, err)
	}
	return append(all, func(ctx context.Context) error { return p.Serve(ctx, listener) }), nil
}
