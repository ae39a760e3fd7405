package eventhub

import (
	"context"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

type dependencies struct {
	dig.In
	Broker  broker.Dependencies
	Storage *msistorage.Clients `optional:"true"`
	OnError OnError             `optional:"true"`
}

// Provide returns a provider that adds a [Consumer] to the group "sources". The named settings section
// overrides defaults. The constructor takes its dependencies from the container, and returns a
// work.Handler[T]; it may return an [OnError] as well. [Config.Storage] needs [msistorage.Provide].
func Provide[T any](section string, defaults Config, constructor any) func(*dig.Container) error {
	return provide(section, defaults, constructor, New[T])
}

// ProvideBatch is like [Provide], for a constructor that returns a work.Handler[[]T].
func ProvideBatch[T any](section string, defaults Config, constructor any) func(*dig.Container) error {
	return provide(section, defaults, constructor, NewBatch[T])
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

func provide[T any](
	section string, defaults Config, constructor any, newConsumer func(work.Handler[T], Config) (*Consumer, error),
) func(*dig.Container) error {
	build := func(handler work.Handler[T], in dependencies) (func(context.Context) error, error) {
		cfg := defaults
		switch err := in.Broker.Bind(section, &cfg, &cfg.Connection); {
		case err != nil:
			return nil, err
		case cfg.Optional && !cfg.IsSet():
			return in.Broker.Idle(section), nil
		}
		if err := in.fill(section, &cfg); err != nil {
			return nil, fmt.Errorf("section %s: %w", section, err)
		}
		consumer, err := newConsumer(handler, cfg)
		if err != nil {
			return nil, fmt.Errorf("section %s: %w", section, err)
		}
		return consumer.Run, nil
	}
	return func(c *dig.Container) error {
		scope, err := wiring.Scope(c, "eventhub "+section, constructor)
		return errors.Join(err, scope.Provide(build, dig.Group("sources"), dig.Export(true)))
	}
}

func (in dependencies) fill(section string, cfg *Config) (err error) {
	cfg.Telemetry = cfg.Telemetry.Or(in.Broker.Telemetry)
	if in.OnError != nil {
		cfg.OnError = in.OnError
	}
	first := cfg.Storage
	switch {
	case cfg.Checkpoints != nil || first.ConnectionString == "" || first.Container == "":
		return nil
	case in.Storage == nil:
		return errors.New("checkpoints need msistorage.Provide; add it to the program")
	}
	// The account's key may be rotated while the consumer runs.
	cfg.currentCheckpoints = func(ctx context.Context) (*container.Client, error) {
		current := first
		if err := in.Broker.Settings.Bind(ctx, section+":Storage", &current); err != nil {
			return nil, err
		}
		blobs, err := in.Storage.Blobs(current.ConnectionString)
		if err != nil {
			return nil, err
		}
		return blobs.Container(first.Container), nil
	}
	cfg.Checkpoints, err = cfg.currentCheckpoints(context.Background())
	return err
}
