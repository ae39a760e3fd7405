package broker

import (
	"context"
	"fmt"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

// Dependencies are what a broker's provider takes from a container.
type Dependencies struct {
	dig.In
	Settings    *settings.Settings `optional:"true"`
	Credentials *credential.Cache  `optional:"true"`
	Telemetry   work.Telemetry     `optional:"true"`
}

// Bind fills cfg from section, and gives connection, which is part of cfg, the container's credential
// and roots. From then on it follows the settings: see [Connection.Current].
func (d Dependencies) Bind(section string, cfg any, connection *Connection) error {
	bound, err := d.connection(context.Background(), section, *connection)
	if err != nil {
		return err
	}
	err = d.Settings.Bind(context.Background(), section, cfg)
	*connection = bound
	return err
}

// Idle returns the service that stands in for an optional consumer without a connection.
func (d Dependencies) Idle(section string) func(context.Context) error {
	return func(ctx context.Context) error {
		d.Telemetry.Log().InfoContext(ctx,
			"a consumer is off, because its section has no ConnectionString or Namespace", "section", section)
		<-ctx.Done()
		return nil
	}
}

func (d Dependencies) connection(ctx context.Context, section string, defaults Connection) (Connection, error) {
	c := defaults
	c.reload = func(ctx context.Context) (Connection, error) { return d.connection(ctx, section, defaults) }
	if err := d.Settings.Bind(ctx, section, &c); err != nil || d.Credentials == nil {
		return c, err
	}
	if c.TLS == nil {
		c.TLS = d.Credentials.TLSConfig()
	}
	c.cloud = d.Credentials.Cloud
	endpoint, invalid := c.parse()
	if invalid != nil || endpoint.ConnectionString != "" || c.Credential != nil {
		return c, nil // Whoever uses an invalid connection says why.
	}
	var err error
	c.Credential, err = d.Credentials.DefaultOr(c.ManagedIdentityClientID)
	return c, err
}

// ProvideSender returns a provider of the sender that build makes from section, which adds its Close to the group
// "closers". A nil sender is one that is off.
func ProvideSender[S interface{ Close(context.Context) error }](
	section string, build func(Dependencies) (S, error),
) func(*dig.Container) error {
	construct := func(in Dependencies) (S, error) {
		sender, err := build(in)
		if err != nil {
			err = fmt.Errorf("section %s: %w", section, err)
		}
		return sender, err
	}
	return func(c *dig.Container) error {
		if err := c.Provide(construct); err != nil {
			return fmt.Errorf("section %s: a program has one sender for each type of item, so define another type: %w",
				section, err)
		}
		return c.Provide(func(sender S) func(context.Context) error { return sender.Close }, dig.Group("closers"))
	}
}

// BindSender fills cfg, of which sending is a part, from section. It reports whether the sender is on.
func (d Dependencies) BindSender(section string, cfg any, sending *Sending) (on bool, _ error) {
	sending.Telemetry = sending.Telemetry.Or(d.Telemetry)
	err := d.Bind(section, cfg, &sending.Connection)
	return err == nil && (sending.IsSet() || !sending.Optional), err
}
