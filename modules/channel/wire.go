package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

type configDependencies struct {
	dig.In
	Settings  *settings.Settings `optional:"true"`
	Telemetry work.Telemetry     `optional:"true"`
}

// bound is built without the handler, so that a handler may take the writer of its own channel.
type bound[T any] struct {
	cfg    Config[T]
	writer *Writer[T]
}

type dependencies[T any] struct {
	dig.In
	Bound   bound[T]
	Handler work.Handler[T]
	OnError OnError[T] `optional:"true"`
}

// Provide returns a provider that adds a [Channel] to the group "channels", and its *[Writer] to the
// container. The named settings section overrides defaults. The constructor takes its dependencies from
// the container, and returns a work.Handler[T]; it may return an [OnError] as well.
//
// The writer is also provided under the dig name section. Where channels share a T, only those names work.
func Provide[T any](section string, defaults Config[T], constructor any) func(*dig.Container) error {
	bind := func(in configDependencies) (bound[T], error) {
		cfg := defaults
		cfg.Name, cfg.Telemetry = cmp.Or(cfg.Name, section), cfg.Telemetry.Or(in.Telemetry)
		err := in.Settings.Bind(context.Background(), section, &cfg)
		return bound[T]{cfg, newWriter[T](cfg.Capacity)}, err
	}
	build := func(in dependencies[T]) (func(context.Context) error, error) {
		if in.OnError != nil {
			in.Bound.cfg.OnError = in.OnError
		}
		channel, err := newChannel(in.Bound.writer, in.Handler, in.Bound.cfg)
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", section, err)
		}
		return channel.Run, nil
	}
	writer := func(b bound[T]) *Writer[T] { return b.writer }
	return func(c *dig.Container) error {
		scope, err := wiring.Scope(c, "channel "+section, constructor)
		if scope.Provide(writer, dig.Export(true)) != nil {
			_ = c.Decorate(ambiguous[T]) // It fails when a third channel finds it in place.
		}
		return errors.Join(
			scope.Provide(bind),
			scope.Provide(writer, dig.Name(section), dig.Export(true)),
			err,
			scope.Provide(build, dig.Group("channels"), dig.Export(true)),
		)
	}
}

func ambiguous[T any]() (writer *Writer[T], _ error) {
	return nil, fmt.Errorf("several channels have a %T; ask for one by its section, "+
		"in a dig.In field with the tag name:\"Section\"", writer)
}
