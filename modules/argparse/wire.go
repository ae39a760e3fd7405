package argparse

import (
	"context"
	"errors"
	"os"

	"go.uber.org/dig"
)

// Group is the dig value group of every declared *[Set].
const Group = "arguments"

// Provide adds the process's *[Args] and [Getenv] to a container that no host has filled.
func Provide(c *dig.Container) error {
	return errors.Join(
		c.Provide(func() (*Args, error) { return Parse(os.Args[1:]) }),
		c.Provide(func() Getenv { return os.Getenv }),
	)
}

type resolving struct {
	dig.In
	Args    *Args
	Context context.Context `optional:"true"`
	Resolve Resolver        `optional:"true"`
}

// Declare returns a provider of the program's own arguments: a T, bound over defaults with secrets
// resolved, and its *[Set] in [Group].
func Declare[T any](defaults T) func(*dig.Container) error {
	return declare(defaults, "", false, func(in resolving) (T, error) {
		if in.Context == nil {
			in.Context = context.Background()
		}
		bound := defaults
		err := Bind(in.Context, in.Args, &bound, in.Resolve)
		return bound, err
	})
}

// DeclareModule is [Declare] for a module: -Help lists the arguments under title, and their values
// stay as written, so that even the modules that fetch secrets can have arguments.
func DeclareModule[T any](title string, defaults T) func(*dig.Container) error {
	return declare(defaults, title, true, func(args *Args) (T, error) {
		bound := defaults
		err := Bind(context.Background(), args, &bound, nil)
		return bound, err
	})
}

func declare(defaults any, title string, literal bool, constructor any) func(*dig.Container) error {
	return func(c *dig.Container) error {
		set, err := Describe(defaults)
		if err != nil {
			return err
		}
		set.Title, set.Literal = title, literal
		return errors.Join(c.Provide(constructor), c.Provide(func() *Set { return set }, dig.Group(Group)))
	}
}
