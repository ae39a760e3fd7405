package keyvault

import (
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/secretinject"
	"github.com/jobmill/jobmill/modules/settings"
)

// NewVaults returns the selectors of the vault that args name, and of the one that source names at
// the time. Nothing is checked or called until a placeholder needs a vault. source may be nil.
func NewVaults(args Arguments, source *settings.Source, credentials *credential.Cache) secretinject.Vaults {
	r := &readers{credentials: credentials, open: map[readerKey]*Reader{}}
	return secretinject.Vaults{
		Arguments: func() (secretinject.Reader, error) { return r.get(args, "-") },
		Settings: func() (secretinject.Reader, error) {
			current, err := fromSettings(source.File())
			if err != nil {
				return nil, err
			}
			return r.get(current, KeyPrefix)
		},
	}
}

// readers keeps one client, with its connections and token, for each vault and identity.
type readers struct {
	credentials *credential.Cache

	mu   sync.Mutex
	open map[readerKey]*Reader
}

type readerKey struct {
	url   string
	login azcore.TokenCredential
}

func (r *readers) get(a Arguments, prefix string) (secretinject.Reader, error) {
	url, err := a.url(prefix, r.credentials)
	if err != nil {
		return nil, err
	}
	identity, err := a.identity(prefix, r.credentials)
	if err != nil {
		return nil, err
	}
	login, err := r.credentials.Get(identity)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	key := readerKey{url, login}
	if r.open[key] == nil {
		r.open[key], err = New(url, login, r.credentials.ClientOptions())
		if err != nil {
			return nil, err
		}
	}
	return r.open[key], nil
}
