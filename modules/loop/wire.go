package loop

import (
	"errors"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/work"
)

type dependencies struct {
	dig.In
	Args      *argparse.Args
	Telemetry work.Telemetry `optional:"true"`
}

// Provide adds [Arguments] and the [Config] that they give, which need an *[argparse.Args], and a
// *[Loop], which also needs an [Init].
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Loop", defaultArguments())(c),
		c.Provide(func(in dependencies) (Config, error) {
			cfg, err := ConfigFromArgs(in.Args)
			cfg.Telemetry = in.Telemetry
			return cfg, err
		}),
		c.Provide(New),
	)
}
