package keyvault

import (
	"context"
	"errors"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/settings"
)

type dependencies struct {
	dig.In
	Arguments   Arguments
	Credentials *credential.Cache
	Source      *settings.Source `optional:"true"`
}

// Provide adds [secretinject.Vaults]. They need an *[argparse.Args] and [credential.Provide].
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Key Vault", Arguments{})(c),
		c.Provide(func(in dependencies) secretinject.Vaults { return NewVaults(in.Arguments, in.Source, in.Credentials) }),
		// Vaults are optional to secretinject, and dig drops an optional value whose own dependency is
		// missing. Being needed by a check makes that an error at start-up.
		c.Provide(func(secretinject.Vaults) func(context.Context) error {
			return func(context.Context) error { return nil }
		}, dig.Group("checks")),
	)
}
