//go:build integration

package integration

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/flagrefresh"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/testing/testenv"
)

const (
	first, second = testenv.FirstAccount, testenv.SecondAccount
	wrongKey      = "d3Jvbmc="
)

func TestBlobsAndTables(t *testing.T) {
	c := newCloud(t, nil)
	c.identity.Setenv(t)
	client := testenv.UniqueName("client")
	token, err := c.azurite.Cache.Get(credential.Managed(client))
	require.NoError(t, err)
	managed, err := msistorage.New(msistorage.Config{
		UseManagedIdentity: true, Credential: token, Options: c.azurite.Cache.ClientOptions(),
	})
	require.NoError(t, err)
	key, err := azblob.NewSharedKeyCredential(first, msistorage.EmulatorKey)
	require.NoError(t, err)
	signature, err := sas.AccountSignatureValues{
		Permissions: "rwdlac", ResourceTypes: "sco", ExpiryTime: time.Now().UTC().Add(time.Hour),
	}.SignWithSharedKey(key)
	require.NoError(t, err)

	for name, tc := range map[string]struct {
		clients       *msistorage.Clients
		blobs, tables string
	}{
		"key":              {c.storage, c.keyed(first), c.keyed(first)},
		"managed identity": {managed, c.azurite.ConnectionString(first, wrongKey), c.azurite.TableURL(first)},
		"signature": {
			c.storage, "BlobEndpoint=" + c.azurite.BlobURL(first) + ";SharedAccessSignature=?" + signature.Encode(),
			c.tableSignature(),
		},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, place, path := t.Context(), testenv.UniqueName("place"), msistorage.BackupPath("A", "1.0", "aB+c/D==")
			blobs, err := tc.clients.Blobs(tc.blobs)
			require.NoError(t, err)
			_, err = blobs.CreateContainer(ctx, place, nil)
			require.NoError(t, err)
			_, err = blobs.UploadBuffer(ctx, place, path, []byte(name), nil)
			require.NoError(t, err)
			assert.Equal(t, map[string]string{"packages/a/1.0/aB%2Bc%2FD%3D%3D.nupkg": name}, c.download(first, place))

			secondary, err := tc.clients.Blobs(tc.blobs, msistorage.SecondaryReads, msistorage.SecondaryOnly)
			require.NoError(t, err)
			var response *http.Response
			_, err = secondary.Container(place).NewBlobClient(path).GetProperties(
				policy.WithCaptureResponse(ctx, &response), nil)
			require.NoError(t, err)
			assert.Contains(t, response.Request.URL.Path, first+"-secondary/")

			tables, err := tc.clients.Tables(tc.tables)
			require.NoError(t, err)
			_, err = tables.CreateTable(ctx, place, nil)
			require.NoError(t, err)
			_, err = tables.NewClient(place).AddEntity(ctx, []byte(`{"PartitionKey":"p","RowKey":"r","N":7}`), nil)
			require.NoError(t, err)
			row, err := tables.NewClient(place).GetEntity(ctx, "p", "r", nil)
			require.NoError(t, err)
			assert.Contains(t, string(row.Value), `"N":7`)
		})
	}
	assert.Equal(t, map[string]bool{"https://storage.azure.com " + client: true}, c.audiences())

	refused, err := c.storage.Blobs(c.azurite.ConnectionString(first, wrongKey))
	require.NoError(t, err)
	_, err = refused.CreateContainer(t.Context(), testenv.UniqueName("place"), nil)
	require.ErrorContains(t, err, "Auth")
}

func (c *cloud) tableSignature() string {
	tables, err := c.storage.Tables(c.keyed(first))
	require.NoError(c.t, err)
	url, err := tables.GetAccountSASURL(aztables.AccountSASResourceTypes{Service: true, Container: true, Object: true},
		aztables.AccountSASPermissions{Read: true, Write: true, Add: true, Create: true},
		time.Now().UTC().Add(-time.Hour), time.Now().UTC().Add(time.Hour))
	require.NoError(c.t, err)
	_, query, _ := strings.Cut(url, "?")
	return "TableEndpoint=" + c.azurite.TableURL(first) + ";SharedAccessSignature=" + query
}

func TestFlagsFollowTheirBlob(t *testing.T) {
	c, place := newCloud(t, nil), testenv.UniqueName("flags")
	source := flagrefresh.Blob(c.blobs(first).Container(place).NewBlobClient(flagrefresh.BlobName))
	flags, err := flagrefresh.New(source, flagrefresh.Config{})
	require.NoError(t, err)
	require.ErrorContains(t, flags.Load(t.Context()), "NotFound")
	for word, want := range map[string]bool{"Enabled": true, "Disabled": false} {
		c.upload(first, place, flagrefresh.BlobName, `{"Features": {"F": "`+word+`"}}`)
		require.NoError(t, flags.Refresh(t.Context()))
		assert.Equal(t, want, flags.Enabled("F", !want))
	}
	_, version, err := source(t.Context(), "")
	require.NoError(t, err)
	text, same, err := source(t.Context(), version)
	require.NoError(t, err)
	assert.Equal(t, version, same)
	assert.Empty(t, text, "an unchanged blob is not downloaded")
}
