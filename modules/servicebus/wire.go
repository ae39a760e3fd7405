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

// ProvideSender returns a provider of a *[Sender] of T, which is closed at exit.
// The named settings section overrides defaults.
func ProvideSender[T any](section string, defaults SenderConfig) func(*dig.Container) error {
	return broker.ProvideSender(section, func(in broker.Dependencies) (*Sender[T], error) {
		cfg := defaults
		if on, err := in.BindSender(section, &cfg, &cfg.Sending); !on {
			return nil, err
		}
		return NewSender[T](cfg)
	})
}

// ProvideMailer adds a *[Mailer] for the section Email, whose mail is by default from its GalleryNoReplyAddress.
func ProvideMailer(c *dig.Container) error {
	return broker.ProvideSender("Email", func(in broker.Dependencies) (*Mailer, error) {
		var email struct {
			GalleryNoReplyAddress string `settings:",required"`
		}
		if err := in.Settings.Bind(context.Background(), "Email", &email); err != nil {
			return nil, err
		}
		var cfg SenderConfig
		if _, err := in.BindSender("Email:ServiceBus", &cfg, &cfg.Sending); err != nil {
			return nil, err
		}
		return NewMailer(email.GalleryNoReplyAddress, cfg)
	})(c)
}
