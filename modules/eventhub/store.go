package eventhub

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/settings"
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
	container  func(context.Context) (*container.Client, error)
	prefix     string // "namespace/hub/group/", as it was written.
	log        *slog.Logger
	versioning sync.Once // Warns of it.
}

// use calls try with the container, and once more with a fresh key if the account refuses the one it has.
func (s *blobStore) use(ctx context.Context, try func(*container.Client) error) error {
	return settings.RetryRefused(ctx, msistorage.IsRefusal, func(ctx context.Context) error {
		blobs, err := s.container(ctx)
		if err != nil {
			return err
		}
		return try(blobs)
	})
}

func (s *blobStore) folder(kind string) string { return strings.ToLower(s.prefix) + kind + "/" }

func (s *blobStore) owners(ctx context.Context) (owners map[string]ownership, err error) {
	err = s.use(ctx, func(blobs *container.Client) (err error) {
		owners, err = s.listOwners(ctx, blobs)
		return err
	})
	return owners, err
}

func (s *blobStore) listOwners(ctx context.Context, blobs *container.Client) (map[string]ownership, error) {
	folder, owners := s.folder("ownership"), map[string]ownership{}
	pager := blobs.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{
		Prefix: &folder, Include: container.ListBlobsInclude{Metadata: true},
	})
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

func (s *blobStore) claim(ctx context.Context, partition, owner, version string) error {
	_, err := s.write(ctx, s.folder("ownership")+partition, map[string]*string{"ownerid": &owner}, version)
	return err
}

func (s *blobStore) checkpoint(ctx context.Context, partition string) (position, string, error) {
	at, version, err := s.read(ctx, s.folder("checkpoint")+partition)
	if err == nil && version == "" && s.prefix != strings.ToLower(s.prefix) {
		at, _, err = s.read(ctx, s.prefix+"checkpoint/"+partition) // This is where the Go SDK's processor puts it.
	}
	return at, version, err
}

func (s *blobStore) save(ctx context.Context, partition string, at position, version string) (string, error) {
	metadata := map[string]*string{"starttime": new(at.startAt.UTC().Format(time.RFC3339Nano))}
	if at.hasSequence {
		metadata = map[string]*string{
			"offset": &at.offset, "sequencenumber": new(strconv.FormatInt(at.sequence, 10)),
			"enqueuedtime": new(at.enqueuedAt.UTC().Format(time.RFC3339Nano)),
		}
	}
	return s.write(ctx, s.folder("checkpoint")+partition, metadata, version)
}

var validOffset = regexp.MustCompile(`^\d[\w:.-]*$`)

func (s *blobStore) read(ctx context.Context, name string) (at position, version string, _ error) {
	var properties blob.GetPropertiesResponse
	err := s.use(ctx, func(blobs *container.Client) (err error) {
		properties, err = blobs.NewBlobClient(name).GetProperties(ctx, nil)
		return err
	})
	if bloberror.HasCode(err, bloberror.BlobNotFound) {
		return at, "", nil
	} else if err != nil {
		return at, "", err
	}
	// For the one of the two that it does not know, .NET writes a word or a negative number.
	if offset := lookup(properties.Metadata, "offset"); validOffset.MatchString(offset) {
		at.offset = offset
	}
	if sequence, err := strconv.ParseInt(lookup(properties.Metadata, "sequencenumber"), 10, 64); err == nil &&
		sequence >= 0 {
		at.sequence, at.hasSequence = sequence, true
	}
	// Only this package writes these two, so either may be absent.
	at.enqueuedAt, _ = time.Parse(time.RFC3339Nano, lookup(properties.Metadata, "enqueuedtime"))
	at.startAt, _ = time.Parse(time.RFC3339Nano, lookup(properties.Metadata, "starttime"))
	at.writtenAt = *cmp.Or(properties.LastModified, &time.Time{})
	return at, string(*properties.ETag), nil
}

func (s *blobStore) write(ctx context.Context, name string, metadata map[string]*string, version string) (string, error) {
	var etag *azcore.ETag
	var blobVersion *string
	err := s.use(ctx, func(blobs *container.Client) error {
		client, condition := blobs.NewBlockBlobClient(name), &blob.ModifiedAccessConditions{}
		conditions := &blob.AccessConditions{ModifiedAccessConditions: condition}
		if version == "" {
			condition.IfNoneMatch = new(azcore.ETagAny)
			options := &blockblob.UploadOptions{Metadata: metadata, AccessConditions: conditions}
			created, err := client.Upload(ctx, streaming.NopCloser(bytes.NewReader(nil)), options)
			etag, blobVersion = created.ETag, created.VersionID
			return err
		}
		// An upload would leave a deleted copy behind in an account with soft delete.
		condition.IfMatch = new(azcore.ETag(version))
		updated, err := client.SetMetadata(ctx, metadata, &blob.SetMetadataOptions{AccessConditions: conditions})
		etag, blobVersion = updated.ETag, updated.VersionID
		return err
	})
	if bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists, bloberror.BlobNotFound) {
		return "", errConflict
	} else if err != nil {
		return "", fmt.Errorf("write %s: %w", name, err)
	}
	if blobVersion != nil {
		s.versioning.Do(func() {
			s.log.WarnContext(ctx, "the checkpoints' account has blob versioning, "+
				"and keeps thousands of versions a day for each "+
				"partition; turn it off, or use another account")
		})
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
