package msistorage_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/msistorage"
)

// wire stands in for the network. It answers with its statuses in turn, 0 being an I/O error, and then with 200.
type wire struct {
	statuses []int
	urls     []string
	scheme   string // Of the last Authorization header.
}

func (w *wire) Do(r *http.Request) (*http.Response, error) {
	w.urls = append(w.urls, r.URL.String())
	w.scheme, _, _ = strings.Cut(r.Header.Get("Authorization"), " ")
	status := http.StatusOK
	if len(w.statuses) > 0 {
		status, w.statuses = w.statuses[0], w.statuses[1:]
	}
	if status == 0 {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: status, Body: http.NoBody, Header: http.Header{}, Request: r}, nil
}

func newClients(t *testing.T, managed bool, w *wire) *msistorage.Clients {
	clients, err := msistorage.New(msistorage.Config{
		UseManagedIdentity: managed, Credential: &fake.TokenCredential{},
		Options: azcore.ClientOptions{Transport: w, Retry: policy.RetryOptions{MaxRetries: -1}},
	})
	require.NoError(t, err)
	return clients
}

func read(ctx context.Context, blobs *msistorage.Blobs, name string) error {
	_, err := blobs.Container("c").NewBlobClient(name).GetProperties(ctx, nil)
	return err
}

const keyed = "DefaultEndpointsProtocol=https;AccountName=acct;AccountKey=a2V5"

func TestAccounts(t *testing.T) {
	const public = "https://acct.blob.core.windows.net/c/b"
	for _, tc := range []struct {
		text        string
		managed     bool
		url, scheme string
	}{
		{keyed, false, public, "SharedKey"},
		{keyed, true, public, "Bearer"},
		{
			" accountname = acct ;ACCOUNTKEY=a2V5;; endpointsuffix=core.chinacloudapi.cn;\r\n", false,
			"https://acct.blob.core.chinacloudapi.cn/c/b", "SharedKey",
		},
		{"AccountName=acct;AccountKey=not base64", true, public, "Bearer"},
		{"AccountName=acct;SharedAccessSignature=?sig=a%2Bb&sv=1", false, public + "?sig=a%2Bb&sv=1", ""},
		{"blobendpoint=https://acct.blob.core.windows.net;SharedAccessSignature=sig=x", true, public, "Bearer"},
		{"BlobEndpoint=https://acct.blob.core.windows.net/", false, public, ""},
		{"https://acct.blob.core.windows.net/?sig=x", false, public + "?sig=x", ""},
		{"https://acct.blob.core.windows.net?sig=x", true, public, "Bearer"},
		{"Acct", false, public, "Bearer"},
		{"UseDevelopmentStorage=True", true, "http://127.0.0.1:10000/devstoreaccount1/c/b", "SharedKey"},
		{
			"UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://azurite", false,
			"http://azurite:10000/devstoreaccount1/c/b", "SharedKey",
		},
	} {
		w := &wire{}
		blobs, err := newClients(t, tc.managed, w).Blobs(tc.text)
		require.NoError(t, err, tc.text)
		require.NoError(t, read(t.Context(), blobs, "b"))
		assert.Equal(t, []string{tc.url}, w.urls, tc.text)
		assert.Equal(t, tc.scheme, w.scheme, tc.text)
	}
}

func TestTables(t *testing.T) {
	for text, want := range map[string]string{
		keyed:                                 "SharedKeyLite https://acct.table.core.windows.net/Tables('t')",
		"https://acct.table.core.windows.net": "Bearer https://acct.table.core.windows.net/Tables('t')",
		"UseDevelopmentStorage=true":          "SharedKeyLite http://127.0.0.1:10002/devstoreaccount1/Tables('t')",
		"AccountName=acct;SharedAccessSignature=?sig=x": " https://acct.table.core.windows.net/Tables('t')?sig=x",
	} {
		w := &wire{statuses: []int{http.StatusNoContent}}
		tables, err := newClients(t, strings.HasPrefix(text, "https"), w).Tables(text)
		require.NoError(t, err)
		_, err = tables.DeleteTable(t.Context(), "t", nil)
		require.NoError(t, err)
		assert.Equal(t, want, w.scheme+" "+w.urls[0])
	}
}

func TestBadAccountsNameTheCauseAndNoSecret(t *testing.T) {
	clients, err := msistorage.New(msistorage.Config{})
	require.NoError(t, err)
	for text, want := range map[string]string{
		" ":                                    "empty",
		"hunter2":                              "needs an identity",
		"hunter2+/==":                          "part 1",
		"AccountName=acct;AcountKey=hunter2":   "part 2",
		"AccountName=acct;AccountKey=hunter2":  "not base64",
		"AccountName=acct":                     "Storage_UseManagedIdentity",
		"AccountName=hunter2/;AccountKey=a2V5": "3 to 24",
		"BlobEndpoint=https://a.test;AccountKey=a2V5": "no AccountName",
		"BlobEndpoint=::?sig=hunter2":                 "not a URL",
		"AccountKey=hunter2;accountkey=hunter2":       "AccountKey twice",
		"UseDevelopmentStorage=false":                 "must be true",
	} {
		_, err := clients.Blobs(text)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err = newClients(t, true, &wire{}).Blobs("http://acct.test")
	require.ErrorContains(t, err, "needs https")
	_, err = clients.Blobs(keyed, msistorage.SecondaryOnly)
	require.ErrorContains(t, err, "needs SecondaryReads")
}

func TestSecondaryReads(t *testing.T) {
	const primary, secondary = "https://acct.blob.core.windows.net/c/a%252B", "https://acct-secondary.blob.core.windows.net/c/a%252B"
	optIn := []msistorage.Option{msistorage.SecondaryReads}
	only := []msistorage.Option{msistorage.SecondaryReads, msistorage.SecondaryOnly}
	for name, tc := range map[string]struct {
		options  []msistorage.Option
		statuses []int
		urls     []string
		fails    string
	}{
		"off":           {nil, []int{503}, []string{primary}, "503"},
		"healthy":       {optIn, nil, []string{primary}, ""},
		"missing":       {optIn, []int{404}, []string{primary}, "404"},
		"unavailable":   {optIn, []int{503}, []string{primary, secondary}, ""},
		"unreachable":   {optIn, []int{0}, []string{primary, secondary}, ""},
		"lagging":       {optIn, []int{503, 404}, []string{primary, secondary}, "503"},
		"both are down": {optIn, []int{0, 0}, []string{primary, secondary}, "refused"},
		"only":          {only, nil, []string{secondary}, ""},
	} {
		w := &wire{statuses: tc.statuses}
		blobs, err := newClients(t, false, w).Blobs(keyed, tc.options...)
		require.NoError(t, err)
		err = read(t.Context(), blobs, "a%2B")
		if tc.fails == "" {
			require.NoError(t, err, name)
		} else {
			require.ErrorContains(t, err, tc.fails, name)
		}
		assert.Equal(t, tc.urls, w.urls, name)
	}
	for sent, options := range [][]msistorage.Option{only, optIn} {
		w := &wire{statuses: []int{503}}
		blobs, err := newClients(t, false, w).Blobs(keyed, options...)
		require.NoError(t, err)
		_, err = blobs.DeleteBlob(t.Context(), "c", "b", nil)
		require.Error(t, err)
		assert.Len(t, w.urls, sent, "a write never goes to the secondary")
	}
}

func TestCopySourceCanOnlyRead(t *testing.T) {
	blobs, err := newClients(t, false, &wire{}).Blobs(keyed)
	require.NoError(t, err)
	source, err := blobs.CopySource(t.Context(), "c", time.Hour)
	require.NoError(t, err)
	assert.Regexp(t, `^https://acct.blob.core.windows.net/c/b\?se=.*&sig=.*&sp=r&sr=c&st=20`,
		source.NewBlobClient("b").URL())

	_, err = blobs.CopySource(t.Context(), "c", -time.Hour)
	assert.ErrorContains(t, err, "1s or more")
}

func TestAnAccountIsInTheCloudOfTheLogin(t *testing.T) {
	clients, err := msistorage.New(msistorage.Config{Getenv: func(string) string {
		return "https://login.microsoftonline.us/"
	}})
	require.NoError(t, err)
	blobs, err := clients.Blobs("AccountName=acct;AccountKey=" + msistorage.EmulatorKey)
	require.NoError(t, err)
	assert.Equal(t, "https://acct.blob.core.usgovcloudapi.net/", blobs.URL())
}

func TestPaths(t *testing.T) {
	assert.Equal(t, "a.1.01+b.nupkg", msistorage.PackagePath("A", "1.01+B"))
	assert.Equal(t, "packages/a/1.0-x/Q+z.nupkg", msistorage.BackupPath("A", "1.0-X", "Q z"))
	assert.Equal(t, "pending/a/1.0.0.MD", msistorage.PendingReadmePath("A", "1.0.0", ".MD"))
	assert.Equal(t, "active/a/1.0.0md", msistorage.ActiveReadmePath("A", "1.0.0", "md"))
}
