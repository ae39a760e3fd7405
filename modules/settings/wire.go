package settings

import (
	"context"
	"errors"
	"log/slog"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
)

// Arguments are this module's arguments.
type Arguments struct {
	Configuration string `help:"the JSON settings file"`
}

type sourceDependencies struct {
	dig.In
	Arguments Arguments
	Getenv    argparse.Getenv `optional:"true"`
	Logger    *slog.Logger    `optional:"true"`
}

type settingsDependencies struct {
	dig.In
	Source  *Source
	Resolve Resolver `optional:"true"`
}

// Provide adds the *[Source] that -Configuration names, and *[Settings]. They need an
// *[argparse.Args], and use the container's [Resolver] if it has one.
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Settings", Arguments{})(c),
		c.Provide(func(in sourceDependencies) (*Source, error) {
			return Open(in.Arguments.Configuration, Config{Getenv: in.Getenv, Logger: in.Logger})
		}),
		c.Provide(func(in settingsDependencies) *Settings { return New(in.Source, in.Resolve) }),
	)
}

// ProvideSection returns a provider of the *[Section] called name, which is validated at each Init.
func ProvideSection[T any](name string, defaults T) func(*dig.Container) error {
	return func(c *dig.Container) error {
		return provideSection(c, func(s *Settings) *Section[T] { return NewSection(s, name, defaults) })
	}
}

// Provide adds the section that T describes (see [SectionOf]), which is validated at each Init. It
// works on a nil *Section, which is how a host provides the sections that constructors ask for.
func (*Section[T]) Provide(c *dig.Container) error { return provideSection(c, SectionOf[T]) }

func provideSection[T any](c *dig.Container, constructor func(*Settings) *Section[T]) error {
	if err := c.Provide(constructor); err != nil {
		return err
	}
	return c.Provide(func(section *Section[T]) func(context.Context) error {
		return func(ctx context.Context) error {
			_, err := section.Get(ctx)
			return err
		}
	}, dig.Group("checks"))
}
