package broker

import (
	"context"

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
		d.Telemetry.Log().InfoContext(ctx, "a consumer is off, because its section has no ConnectionString or Namespace", "section", section)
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
	var err error
	switch endpoint, invalid := c.parse(); {
	case invalid != nil, endpoint.ConnectionString != "", c.Credential != nil:
	case c.ManagedIdentityClientID != "":
		c.Credential, err = d.Credentials.Get(credential.Managed(c.ManagedIdentityClientID))
	default:
		c.Credential, err = d.Credentials.Default()
	}
	return c, err
}
