package sqlfactory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
)

// Method is a way to get a token for a login.
type Method uint8

// These are the methods.
const (
	NoToken           Method = iota // A SQL or Windows login.
	DefaultIdentity                 // Authentication=Active Directory Default.
	ManagedIdentity                 // Authentication=Active Directory Managed Identity, MSI or Workload Identity.
	ClientSecret                    // Authentication=Active Directory Service Principal.
	ClientCertificate               // AadTenant, AadClientId and AadCertificate.
)

// Identity is whom a connection string asks to log in as.
type Identity struct {
	Method             Method
	TenantID, ClientID string // Either may be empty where the method does not need it.
	Secret             string // The client secret, or the certificate as a PFX in base64.
	SendX5c            bool   // Send the certificate's chain.
}

// String leaves the secret out.
func (i Identity) String() string {
	return fmt.Sprintf("client %q of tenant %q", i.ClientID, i.TenantID)
}

func (r *reader) identity() Identity {
	const ad = "Active Directory "
	v := r.values
	if v[keyAadTenant] != "" && v[keyAadCertificate] != "" {
		if v[keyAadClient] == "" || v[keyAuthentication] != "" {
			r.fail("%s needs %s, and no %s", keyAadCertificate, keyAadClient, keyAuthentication)
		}
		return Identity{
			ClientCertificate, v[keyAadTenant], v[keyAadClient], v[keyAadCertificate], r.flag(keyAadSendX5c, true),
		}
	}
	switch r.choice(keyAuthentication, "Sql Password", ad+"Default", ad+"Managed Identity", ad+"MSI",
		ad+"Workload Identity", ad+"Service Principal") {
	case ad + "Default":
		return Identity{Method: DefaultIdentity, ClientID: v[keyUser]}
	case ad + "Managed Identity", ad + "MSI", ad + "Workload Identity":
		return Identity{Method: ManagedIdentity, ClientID: v[keyUser]}
	case ad + "Service Principal":
		if v[keyUser] == "" || v[keyPassword] == "" {
			r.fail("a service principal needs its client id in %s and its secret in %s", keyUser, keyPassword)
		}
		return Identity{Method: ClientSecret, TenantID: v[keyAadTenant], ClientID: v[keyUser], Secret: v[keyPassword]}
	}
	if v[keyUser] == "" && v[keyIntegrated] == "" && v[keyAadTenant]+v[keyAadCertificate] != "" {
		r.fail("a certificate login needs all of %s, %s and %s", keyAadTenant, keyAadClient, keyAadCertificate)
	}
	return Identity{}
}

// driverConnector returns the driver's connector for one login.
func (c *connector) driverConnector(ctx context.Context, o *options, server msdsn.Config) (*mssql.Connector, error) {
	identity := o.identity
	switch {
	case identity.Method == NoToken:
		return mssql.NewConnectorConfig(server), nil
	case identity.Method == ClientSecret && identity.TenantID == "":
		// The server names its tenant during the login. Nothing else that it says is used, so it
		// can neither have the secret sent elsewhere nor obtain a token for another service.
		return mssql.NewActiveDirectoryTokenConnector(server, mssql.FedAuthADALWorkflowPassword,
			func(ctx context.Context, _, authority string) (string, error) {
				u, err := url.Parse(authority)
				if err != nil {
					return "", fmt.Errorf("the server named no tenant; add %s", keyAadTenant)
				}
				identity.TenantID = strings.Trim(u.Path, "/")
				return c.token(ctx, identity, server.Host)
			})
	}
	token, err := c.token(ctx, identity, server.Host)
	if err != nil {
		return nil, err
	}
	return mssql.NewSecurityTokenConnector(server, func(context.Context) (string, error) { return token, nil })
}

func (c *connector) token(ctx context.Context, identity Identity, host string) (string, error) {
	if c.cfg.Credential == nil {
		return "", errors.New("the connection string asks for a token login; add credential.Provide, or set Config.Credential")
	}
	credential, err := c.cfg.Credential(identity)
	if err != nil {
		return "", err
	}
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope(host)}})
	if err != nil {
		return "", fmt.Errorf("get a token: %w", err)
	}
	return token.Token, nil
}

// scope returns the audience of the cloud that host is in.
func scope(host string) string {
	var audience string
	for _, sovereign := range []string{"database.chinacloudapi.cn", "database.usgovcloudapi.net"} {
		if strings.HasSuffix(strings.ToLower(host), "."+sovereign) {
			audience = sovereign
		}
	}
	return "https://" + cmp.Or(audience, "database.windows.net") + "/.default"
}
