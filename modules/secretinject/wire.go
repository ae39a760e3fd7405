package secretinject

import (
	"context"
	"errors"
	"os"
	"sync/atomic"
	"time"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

// These are the arguments and the root settings that this module reads.
const (
	ArgRefreshIntervalSec     = "RefreshIntervalSec"
	ArgSecretsDirectory       = "SecretsDirectory"
	ArgSecretsFromEnvironment = "SecretsFromEnvironment"

	KeyDirectory       = "Secrets_Directory"
	KeyFromEnvironment = "Secrets_FromEnvironment"
)

// Arguments are this module's arguments.
type Arguments struct {
	RefreshIntervalSec     int32  `min:"0" help:"how long a secret in an argument is cached, in seconds"`
	SecretsDirectory       string `help:"read $$name$$ from the file of that name here, not from a vault"`
	SecretsFromEnvironment bool   `help:"read $$name$$ from the variable SECRET_NAME, not from a vault"`
}

// Injectors are a program's two caches: arguments use the command line's vault, and settings the file's.
type Injectors struct {
	Arguments, Settings *Injector
}

// Vaults select the vaults of [Injectors]. Package keyvault provides them.
type Vaults struct {
	Arguments, Settings Selector
}

type dependencies struct {
	dig.In
	Arguments Arguments
	Vaults    Vaults           `optional:"true"`
	Source    *settings.Source `optional:"true"`
	Getenv    argparse.Getenv  `optional:"true"`
	Telemetry work.Telemetry   `optional:"true"`
}

// defaultRefreshSeconds is one day, for which an argument's secret is kept.
const defaultRefreshSeconds = 24 * 60 * 60

// Provide adds [Injectors], and the [argparse.Resolver] and [settings.Resolver] that use them.
// They need an *[argparse.Args].
func Provide(c *dig.Container) error {
	return errors.Join(
		argparse.DeclareModule("Secrets", Arguments{RefreshIntervalSec: defaultRefreshSeconds})(c),
		c.Provide(newInjectors),
		c.Provide(func(i Injectors) (argparse.Resolver, settings.Resolver) {
			return i.Arguments.Resolve, i.Settings.Resolve
		}),
	)
}

func newInjectors(in dependencies) (Injectors, error) {
	lifetime := max(time.Duration(in.Arguments.RefreshIntervalSec)*time.Second, time.Nanosecond)
	forArguments, argumentsErr := New(perFile(in.Source, in.localOr(in.Vaults.Arguments)), Config{
		Lifetime: lifetime, Telemetry: in.Telemetry,
	})
	forSettings, settingsErr := New(perFile(in.Source, in.localOr(in.Vaults.Settings)), Config{Telemetry: in.Telemetry})
	return Injectors{forArguments, forSettings}, errors.Join(argumentsErr, settingsErr)
}

// perFile asks selector again only once the settings have changed.
func perFile(source *settings.Source, selector Selector) Selector {
	type choice struct {
		file   *settings.File
		reader Reader
	}
	var last atomic.Pointer[choice]
	return func() (Reader, error) {
		var file *settings.File
		if source != nil {
			file = source.File()
		}
		if known := last.Load(); known != nil && known.file == file {
			return known.reader, nil
		}
		reader, err := selector()
		if err == nil {
			last.Store(&choice{file, reader})
		}
		return reader, err
	}
}

// localOr prefers a local reader to vault, so that a deployment's file can be tried on a laptop.
func (in dependencies) localOr(vault Selector) Selector {
	if in.Getenv == nil {
		in.Getenv = os.Getenv
	}
	return func() (Reader, error) {
		local := struct {
			Directory       string `settings:"Secrets_Directory"`
			FromEnvironment bool   `settings:"Secrets_FromEnvironment"`
		}{in.Arguments.SecretsDirectory, in.Arguments.SecretsFromEnvironment}
		if local.Directory == "" && !local.FromEnvironment {
			if err := in.Source.File().Bind(context.Background(), "", &local, nil); err != nil {
				return nil, err
			}
		}
		switch {
		case local.Directory != "" && local.FromEnvironment:
			return nil, errors.New("secrets are set to come both from a directory and from the environment; choose one")
		case local.Directory != "":
			return Directory(local.Directory), nil
		case local.FromEnvironment:
			return Environment(in.Getenv), nil
		case vault == nil:
			return nil, errors.New("this program has no vault; add keyvault.Provide to it, or pass -" +
				ArgSecretsDirectory + " or -" + ArgSecretsFromEnvironment)
		}
		return vault()
	}
}
