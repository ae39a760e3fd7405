package host

import (
	"reflect"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work/wiring"
)

// section is any *settings.Section[T].
type section interface {
	Name() string
	Provide(*dig.Container) error
}

// requiredFile turns -Configuration from a choice into a need.
type requiredFile struct {
	Configuration string `arg:",required" help:"the JSON settings file"`
}

// constructorTypes returns the types of the program's constructors. A module that hides a user's
// constructor inside a provider names it with [wiring.Announce].
func (p *process) constructorTypes() []reflect.Type {
	types, scratch := []reflect.Type{reflect.TypeOf(p.newJob)}, dig.New()
	for _, provider := range p.providers {
		if module, ok := asModule(provider); ok {
			_ = module(scratch) // The real container reports its errors.
		} else {
			types = append(types, reflect.TypeOf(provider))
		}
	}
	return append(types, wiring.Announced(scratch)...)
}

// provideSections adds each settings section that constructors take. dig cannot do that by itself,
// since every Section[T] is a type of its own.
func provideSections(c *dig.Container, constructors []reflect.Type) error {
	var sections []section
	var collect func(t reflect.Type)
	collect = func(t reflect.Type) {
		if dig.IsIn(t) && t.Kind() == reflect.Struct {
			for field := range t.Fields() {
				collect(field.Type)
			}
		} else if s, ok := reflect.Zero(t).Interface().(section); ok && t.Kind() == reflect.Pointer &&
			t.Elem().PkgPath() == reflect.TypeFor[settings.File]().PkgPath() {
			sections = append(sections, s)
		}
	}
	for _, t := range constructors {
		if t != nil && t.Kind() == reflect.Func {
			for parameter := range t.Ins() {
				collect(parameter)
			}
		}
	}
	if sections == nil {
		return nil
	}
	for _, s := range sections {
		_ = s.Provide(c) // It fails only when the section has a provider already.
	}
	return argparse.DeclareModule("", requiredFile{})(c)
}
