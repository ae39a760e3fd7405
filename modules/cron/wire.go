package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/solo"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

type dependencies struct {
	dig.In
	Handler   work.Handler[time.Time]
	Settings  *settings.Settings `optional:"true"`
	Telemetry work.Telemetry     `optional:"true"`
	Program   solo.Program       `optional:"true"`
	Keepers   solo.Keepers
}

// Provide returns a provider that adds a [Trigger] to the group "sources". The named settings section
// overrides defaults. The constructor takes its dependencies from the container, and returns a
// work.Handler[time.Time]. Use it once for each schedule.
func Provide(section string, defaults Config, constructor any) func(*dig.Container) error {
	build := func(in dependencies) (func(context.Context) error, error) {
		cfg := defaults
		cfg.Name, cfg.Telemetry = cmp.Or(cfg.Name, section), cfg.Telemetry.Or(in.Telemetry)
		if err := in.Settings.Bind(context.Background(), section, &cfg); err != nil {
			return nil, err
		}
		run, err := in.service(section, cfg)
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", section, err)
		}
		return run, nil
	}
	return func(c *dig.Container) error {
		scope, err := wiring.Scope(c, "cron "+section, constructor)
		return errors.Join(err, scope.Provide(build, dig.Group("sources"), dig.Export(true)))
	}
}

// service returns what follows the schedule: on each instance, or only on the runner.
func (in dependencies) service(section string, cfg Config) (func(context.Context) error, error) {
	where := cfg.OneRunner
	cfg.OneRunner = ""
	trigger, err := New(in.Handler, cfg)
	if err != nil {
		return nil, err
	}
	if where == "" {
		return trigger.Run, nil
	}
	name := path.Join(string(in.Program), section)
	seat, err := in.Keepers.Seat(where, solo.Config{Name: name, Lease: cfg.Lease, Telemetry: cfg.Telemetry})
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context) error { return seat.Run(ctx, trigger.Run) }, nil
}
