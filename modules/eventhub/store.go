package eventhub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

var errConflict = errors.New("the record has changed")

// store keeps the owner and the checkpoint of each partition. A write names the version that it
// replaces, which is empty for a new record, and fails with errConflict if that is not the current one.
type store interface {
	owners(ctx context.Context) (map[string]ownership, error)
	claim(ctx context.Context, partition, owner, version string) error
	checkpoint(ctx context.Context, partition string) (_ position, version string, _ error)
	save(ctx context.Context, partition string, at position, version string) (newVersion string, _ error)
}

type ownership struct {
	owner   string // Empty once released.
	version string
	age     time.Duration // At least this long has passed since the last renewal, on the store's clock.
}

// blobStore uses the names and the metadata of .NET's EventProcessorClient. The Go SDK's own store
// keeps the case of names, and overwrites a checkpoint without looking.
type blobStore struct {
	container func(context.Context) (*container.Client, error)
	prefix    string // "namespace/hub/group/", as it was written.
}

func (s blobStore) folder(kind string) string { return strings.ToLower(s.prefix) + kind + "/" }

func (s blobStore) owners(ctx context.Context) (map[string]ownership, error) {
	blobs, err := s.container(ctx)
	if err != nil {
		return nil, err
	}
	folder, owners := s.folder("ownership"), map[string]ownership{}
	pager := blobs.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &folder, Include: container.ListBlobsInclude{Metadata: true}})
	for pager.More() {
		page, err := pager.NextPage(ctx)
		if bloberror.HasCode(err, bloberror.ContainerNotFound) {
			return nil, errors.New("the checkpoint container does not exist; create it, or correct its name")
		} else if err != nil {
			return nil, err
		}
		now := *cmp.Or(page.Date, new(time.Now()))
		for _, item := range page.Segment.BlobItems {
			owners[strings.TrimPrefix(*item.Name, folder)] = ownership{
				owner: lookup(item.Metadata, "ownerid"), version: string(*item.Properties.ETag),
				age: now.Sub(*item.Properties.LastModified) - time.Second, // Both are cut to whole seconds.
			}
		}
	}
	return owners, nil
}

func (s blobStore) claim(ctx context.Context, partition, owner, version string) error {
	_, err := s.write(ctx, s.folder("ownership")+partition, map[string]*string{"ownerid": &owner}, version)
	return err
}

func (s blobStore) checkpoint(ctx context.Context, partition string) (position, string, error) {
	at, version, err := s.read(ctx, s.folder("checkpoint")+partition)
	if err == nil && version == "" && s.prefix != strings.ToLower(s.prefix) {
		at, _, err = s.read(ctx, s.prefix+"checkpoint/"+partition) // Where the Go SDK's processor puts it.
	}
	return at, version, err
}

func (s blobStore) save(ctx context.Context, partition string, at position, version string) (string, error) {
	metadata := map[string]*string{"offset": &at.offset, "sequencenumber": new(strconv.FormatInt(at.sequence, 10))}
	return s.write(ctx, s.folder("checkpoint")+partition, metadata, version)
}

var validOffset = regexp.MustCompile(`^\d[\w:.-]*$`)

func (s blobStore) read(ctx context.Context, name string) (at position, version string, _ error) {
	blobs, err := s.container(ctx)
	if err != nil {
		return at, "", err
	}
	properties, err := blobs.NewBlobClient(name).GetProperties(ctx, nil)
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return at, "", nil
	} else if err != nil {
		return at, "", err
	}
	// For the one of the two that it does not know, .NET writes a word or a negative number.
	if offset := lookup(properties.Metadata, "offset"); validOffset.MatchString(offset) {
		at.offset = offset
	}
	if sequence, err := strconv.ParseInt(lookup(properties.Metadata, "sequencenumber"), 10, 64); err == nil && sequence >= 0 {
		at.sequence, at.hasSequence = sequence, true
	}
	return at, string(*properties.ETag), nil
}

func (s blobStore) write(ctx context.Context, name string, metadata map[string]*string, version string) (string, error) {
	blobs, err := s.container(ctx)
	if err != nil {
		return "", err
	}
	client, condition := blobs.NewBlockBlobClient(name), &blob.ModifiedAccessConditions{}
	conditions := &blob.AccessConditions{ModifiedAccessConditions: condition}
	var etag *azcore.ETag
	if version == "" {
		condition.IfNoneMatch = new(azcore.ETagAny)
		created, failure := client.Upload(ctx, streaming.NopCloser(bytes.NewReader(nil)), &blockblob.UploadOptions{Metadata: metadata, AccessConditions: conditions})
		etag, err = created.ETag, failure
	} else { // An upload would leave a deleted copy behind in an account with soft delete.
		condition.IfMatch = new(azcore.ETag(version))
		updated, failure := client.SetMetadata(ctx, metadata, &blob.SetMetadataOptions{AccessConditions: conditions})
		etag, err = updated.ETag, failure
	}
	if bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists, bloberror.BlobNotFound) {
		return "", errConflict
	} else if err != nil {
		return "", fmt.Errorf("write %s: %w", name, err)
	}
	return string(*etag), nil
}

// lookup ignores case, which HTTP headers do not keep.
func lookup(metadata map[string]*string, key string) string {
	for name, value := range metadata {
		if strings.EqualFold(name, key) && value != nil {
			return *value
		}
	}
	return ""
}
