package msistorage

import (
	"context"
	"errors"

	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// These are the root settings that this module reads.
const (
	KeyUseManagedIdentity      = "Storage_UseManagedIdentity"
	KeyManagedIdentityClientID = "Storage_ManagedIdentityClientId"
)

type dependencies struct {
	dig.In
	Settings    *settings.Settings `optional:"true"`
	Getenv      argparse.Getenv    `optional:"true"`
	Credentials *credential.Cache  `optional:"true"`
}

// Provide adds *[Clients] that follow the container's settings as they change, and use its
// *[credential.Cache] for tokens and connections.
func Provide(c *dig.Container) error {
	return errors.Join(
		c.Provide(func(in dependencies) *Clients { return &Clients{config: in.config, getenv: in.Getenv} }),
		c.Provide(func(in dependencies, clients *Clients) solo.Keeper {
			open := func(section string) (solo.Locks, error) { return clients.sectionLocks(in.Settings, section) }
			return solo.Keeper{Kind: "blob", Open: open}
		}, dig.Group(solo.Group)),
	)
}

func (in dependencies) config(needsIdentity bool) (cfg Config, err error) {
	file := in.Settings.File()
	if err := file.Bind(context.Background(), KeyUseManagedIdentity, &cfg.UseManagedIdentity, nil); err != nil {
		return cfg, err
	}
	if in.Credentials != nil {
		cfg.Options = in.Credentials.ClientOptions()
	}
	switch clientID, _ := file.Lookup(KeyManagedIdentityClientID); {
	case !needsIdentity && !cfg.UseManagedIdentity:
	case in.Credentials == nil:
		err = errors.New("a managed identity needs credential.Provide; add it to the program")
	default:
		cfg.Credential, err = in.Credentials.DefaultOr(clientID)
	}
	return cfg, err
}
