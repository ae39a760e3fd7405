package keyvault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/settings"
)

// These are the arguments that this package reads. The root settings have the same names after [KeyPrefix].
const (
	ArgVaultName             = "VaultName"
	ArgVaultURL              = "VaultUrl"
	ArgUseManagedIdentity    = "UseManagedIdentity"
	ArgClientID              = "ClientId"
	ArgClientSecret          = "ClientSecret"
	ArgTenantID              = "TenantId"
	ArgCertificatePath       = "CertificatePath"
	ArgCertificatePassword   = "CertificatePassword"
	ArgCertificateThumbprint = "CertificateThumbprint"
	ArgSendX5c               = "SendX5c"
	ArgStoreName             = "StoreName"
	ArgStoreLocation         = "StoreLocation"
	ArgValidateCertificate   = "ValidateCertificate"

	KeyPrefix = "KeyVault_"
)

// Arguments name a vault and the login to it. Neither they nor their settings can hold placeholders.
type Arguments struct {
	VaultName             string `settings:"KeyVault_VaultName" help:"the vault of the secrets in arguments"`
	VaultURL              string `arg:"VaultUrl" settings:"KeyVault_VaultUrl" help:"that vault's address, if its name is not enough"`
	UseManagedIdentity    bool   `settings:"-" help:"log in to the vault as a managed identity"`
	ClientID              string `arg:"ClientId" settings:"KeyVault_ClientId" help:"the application, or the user-assigned identity"`
	TenantID              string `arg:"TenantId" settings:"KeyVault_TenantId" help:"the application's tenant"`
	ClientSecret          string `settings:"KeyVault_ClientSecret" help:"the application's secret; prefer AZURE_CLIENT_SECRET"`
	CertificatePath       string `settings:"KeyVault_CertificatePath" help:"the application's certificate and key, as a PEM or PFX file"`
	CertificatePassword   string `settings:"KeyVault_CertificatePassword" help:"the password of a PFX file"`
	SendX5c               bool   `settings:"KeyVault_SendX5c" help:"send the chain, for login by subject name and issuer"`
	CertificateThumbprint string `settings:"KeyVault_CertificateThumbprint" help:"finds it in App Service's or .NET's store"`
	StoreName             string `settings:"KeyVault_StoreName" help:"unused"`
	StoreLocation         string `settings:"KeyVault_StoreLocation" help:"unused"`
	ValidateCertificate   bool   `settings:"KeyVault_ValidateCertificate" help:"unused: an expired certificate is always refused"`
}

// fromSettings reads the root settings that mirror the arguments.
func fromSettings(file *settings.File) (Arguments, error) {
	var a Arguments
	if err := file.Bind(context.Background(), "", &a, nil); err != nil {
		return a, err
	}
	// As in NuGet.Jobs, anything but "true" is false here.
	useManaged, _ := file.Lookup(KeyPrefix + ArgUseManagedIdentity)
	a.UseManagedIdentity = strings.EqualFold(strings.TrimSpace(useManaged), "true")
	if !a.UseManagedIdentity {
		return a, nil
	}
	if a.TenantID != "" || a.CertificateThumbprint != "" || a.CertificatePath != "" || a.ClientSecret != "" {
		return a, file.Problem(KeyPrefix+ArgUseManagedIdentity,
			errors.New("is true, but a tenant, a secret or a certificate is set too; keep one way to log in"))
	}
	shared, _ := file.Lookup(credential.KeyManagedIdentityClientID)
	a.ClientID = cmp.Or(a.ClientID, shared)
	return a, nil
}

// url returns the vault's address. prefix turns a name into the one that the user would write.
func (a Arguments) url(prefix string, credentials *credential.Cache) (string, error) {
	if a.VaultURL != "" {
		return a.VaultURL, nil
	}
	if a.VaultName == "" {
		return "", fmt.Errorf("no vault is named; set %s%s, or pass -SecretsDirectory or -SecretsFromEnvironment",
			prefix, ArgVaultName)
	}
	cloud, err := credentials.Cloud()
	if err != nil {
		return "", fmt.Errorf("%w in %s%s", err, prefix, ArgVaultURL)
	}
	url, err := urlIn(cloud, a.VaultName)
	if err != nil {
		return "", fmt.Errorf("%s%s %w", prefix, ArgVaultName, err)
	}
	return url, nil
}

func (a Arguments) identity(prefix string, credentials *credential.Cache) (credential.Identity, error) {
	local, err := credentials.LocalDevelopment()
	if err != nil {
		return credential.Identity{}, err
	}
	id := credential.Identity{
		TenantID: a.TenantID, ClientID: a.ClientID, ClientSecret: a.ClientSecret,
		CertificatePath: a.CertificatePath, CertificatePassword: a.CertificatePassword, SendX5c: a.SendX5c,
	}
	hasOwnProof := a.CertificatePath != "" || a.ClientSecret != ""
	if !hasOwnProof {
		id.CertificateThumbprint = a.CertificateThumbprint
	}
	switch {
	case a.UseManagedIdentity, !hasOwnProof && local:
		return credential.Managed(a.ClientID), nil // The cache turns it into the developer's login.
	case !hasOwnProof && a.CertificateThumbprint == "" && credentials.HasClientSecret(a.ClientID):
		return credential.Managed(a.ClientID), nil // The cache turns it into that application.
	case !hasOwnProof && a.CertificateThumbprint == "":
		return id, fmt.Errorf("the vault has no login; set %[1]sUseManagedIdentity to true, "+
			"or set %[1]sTenantId, %[1]sClientId and either %[1]sCertificatePath or %[1]sClientSecret", prefix)
	case a.TenantID == "" || a.ClientID == "":
		return id, fmt.Errorf("an application's login needs both %[1]sTenantId and %[1]sClientId", prefix)
	}
	return id, nil
}
