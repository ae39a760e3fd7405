package credential

import (
	"context"
	"errors"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/telemetry/appinsights"
	"github.com/jobmill/jobmill/modules/work"
)

// These are the arguments that this module reads.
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
	RootCAs      appinsights.RootCAs
	Source       *settings.Source       `optional:"true"`
	Getenv       argparse.Getenv        `optional:"true"`
	Dependencies telemetry.Dependencies `optional:"true"`
	Telemetry    work.Telemetry         `optional:"true"`
}

// Provide adds a *[Cache], which needs an *[argparse.Args], and gives its roots and tokens to Application Insights.
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Azure", Arguments{})(c),
		c.Provide(loadRoots),
		c.Provide(newFromContainer),
		c.Provide(func(cache *Cache) appinsights.Tokens { return cache.token }),
		c.Provide(func(cache *Cache) func(context.Context) error {
			return func(context.Context) error {
				cache.Close()
				return nil
			}
		}, dig.Group("closers")),
	)
}

// loadRoots stands apart from the Cache, which needs the telemetry that needs these roots.
func loadRoots(args Arguments) (appinsights.RootCAs, error) {
	if args.CACertificatePath == "" {
		return appinsights.RootCAs{}, nil
	}
	pool, err := LoadRootCAs(args.CACertificatePath)
	if err != nil {
		return appinsights.RootCAs{}, fmt.Errorf("-%s: %w", ArgCACertificatePath, err)
	}
	return appinsights.RootCAs{Pool: pool}, nil
}

func newFromContainer(in dependencies) *Cache {
	return New(Config{
		LocalDevelopment: in.Arguments.LocalDevelopment, Settings: in.Source, RootCAs: in.RootCAs.Pool,
		Getenv: in.Getenv, Dependencies: in.Dependencies, Telemetry: in.Telemetry,
	})
}

func (c *Cache) token(ctx context.Context, clientID, scope string) (string, error) {
	login, err := c.DefaultOr(clientID)
	if err != nil {
		return "", err
	}
	token, err := login.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	return token.Token, err
}
