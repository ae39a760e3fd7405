package pgstore

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

// The settings sections that [Provide] reads.
const (
	Section        = "QueueDb"        // ConnectionString, Schema and NoMigrate.
	SectionReplica = "QueueReplicaDb" // ConnectionString, if lists and counts are to come from a replica.
)

type section struct {
	ConnectionString string
	Schema           string
	NoMigrate        bool
}

type dependencies struct {
	dig.In
	Settings  *settings.Settings
	Password  Password        `optional:"true"`
	Context   context.Context `optional:"true"`
	Telemetry work.Telemetry  `optional:"true"`
}

// Provide adds a *[Store], also as the [queue.Store] and [queue.Reader], on the database of the settings section
// QueueDb. It takes a [Password] if the container has one, and joins the group "closers".
func Provide(c *dig.Container) error {
	return errors.Join(
		c.Provide(openFromSettings),
		c.Provide(func(store *Store, reader queue.Reader) func(context.Context) error {
			return func(context.Context) error { return errors.Join(store.Close(), reader.(*Store).Close()) }
		}, dig.Group("closers")),
	)
}

func openFromSettings(in dependencies) (*Store, queue.Store, queue.Reader, error) {
	ctx := in.Context
	if ctx == nil {
		ctx = context.Background()
	}
	primary, primaryErr := in.read(ctx, Section)
	replica, replicaErr := in.read(ctx, SectionReplica)
	if err := errors.Join(primaryErr, replicaErr); err != nil {
		return nil, nil, nil, err
	}
	if primary.ConnectionString == "" {
		return nil, nil, nil, fmt.Errorf("pgstore: the setting %s:ConnectionString is missing; set it to a PostgreSQL URL", Section)
	}
	cfg := Config{Schema: primary.Schema, NoMigrate: primary.NoMigrate, Password: in.passwordOf(Section)}
	store, err := Open(ctx, primary.ConnectionString, cfg)
	if err != nil || replica.ConnectionString == "" {
		return store, store, store, err
	}
	cfg.ReadOnly, cfg.Password = true, in.passwordOf(SectionReplica)
	reader, err := Open(ctx, replica.ConnectionString, cfg)
	if err != nil {
		return nil, nil, nil, errors.Join(err, store.Close())
	}
	return store, store, reader, nil
}

func (in dependencies) read(ctx context.Context, name string) (values section, _ error) {
	err := in.Settings.Bind(ctx, name, &values)
	return values, err
}

// passwordOf reads a section again for each connection, so that a secret which has been rotated needs no restart.
func (in dependencies) passwordOf(name string) Password {
	if in.Password != nil {
		return in.Password
	}
	return func(ctx context.Context) (string, error) {
		values, err := in.read(ctx, name)
		if err != nil {
			return "", err
		}
		config, err := parse(values.ConnectionString)
		if err != nil {
			return "", err
		}
		in.Telemetry.Secrets.Add(config.ConnConfig.Password)
		return config.ConnConfig.Password, nil
	}
}
