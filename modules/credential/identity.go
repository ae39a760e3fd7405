package credential

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// Identity says who logs in. With a tenant or a certificate it is an application, which needs both
// and a client id. Otherwise it is a managed identity, and the zero value is the system's.
type Identity struct {
	TenantID string
	ClientID string

	CertificatePath     string // A PEM or PFX file with the certificate and its RSA key, or
	Certificate         []byte // the contents of one.
	CertificatePassword string // Of a PFX. Empty means none.
	SendX5c             bool   // Sends the chain, for login by subject name and issuer.

	developer bool
}

// Managed returns the user-assigned managed identity with clientID, or the system's if that is empty.
// Where AZURE_FEDERATED_TOKEN_FILE is set, it is the workload identity instead.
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
	return !id.developer && id.TenantID == "" && id.CertificatePath == "" && len(id.Certificate) == 0
}

type identityKey [sha256.Size]byte

func (id Identity) key() identityKey {
	return sha256.Sum256(fmt.Appendf(nil, "%q %q %q %x %q %t %t", strings.ToLower(id.TenantID), strings.ToLower(id.ClientID),
		id.CertificatePath, id.Certificate, id.CertificatePassword, id.SendX5c, id.developer))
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
			TenantID: c.cfg.Getenv("AZURE_TENANT_ID"), ClientID: cmp.Or(id.ClientID, c.cfg.Getenv("AZURE_CLIENT_ID")),
		})
	case id.isManaged():
		managed := &azidentity.ManagedIdentityCredentialOptions{ClientOptions: options}
		if id.ClientID != "" {
			managed.ID = azidentity.ClientID(id.ClientID)
		}
		return azidentity.NewManagedIdentityCredential(managed)
	case id.TenantID == "" || id.ClientID == "" || (id.CertificatePath == "") == (len(id.Certificate) == 0):
		return nil, errors.New("a certificate login needs a tenant id, a client id and one certificate")
	}

	data, err := id.Certificate, error(nil)
	if id.CertificatePath != "" {
		if data, err = os.ReadFile(id.CertificatePath); err != nil {
			return nil, fmt.Errorf("cannot read its certificate: %w", err)
		}
	}
	chain, key, err := parseCertificate(data, id.CertificatePassword)
	if err != nil {
		return nil, fmt.Errorf("%s %w", cmp.Or(id.CertificatePath, "its certificate"), err)
	}
	return azidentity.NewClientCertificateCredential(id.TenantID, id.ClientID, chain, key, &azidentity.ClientCertificateCredentialOptions{
		ClientOptions: options, DisableInstanceDiscovery: authority != "", SendCertificateChain: id.SendX5c,
	})
}

func developerLogin() (azcore.TokenCredential, error) {
	anyTenant := []string{"*"} // A vault's challenge names its tenant.
	cli, cliErr := azidentity.NewAzureCLICredential(&azidentity.AzureCLICredentialOptions{AdditionallyAllowedTenants: anyTenant})
	azd, azdErr := azidentity.NewAzureDeveloperCLICredential(&azidentity.AzureDeveloperCLICredentialOptions{AdditionallyAllowedTenants: anyTenant})
	shell, shellErr := azidentity.NewAzurePowerShellCredential(&azidentity.AzurePowerShellCredentialOptions{AdditionallyAllowedTenants: anyTenant})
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
