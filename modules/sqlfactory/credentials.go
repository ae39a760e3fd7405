package sqlfactory

import (
	"encoding/base64"
	"fmt"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"

	"github.com/jobmill/jobmill/modules/credential"
)

// Credentials returns a [Config.Credential] that takes its credentials from cache.
func Credentials(cache *credential.Cache) func(Identity) (azcore.TokenCredential, error) {
	return func(id Identity) (azcore.TokenCredential, error) {
		switch {
		case id.Method == ClientCertificate:
			pfx, err := base64.StdEncoding.DecodeString(id.Secret)
			if err != nil {
				return nil, fmt.Errorf("%s must be a PFX in base64, with no password", keyAadCertificate)
			}
			return cache.Get(credential.Identity{
				TenantID: id.TenantID, ClientID: id.ClientID, Certificate: pfx, SendX5c: id.SendX5c,
			})
		case id.Method == ClientSecret:
			return cache.Get(credential.Identity{TenantID: id.TenantID, ClientID: id.ClientID, ClientSecret: id.Secret})
		case id.Method == DefaultIdentity && id.ClientID == "":
			return cache.Default()
		}
		return cache.Get(credential.Managed(id.ClientID))
	}
}
