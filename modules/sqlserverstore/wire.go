package sqlserverstore

import (
	"context"
	"errors"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/work"
)

// The settings sections that [Provide] reads.
const (
	Section        = "QueueDb"        // ConnectionString, Schema and NoMigrate.
	SectionReplica = "QueueReplicaDb" // ConnectionString, if lists and counts are to come from a replica.
)

// Database names the section QueueDb for sqlfactory.
type Database struct{}

type replica struct{}

type dependencies[N any] struct {
	dig.In
	DB        *sqlfactory.DB[N]
	Databases *sqlfactory.Databases
	Settings  *settings.Settings `optional:"true"`
	Context   context.Context    `optional:"true"`
	Telemetry work.Telemetry     `optional:"true"`
}

// Provide is [On] for the database of the section QueueDb.
func Provide(c *dig.Container) error {
	return errors.Join(sqlfactory.FromSettings[Database](Section)(c), On[Database](c))
}

// On adds a *[Store], also as the [queue.Store] and [queue.Reader], on one of sqlfactory's databases:
// pass On[sqlfactory.Gallery], say. It needs sqlfactory.Provide, and joins the group "closers".
func On[N any](c *dig.Container) error {
	return errors.Join(
		sqlfactory.FromSettings[replica](SectionReplica)(c),
		c.Provide(openFromSettings[N]),
		c.Provide(func(store *Store, reader queue.Reader) func(context.Context) error {
			return func(context.Context) error { return errors.Join(store.Close(), reader.(*Store).Close()) }
		}, dig.Group("closers")),
	)
}

func openFromSettings[N any](in dependencies[N]) (*Store, queue.Store, queue.Reader, error) {
	ctx := in.Context
	if ctx == nil {
		ctx = context.Background()
	}
	var section struct {
		Schema    string
		NoMigrate bool
	}
	if err := in.Settings.Bind(ctx, Section, &section); err != nil {
		return nil, nil, nil, err
	}
	cfg := Config{Schema: section.Schema, NoMigrate: section.NoMigrate, Telemetry: in.Telemetry}
	store, err := New(ctx, in.DB.SQL(), cfg)
	pool, replicated := in.Databases.Lookup(SectionReplica)
	if err != nil || !replicated {
		return store, store, store, err
	}
	cfg.ReadOnly = true
	reader, err := New(ctx, pool.SQL(), cfg)
	if err != nil {
		return nil, nil, nil, errors.Join(err, store.Close())
	}
	return store, store, reader, nil
}
