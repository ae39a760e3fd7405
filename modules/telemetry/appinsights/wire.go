package appinsights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/telemetry"
)

// The arguments and the environment variable that this package reads.
const (
	ArgInstrumentationKey = "InstrumentationKey"
	ArgConnectionString   = "AppInsightsConnectionString"
	EnvConnectionString   = "APPLICATIONINSIGHTS_CONNECTION_STRING"
)

// Arguments are this package's arguments. A key replaces the connection string's own.
type Arguments struct {
	InstrumentationKey string `help:"export to this Application Insights resource"`
	ConnectionString   string `arg:"AppInsightsConnectionString" help:"the same, by connection string (default: APPLICATIONINSIGHTS_CONNECTION_STRING)"`
}

type dependencies struct {
	dig.In
	Arguments Arguments
	Getenv    argparse.Getenv `optional:"true"`
}

// wiring is the sender with the arguments that it came from. The sender is nil if they name no resource.
type wiring struct {
	*sender
	args Arguments
}

type checkDependencies struct {
	dig.In
	Wiring  wiring
	Resolve argparse.Resolver `optional:"true"`
}

// Provide adds the exporter to those of [telemetry.Provide]. It is on when it is given a key or a
// connection string. A secret in either is resolved by a member of the group "checks", since reading
// the vault needs the telemetry that this exporter is part of.
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Telemetry", Arguments{})(c),
		c.Provide(newWiring),
		c.Provide(func(w wiring) telemetry.Exporter {
			if w.sender == nil {
				return telemetry.Exporter{}
			}
			return w.exporter()
		}, dig.Group(telemetry.Group)),
		c.Provide(func(in checkDependencies) func(context.Context) error {
			return func(ctx context.Context) error { return in.Wiring.resolve(ctx, in.Resolve) }
		}, dig.Group("checks")),
	)
}

func newWiring(in dependencies) (wiring, error) {
	if in.Getenv == nil {
		in.Getenv = os.Getenv
	}
	w := wiring{args: in.Arguments}
	w.args.ConnectionString = cmp.Or(w.args.ConnectionString, in.Getenv(EnvConnectionString))
	if w.args == (Arguments{}) {
		return w, nil
	}
	w.sender = newSender()
	if strings.Contains(w.args.InstrumentationKey+w.args.ConnectionString, "$$") {
		return w, nil
	}
	return w, w.resolve(context.Background(), nil)
}

func (w wiring) resolve(ctx context.Context, resolve argparse.Resolver) error {
	if w.sender == nil {
		return nil
	}
	key, text := w.args.InstrumentationKey, w.args.ConnectionString
	if resolve != nil {
		var keyErr, textErr error
		key, keyErr = resolve(ctx, key)
		text, textErr = resolve(ctx, text)
		if err := cmp.Or(keyErr, textErr); err != nil {
			return fmt.Errorf("-%s or -%s cannot be read: %w", ArgInstrumentationKey, ArgConnectionString, err)
		}
	}
	connection, err := ParseConnectionString(text)
	if err != nil {
		return err
	}
	connection.InstrumentationKey = cmp.Or(key, connection.InstrumentationKey)
	return w.connect(connection)
}
