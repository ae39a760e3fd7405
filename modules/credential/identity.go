package credential

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// Identity says who logs in. With a tenant, a certificate or a secret it is an application, which needs a tenant,
// a client id and one of the other two. Otherwise it is a managed identity: see [Managed].
type Identity struct {
	TenantID string
	ClientID string

	ClientSecret string

	CertificatePath       string // This names a PEM or PFX file with the certificate and its RSA key.
	Certificate           []byte // This is the contents of such a file, in place of its path.
	CertificateThumbprint string // This SHA-1, in hex, finds it where App Service and .NET on Linux keep it.
	CertificatePassword   string // Of a PFX. Empty means none.
	SendX5c               bool   // Sends the chain, for login by subject name and issuer.

	developer bool
}

// Managed returns the user-assigned managed identity with clientID. Empty means AZURE_CLIENT_ID, or else
// the system's identity. Where AZURE_FEDERATED_TOKEN_FILE is set, it is the workload identity instead. Where
// AZURE_CLIENT_SECRET is, the client of AZURE_CLIENT_ID is the application with that secret.
func Managed(clientID string) Identity { return Identity{ClientID: clientID} }

// Developer returns whoever is logged in to the Azure CLI, the Azure Developer CLI or Azure PowerShell.
func Developer() Identity { return Identity{developer: true} }

// String describes id without its secrets.
func (id Identity) String() string {
	switch {
	case id.developer:
		return "the developer's login"
	case !id.isManaged():
		return fmt.Sprintf("the application %q", id.ClientID)
	case id.ClientID != "":
		return fmt.Sprintf("the managed identity %q", id.ClientID)
	}
	return "the system's managed identity"
}

func (id Identity) isManaged() bool {
	return !id.developer && id.TenantID == "" && id.proofs() == 0
}

// proofs counts the secrets and certificates that id names.
func (id Identity) proofs() (count int) {
	for _, length := range []int{
		len(id.ClientSecret), len(id.CertificatePath), len(id.Certificate), len(id.CertificateThumbprint),
	} {
		count += min(length, 1)
	}
	return count
}

// fromEnvironment returns who a managed identity stands for under the AZURE_ variables.
func (c *Cache) fromEnvironment(id Identity) Identity {
	clientID, secret := c.cfg.Getenv("AZURE_CLIENT_ID"), c.cfg.Getenv("AZURE_CLIENT_SECRET")
	id.ClientID = cmp.Or(id.ClientID, clientID)
	if secret != "" && strings.EqualFold(id.ClientID, clientID) && c.cfg.Getenv("AZURE_FEDERATED_TOKEN_FILE") == "" {
		id.TenantID, id.ClientSecret = c.cfg.Getenv("AZURE_TENANT_ID"), secret
	}
	return id
}

type identityKey [sha256.Size]byte

func (id Identity) key() identityKey {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %x %q %t %t", strings.ToLower(id.TenantID),
		strings.ToLower(id.ClientID),
		id.ClientSecret, id.CertificateThumbprint, id.CertificatePath, id.Certificate, id.CertificatePassword,
		id.SendX5c, id.developer))
}

// login returns a new SDK credential for id.
func (c *Cache) login(id Identity) (azcore.TokenCredential, error) {
	options := azcore.ClientOptions{Transport: c.plain}
	// Instance discovery would ask the public cloud about a private authority.
	authority := c.cfg.Getenv("AZURE_AUTHORITY_HOST")
	options.Cloud.ActiveDirectoryAuthorityHost = authority
	tokenFile := c.cfg.Getenv("AZURE_FEDERATED_TOKEN_FILE")

	switch {
	case id.developer:
		return developerLogin()
	case id.isManaged() && tokenFile != "":
		return azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: authority != "", TokenFilePath: tokenFile,
			TenantID: c.cfg.Getenv("AZURE_TENANT_ID"), ClientID: id.ClientID,
		})
	case id.isManaged():
		managed := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
		if id.ClientID != "" {
			managed.ID = azidentity.ClientID(id.ClientID)
		}
		return azidentity.NewManagedIdentityCredential(managed)
	case id.ClientSecret != "" && (id.TenantID == "" || id.ClientID == "" || id.proofs() > 1):
		return nil, errors.New("a login by client secret needs a tenant id and a client id, and no certificate")
	case id.ClientSecret != "":
		return azidentity.NewClientSecretCredential(id.TenantID, id.ClientID, id.ClientSecret,
			&azidentity.ClientSecretCredentialOptions{ClientOptions: options, DisableInstanceDiscovery: authority != ""})
	case id.TenantID == "" || id.ClientID == "" || id.proofs() != 1:
		return nil, errors.New("a certificate login needs a tenant id, a client id and one certificate")
	}

	chain, key, err := c.loadCertificate(id)
	if err != nil {
		return nil, err
	}
	return azidentity.NewClientCertificateCredential(id.TenantID, id.ClientID, chain, key,
		&azidentity.ClientCertificateCredentialOptions{
			ClientOptions: options, DisableInstanceDiscovery: authority != "", SendCertificateChain: id.SendX5c,
		})
}

func developerLogin() (azcore.TokenCredential, error) {
	anyTenant := []string{"*"} // A vault's challenge names its tenant.
	cli, cliErr := azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{
		AdditionallyAllowedTenants: anyTenant,
	})
	azd, azdErr := azidentity.NewAzureDeveloperCLICredential(&azidentity.AzureDeveloperCLICredentialOptions{
		AdditionallyAllowedTenants: anyTenant,
	})
	shell, shellErr := azidentity.NewAzurePowerShellCredential(&azidentity.AzurePowerShellCredentialOptions{
		AdditionallyAllowedTenants: anyTenant,
	})
	if err := errors.Join(cliErr, azdErr, shellErr); err != nil {
		return nil, err
	}
	return firstOf{cli, azd, shell}, nil
}

// firstOf tries each tool in turn. The SDK's own chain stops at one that is installed but logged out.
type firstOf []azcore.TokenCredential

func (tools firstOf) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	var problems []error
	for _, tool := range tools {
		token, err := tool.GetToken(ctx, options)
		if err == nil {
			return token, nil
		}
		problems = append(problems, err)
	}
	return azcore.AccessToken{}, fmt.Errorf(`run "az login": %w`, errors.Join(problems...))
}
