package credential

import (
	"context"
	"errors"
	"fmt"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work"
)

// The arguments that this module reads.
const (
	ArgLocalDevelopment  = KeyLocalDevelopment
	ArgCACertificatePath = "CACertificatePath"
)

// Arguments are this module's arguments.
type Arguments struct {
	LocalDevelopment  bool   `arg:"Local_Development" help:"use your own Azure login in the place of managed identities"`
	CACertificatePath string `help:"a PEM file of certificate authorities to trust beside the system's"`
}

type dependencies struct {
	dig.In
	Arguments    Arguments
	Source       *settings.Source       `optional:"true"`
	Getenv       argparse.Getenv        `optional:"true"`
	Dependencies telemetry.Dependencies `optional:"true"`
	Telemetry    work.Telemetry         `optional:"true"`
}

// Provide adds a *[Cache], which needs an *[argparse.Args].
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Azure", Arguments{})(c),
		c.Provide(newFromContainer),
		c.Provide(func(cache *Cache) func(context.Context) error {
			return func(context.Context) error {
				cache.Close()
				return nil
			}
		}, dig.Group("closers")),
	)
}

func newFromContainer(in dependencies) (*Cache, error) {
	cfg := Config{
		LocalDevelopment: in.Arguments.LocalDevelopment, Settings: in.Source,
		Getenv: in.Getenv, Dependencies: in.Dependencies, Telemetry: in.Telemetry,
	}
	if path := in.Arguments.CACertificatePath; path != "" {
		var err error
		if cfg.RootCAs, err = LoadRootCAs(path); err != nil {
			return nil, fmt.Errorf("-%s: %w", ArgCACertificatePath, err)
		}
	}
	return New(cfg), nil
}
