package cron

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

type dependencies struct {
	dig.In
	Handler   work.Handler[time.Time]
	Settings  *settings.Settings `optional:"true"`
	Telemetry work.Telemetry     `optional:"true"`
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
		trigger, err := New(in.Handler, cfg)
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", section, err)
		}
		return trigger.Run, nil
	}
	return func(c *dig.Container) error {
		scope, err := wiring.Scope(c, "cron "+section, constructor)
		return errors.Join(err, scope.Provide(build, dig.Group("sources"), dig.Export(true)))
	}
}
