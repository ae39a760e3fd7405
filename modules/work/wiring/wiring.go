// Package wiring is what the modules' dig providers share with a host, which they do not import.
package wiring

import (
	"errors"
	"reflect"

	"go.uber.org/dig"
)

// Scope puts a user's constructor in a scope of its own, which keeps apart the handlers that share a type,
// and announces it. The scope is usable also with an error.
func Scope(c *dig.Container, name string, constructor any) (*dig.Scope, error) {
	scope := c.Scope(name)
	return scope, errors.Join(scope.Provide(constructor), Announce(c, constructor))
}

// Announce makes known a user's constructor that a provider hides, so that a host can supply what it takes.
func Announce(c *dig.Container, constructor any) error {
	return c.Provide(func() reflect.Type { return reflect.TypeOf(constructor) }, dig.Group("constructors"))
}

// Announced returns the types of the constructors that have been announced in c.
func Announced(c *dig.Container) (types []reflect.Type) {
	type announced struct {
		dig.In
		Types []reflect.Type `group:"constructors"`
	}
	_ = c.Invoke(func(in announced) { types = in.Types }) // They depend on nothing.
	return types
}
