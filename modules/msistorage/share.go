package msistorage

import (
	"context"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"
)

// Container returns a client for the named container.
func (b *Blobs) Container(name string) *container.Client {
	return b.ServiceClient().NewContainerClient(name)
}

// CopySource returns a client for the named container whose URLs carry the right to read, as the source
// of a copy to another account must. With a key or an identity, that right ends after life (at most 7
// days). With a connection string's own signature, it is that signature. The URLs are secrets.
func (b *Blobs) CopySource(ctx context.Context, name string, life time.Duration) (*container.Client, error) {
	const clockSkew = 15 * time.Minute
	now, a := time.Now().UTC(), b.access
	values := sas.BlobSignatureValues{ContainerName: name, Permissions: "r", ExpiryTime: now.Add(life)}
	var signed sas.QueryParameters
	var err error
	switch {
	case a.credential != nil:
		var key *service.UserDelegationCredential
		period := service.KeyInfo{Start: new(now.Add(-clockSkew).Format(sas.TimeFormat)), Expiry: new(values.ExpiryTime.Format(sas.TimeFormat))}
		if key, err = b.ServiceClient().GetUserDelegationCredential(ctx, period, nil); err == nil {
			signed, err = values.SignWithUserDelegation(key)
		}
	case a.key != "":
		var key *azblob.SharedKeyCredential
		if key, err = azblob.NewSharedKeyCredential(a.name, a.key); err == nil {
			signed, err = values.SignWithSharedKey(key)
		}
	default:
		return b.Container(name), nil
	}
	if err != nil {
		return nil, fmt.Errorf("msistorage: sign for reading the container %q: %w", name, err)
	}
	return container.NewClientWithNoCredential(withQuery(*a.endpoint.JoinPath(name), signed.Encode()), &container.ClientOptions{ClientOptions: a.options})
}
