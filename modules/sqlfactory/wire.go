package sqlfactory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/sqlretry"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// ArgSkipSQLProbe is the argument that turns the probe off.
const ArgSkipSQLProbe = "SkipSqlProbe"

// Arguments are this module's arguments.
type Arguments struct {
	SkipSQLProbe bool `arg:"SkipSqlProbe" help:"do not log in to each database at Init"`
}

// Provide adds *[Databases] and a *[DB] for each well-known database, which is an error to ask for
// until it is configured; the probe to the group "checks"; and Close to "closers". They need an
// *[argparse.Args], and use the container's settings, secrets, credentials and [sqlretry.Config].
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("SQL Server", Arguments{})(c),
		c.Provide(openAll),
		c.Provide(func(d *Databases) solo.Keeper { return solo.Keeper{Kind: "sql", Open: d.sectionLocks} },
			dig.Group(solo.Group)),
		FromSettings[Gallery](SectionGallery)(c),
		FromSettings[Statistics](SectionStatistics)(c),
		FromSettings[SupportRequest](SectionSupportRequest)(c),
		FromSettings[Validation](SectionValidation)(c),
		FromSettings[CatalogValidation](SectionCatalogValidation)(c),
		c.Provide(func(d *Databases, args Arguments) func(context.Context) error {
			if args.SkipSQLProbe {
				return func(context.Context) error { return nil }
			}
			return d.Probe
		}, dig.Group("checks")),
		c.Provide(func(d *Databases) func(context.Context) error {
			return func(context.Context) error { return d.Close() }
		}, dig.Group("closers")),
	)
}

// FromSettings returns a provider of a *DB[N] for the ConnectionString of section. It needs [Provide].
func FromSettings[N any](section string) func(*dig.Container) error {
	return func(c *dig.Container) error { return provideDB[N](c, origin{name: section}) }
}

// FromArgument returns a provider of a *DB[N] for the connection string in the named argument. It needs [Provide].
func FromArgument[N any](name string) func(*dig.Container) error {
	return func(c *dig.Container) error {
		tag := fmt.Sprintf(`arg:"%s,literal" help:"a database's connection string"`, name)
		field := reflect.StructField{Name: "Value", Type: reflect.TypeFor[string](), Tag: reflect.StructTag(tag)}
		set, err := argparse.Describe(reflect.Zero(reflect.StructOf([]reflect.StructField{field})).Interface())
		return errors.Join(err, c.Provide(func() *argparse.Set { return set }, dig.Group(argparse.Group)),
			provideDB[N](c, origin{name, true}))
	}
}

func provideDB[N any](c *dig.Container, o origin) error {
	return errors.Join(
		c.Provide(func() origin { return o }, dig.Group("databases")),
		c.Provide(func(d *Databases) (*DB[N], error) {
			if pool, ok := d.Lookup(o.name); ok {
				return &DB[N]{pool}, nil
			}
			return nil, o.missing()
		}),
	)
}

type dependencies struct {
	dig.In
	Origins      []origin `group:"databases"`
	Args         *argparse.Args
	Source       *settings.Source       `optional:"true"`
	Injectors    secretinject.Injectors `optional:"true"`
	Credentials  *credential.Cache      `optional:"true"`
	Retry        sqlretry.Config        `optional:"true"`
	Telemetry    work.Telemetry         `optional:"true"`
	Dependencies telemetry.Dependencies `optional:"true"`
}

func openAll(in dependencies) (*Databases, error) {
	shared := Config{Retry: in.Retry, Telemetry: in.Telemetry, Observe: in.Dependencies != telemetry.Dependencies{}}
	shared.Telemetry.Traces, shared.Telemetry.Metrics = in.Dependencies.Traces, in.Dependencies.Metrics
	if in.Credentials != nil {
		shared.Credential = Credentials(in.Credentials)
	}
	slices.SortFunc(in.Origins, func(a, b origin) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.name, b.name))
	})
	d := &Databases{}
	for _, o := range slices.Compact(in.Origins) {
		cfg, secrets, key := shared, in.Injectors.Settings, o.key()
		cfg.Name, cfg.ConnectionString = o.name, func() string {
			text, _ := in.Source.File().Lookup(key)
			return text
		}
		if o.isArgument {
			text, _ := in.Args.Lookup(o.name)
			cfg.ConnectionString, secrets = Fixed(text), in.Injectors.Arguments
		}
		if secrets != nil {
			cfg.Resolve, cfg.Refresh = secrets.Resolve, secrets.Refresh
		}
		pool, err := Open(cfg)
		if err != nil {
			return nil, errors.Join(err, d.Close())
		}
		d.pools = append(d.pools, pool)
	}
	return d, nil
}
