package msistorage

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
)

const (
	clockSkew         = 15 * time.Minute // How far behind this machine the service may be.
	longestDelegation = 7 * 24 * time.Hour
)

// Container returns a client for the named container.
func (b *Blobs) Container(name string) *container.Client {
	return b.ServiceClient().NewContainerClient(name)
}

// CopySource returns a client for the named container whose URLs carry the right to read, as the source
// of a copy to another account must. With a key or an identity, that right ends after life (with an identity,
// at most 7 days). With a connection string's own signature, it is that signature. The URLs are secrets.
func (b *Blobs) CopySource(ctx context.Context, name string, life time.Duration) (*container.Client, error) {
	now, a := time.Now().UTC(), b.access
	switch {
	case life < time.Second:
		return nil, fmt.Errorf("msistorage: the life of a copy's source is %v; set it to 1s or more", life)
	case life > longestDelegation && a.credential != nil:
		return nil, fmt.Errorf("msistorage: the life of a copy's source is %v; an identity can sign for at most 7 days",
			life)
	}
	// An account with an expiry policy measures a signature from its start, so it needs one.
	values := sas.BlobSignatureValues{
		ContainerName: name, Permissions: "r", StartTime: now.Add(-clockSkew), ExpiryTime: now.Add(life),
	}
	var signed sas.QueryParameters
	var err error
	switch {
	case a.credential != nil:
		var key *service.UserDelegationCredential
		key, err = a.delegationKey(ctx, values.StartTime, values.ExpiryTime)
		if err == nil {
			signed, err = values.SignWithUserDelegation(key)
		}
	case a.key != "":
		var key *azblob.SharedKeyCredential
		key, err = azblob.NewSharedKeyCredential(a.name, a.key)
		if err == nil {
			signed, err = values.SignWithSharedKey(key)
		}
	default:
		return b.Container(name), nil
	}
	if err != nil {
		return nil, fmt.Errorf("msistorage: sign for reading the container %q: %w", name, err)
	}
	return container.NewClientWithNoCredential(withQuery(*a.endpoint.JoinPath(name), signed.Encode()),
		&container.ClientOptions{ClientOptions: a.options})
}

// delegationKey asks for a key to sign with. The SDK takes the account's name from the first label of
// its client's host, which a custom domain or an emulator does not have, so it is shown such a host.
func (a access) delegationKey(ctx context.Context, start, expiry time.Time) (*service.UserDelegationCredential, error) {
	label, _, _ := strings.Cut(a.endpoint.Host, ".")
	shown := &url.URL{
		Scheme: "https", Host: cmp.Or(a.name, strings.Trim(a.endpoint.Path, "/"), label) + ".invalid", Path: "/",
	}
	options := &service.ClientOptions{ClientOptions: a.options}
	options.PerCallPolicies = append([]policy.Policy{redirect{shown, a.endpoint}}, options.PerCallPolicies...)
	client, err := service.NewClient(shown.String(), a.credential, options)
	if err != nil {
		return nil, err
	}
	return client.GetUserDelegationCredential(ctx, service.KeyInfo{
		Start: new(start.Format(sas.TimeFormat)), Expiry: new(expiry.Format(sas.TimeFormat)),
	}, nil)
}
