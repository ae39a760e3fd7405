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

// These are the arguments and the environment variables that this package reads.
const (
	ArgInstrumentationKey = "InstrumentationKey"
	ArgConnectionString   = "AppInsightsConnectionString"
	EnvConnectionString   = "APPLICATIONINSIGHTS_CONNECTION_STRING"
	EnvAuthentication     = "APPLICATIONINSIGHTS_AUTHENTICATION_STRING" // "Authorization=AAD", and perhaps ";ClientId=ID".
)

// Arguments are this package's arguments. A key replaces the connection string's own.
type Arguments struct {
	InstrumentationKey string `help:"export to this Application Insights resource"`
	ConnectionString   string `arg:"AppInsightsConnectionString" help:"the same; or set APPLICATIONINSIGHTS_CONNECTION_STRING"`
}

type dependencies struct {
	dig.In
	Arguments Arguments
	Getenv    argparse.Getenv `optional:"true"`
	RootCAs   RootCAs         `optional:"true"`
}

// wiring is the sender with the arguments that it came from. The sender is nil if they name no resource.
type wiring struct {
	*sender
	args   Arguments
	getenv argparse.Getenv
}

type checkDependencies struct {
	dig.In
	Wiring  wiring
	Resolve argparse.Resolver `optional:"true"`
	Tokens  Tokens            `optional:"true"`
}

// Provide adds the exporter to those of [telemetry.Provide]. It is on when it is given a key or a
// connection string. A secret in either, and the login to Microsoft Entra, wait for a member of the group
// "checks", since the vault and the credentials need the telemetry that this exporter is part of.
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
			return func(ctx context.Context) error { return in.Wiring.resolve(ctx, in.Resolve, in.Tokens) }
		}, dig.Group("checks")),
	)
}

func newWiring(in dependencies) (wiring, error) {
	if in.Getenv == nil {
		in.Getenv = os.Getenv
	}
	w := wiring{args: in.Arguments, getenv: in.Getenv}
	w.args.ConnectionString = cmp.Or(w.args.ConnectionString, in.Getenv(EnvConnectionString))
	if w.args == (Arguments{}) {
		return w, nil
	}
	w.sender = newSender(in.RootCAs)
	if strings.Contains(w.args.InstrumentationKey+w.args.ConnectionString, "$$") {
		return w, nil
	}
	connection, err := w.connection(w.args.InstrumentationKey, w.args.ConnectionString)
	if err != nil || connection.UseEntra {
		return w, err
	}
	return w, w.connect(connection)
}

func (w wiring) resolve(ctx context.Context, resolve argparse.Resolver, tokens Tokens) error {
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
	connection, err := w.connection(key, text)
	if err != nil {
		return err
	}
	connection.Tokens = tokens
	return w.connect(connection)
}

// connection puts together the key, the connection string and the environment.
func (w wiring) connection(key, text string) (Connection, error) {
	connection, err := ParseConnectionString(text)
	if err != nil {
		return connection, err
	}
	connection.InstrumentationKey = cmp.Or(key, connection.InstrumentationKey)
	if authentication := w.getenv(EnvAuthentication); authentication != "" {
		login, err := ParseConnectionString(authentication)
		if err != nil || !login.UseEntra {
			return connection, errors.New(EnvAuthentication +
				" must be Authorization=AAD, or Authorization=AAD;ClientId=ID")
		}
		connection.UseEntra, connection.ClientID = true, login.ClientID
	}
	return connection.inCloud(w.getenv)
}
