package host

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/telemetry/appinsights"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// fill registers the host's own values and modules, and then the program's providers.
func (p *process) fill(ctx context.Context, c *dig.Container) error {
	problems := []error{
		c.Provide(func() (context.Context, *argparse.Args, argparse.Getenv, Streams, *redact.Secrets, telemetry.Process) {
			return ctx, p.args, p.getenv, p.streams, p.secrets, telemetry.Process{Name: p.name, Stderr: p.streams.Stderr}
		}),
		c.Provide(func() solo.Program { return solo.Program(p.name) }),
		argparse.DeclareModule("Host", defaultArguments())(c),
	}
	// Naming a module that the host has anyway is harmless.
	registered := map[uintptr]bool{reflect.ValueOf(argparse.Provide).Pointer(): true}
	for _, provide := range []func(*dig.Container) error{
		loop.Provide, settings.Provide, secretinject.Provide, telemetry.Provide, appinsights.Provide,
	} {
		registered[reflect.ValueOf(provide).Pointer()] = true
		problems = append(problems, provide(c))
	}
	for _, provider := range p.providers {
		if value := reflect.ValueOf(provider); value.Kind() != reflect.Func || !registered[value.Pointer()] {
			problems = append(problems, p.register(c, provider))
		}
	}
	return errors.Join(append(problems, provideSections(c, p.constructorTypes()))...)
}

func (p *process) register(c *dig.Container, provider any) error {
	if module, ok := asModule(provider); ok {
		return module(c)
	}
	value := reflect.ValueOf(provider)
	if value.Kind() != reflect.Func || value.IsNil() {
		return fmt.Errorf("a provider is a %T; pass a constructor, a module's Provide function or a host option", provider)
	}
	return c.Provide(p.owned.track(value), dig.LocationForPC(value.Pointer()))
}

// asModule tells a module's Provide function from a constructor.
func asModule(provider any) (module func(*dig.Container) error, ok bool) {
	if value, target := reflect.ValueOf(provider), reflect.TypeOf(module); value.IsValid() && value.CanConvert(target) {
		module = value.Convert(target).Interface().(func(*dig.Container) error)
	}
	return module, module != nil
}

// dryRun checks the whole graph in a container that calls nothing.
func (p *process) dryRun() error {
	return work.Isolate(func() error {
		c := dig.New(dig.DryRun(true))
		if err := p.fill(context.Background(), c); err != nil {
			return err
		}
		roots := []any{func(core, flushers, closers, groups) {}}
		if p.newJob != nil {
			if err := checkJobConstructor(p.newJob); err != nil {
				return err
			}
			roots = append(roots, p.newJob)
		}
		var problems []error
		for _, root := range roots {
			if err := explain(c.Invoke(root)); err != nil && (problems == nil || problems[0].Error() != err.Error()) {
				problems = append(problems, err)
			}
		}
		return errors.Join(problems...)
	})
}

// explain reduces dig's chain of everything that it was building to the link that broke.
// dig exports no type for a missing dependency, so that one is known by its text.
func explain(err error) error {
	if err == nil {
		return nil
	}
	cause := dig.RootCause(err)
	if _, fromDig := cause.(dig.Error); !fromDig { //nolint:errorlint // RootCause has unwrapped it.
		return cause
	}
	const marker = "missing dependencies for function "
	text := err.Error()
	at := strings.LastIndex(text, marker)
	if at < 0 {
		return cause
	}
	function, _, _ := strings.Cut(text[at+len(marker):], ": missing type")
	_, types, _ := strings.Cut(cause.Error(), ": ")
	return fmt.Errorf("nothing provides %s\n  needed by %s\n  pass its constructor, or its module's Provide, to host.Main",
		strings.ReplaceAll(types, "; ", " or "), strings.ReplaceAll(function, `"`, ""))
}
