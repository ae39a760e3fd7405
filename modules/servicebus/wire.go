package servicebus

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

// Provide returns a provider that adds a [Consumer] to the group "sources". The named settings section
// overrides defaults. The constructor takes its dependencies from the container, and returns a
// work.Handler[T]. Use it once for each queue or subscription.
func Provide[T any](section string, defaults Config, constructor any) func(*dig.Container) error {
	build := func(handler work.Handler[T], in broker.Dependencies) (func(context.Context) error, error) {
		cfg := defaults
		cfg.Telemetry = cfg.Telemetry.Or(in.Telemetry)
		if err := in.Bind(section, &cfg, &cfg.Connection); err != nil {
			return nil, err
		}
		if cfg.Optional && !cfg.IsSet() {
			return in.Idle(section), nil
		}
		consumer, err := New(handler, cfg)
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", section, err)
		}
		return consumer.Run, nil
	}
	return func(c *dig.Container) error {
		scope, err := wiring.Scope(c, "servicebus "+section, constructor)
		return errors.Join(err, scope.Provide(build, dig.Group("sources"), dig.Export(true)))
	}
}
