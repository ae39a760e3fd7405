package flagrefresh

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

// These say where the flags are in a storage account.
const (
	ContainerName = "content"
	BlobName      = "flags.json"
)

// ErrNoSource is what a [Source] returns while no flags are configured. It is no failure.
var ErrNoSource = errors.New("no flags are configured")

// Source fetches the flags' text and its version, which is never empty. If that version is still
// known, the text is not looked at.
type Source func(ctx context.Context, known string) (text []byte, version string, err error)

// File returns a Source that reads a local file.
func File(path string) Source {
	return func(context.Context, string) ([]byte, string, error) {
		file, err := os.Open(path)
		if err != nil {
			return nil, "", err
		}
		defer file.Close()
		text, err := dotnetjson.ReadAll(file)
		return text, fmt.Sprintf("%x", sha256.Sum256(text)), err
	}
}

// Blob returns a Source that downloads a blob only when its ETag has changed.
func Blob(client *blob.Client) Source {
	return func(ctx context.Context, known string) ([]byte, string, error) {
		conditions := &blob.ModifiedAccessConditions{}
		if known != "" {
			conditions.IfNoneMatch = new(azcore.ETag(known))
		}
		var raw *http.Response
		response, err := client.DownloadStream(policy.WithCaptureResponse(ctx, &raw),
			&blob.DownloadStreamOptions{AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: conditions}})
		switch {
		case raw != nil && raw.StatusCode == http.StatusNotModified:
			return nil, known, raw.Body.Close()
		case err != nil:
			return nil, "", err
		}
		defer response.Body.Close()
		text, err := dotnetjson.ReadAll(response.Body)
		return text, raw.Header.Get("ETag"), err
	}
}
