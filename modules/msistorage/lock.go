package msistorage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/lease"
	"github.com/google/uuid"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// DefaultLockContainer holds the blobs of locks, unless a section has a LockContainer.
const DefaultLockContainer = "jobmill-locks"

// Locks returns locks for package solo. Each is the lease of an empty blob of its name, which is made if it is
// missing, as is the container. A lease has 15 to 60 whole seconds.
func Locks(blobs *container.Client) solo.Locks {
	return locksIn(func(context.Context) (*container.Client, error) { return blobs, nil })
}

// sectionLocks returns the locks in the account of a settings section, whose key may be rotated while they are held.
func (c *Clients) sectionLocks(s *settings.Settings, section string) (solo.Locks, error) {
	if account, _ := s.File().Lookup(section + ":ConnectionString"); section == "" || account == "" {
		return nil, errors.New("msistorage: OneRunner must name a section that has a ConnectionString, as in blob:Storage")
	}
	name, _ := s.File().Lookup(section + ":LockContainer")
	return locksIn(func(ctx context.Context) (*container.Client, error) {
		account, err := s.Get(ctx, section+":ConnectionString")
		if err != nil {
			return nil, err
		}
		blobs, err := c.Blobs(account)
		if err != nil {
			return nil, err
		}
		return blobs.Container(cmp.Or(name, DefaultLockContainer)), nil
	}), nil
}

func locksIn(current func(context.Context) (*container.Client, error)) solo.Locks {
	return func(name string, term time.Duration) (solo.Lock, error) {
		if term < 15*time.Second || term > time.Minute || term%time.Second != 0 {
			return nil, fmt.Errorf("msistorage: the lease is %v; set it to whole seconds from 15 to 60, as a blob needs", term)
		}
		return &blobLock{container: current, name: name, id: uuid.NewString(), seconds: int32(term / time.Second)}, nil
	}
}

type blobLock struct {
	container func(context.Context) (*container.Client, error)
	name, id  string
	seconds   int32
}

func (l *blobLock) Acquire(ctx context.Context) (bool, error) {
	err := l.use(ctx, func(blobs *container.Client, leases *lease.BlobClient) error {
		_, err := leases.AcquireLease(ctx, l.seconds, nil)
		if !bloberror.HasCode(err, bloberror.BlobNotFound, bloberror.ContainerNotFound) {
			return err
		}
		err = l.create(ctx, blobs)
		if err == nil {
			_, err = leases.AcquireLease(ctx, l.seconds, nil)
		}
		return err
	})
	// An upload gets LeaseIDMissing if another instance has made and leased the blob first.
	if bloberror.HasCode(err, bloberror.LeaseAlreadyPresent, bloberror.LeaseIsBreakingAndCannotBeAcquired,
		bloberror.LeaseIDMissing) {
		return false, nil
	}
	return err == nil, err
}

func (l *blobLock) create(ctx context.Context, blobs *container.Client) error {
	upload := func() error {
		_, err := blobs.NewBlockBlobClient(l.name).Upload(ctx, streaming.NopCloser(strings.NewReader("")), nil)
		return err
	}
	if err := upload(); !bloberror.HasCode(err, bloberror.ContainerNotFound) {
		return err
	}
	if _, err := blobs.Create(ctx, nil); err != nil && !bloberror.HasCode(err, bloberror.ContainerAlreadyExists) {
		return fmt.Errorf("the container of locks is missing and could not be made; create it: %w", err)
	}
	return upload()
}

func (l *blobLock) Renew(ctx context.Context) (bool, error) {
	err := l.use(ctx, func(_ *container.Client, leases *lease.BlobClient) error {
		_, err := leases.RenewLease(ctx, nil)
		return err
	})
	if isLeaseGone(err) {
		return false, nil
	}
	return err == nil, err
}

func (l *blobLock) Release(ctx context.Context) error {
	err := l.use(ctx, func(_ *container.Client, leases *lease.BlobClient) error {
		_, err := leases.ReleaseLease(ctx, nil)
		return err
	})
	if isLeaseGone(err) {
		return nil
	}
	return err
}

func isLeaseGone(err error) bool {
	return bloberror.HasCode(err, bloberror.LeaseIDMismatchWithLeaseOperation, bloberror.LeaseNotPresentWithLeaseOperation,
		bloberror.LeaseIsBrokenAndCannotBeRenewed, bloberror.BlobNotFound, bloberror.ContainerNotFound)
}

// use calls try, and once more with a fresh key if the account refuses the one it has.
func (l *blobLock) use(ctx context.Context, try func(*container.Client, *lease.BlobClient) error) error {
	return settings.RetryRefused(ctx, IsRefusal, func(ctx context.Context) error {
		blobs, err := l.container(ctx)
		if err != nil {
			return err
		}
		leases, err := lease.NewBlobClient(blobs.NewBlobClient(l.name), &lease.BlobClientOptions{LeaseID: &l.id})
		if err != nil {
			return err
		}
		return try(blobs, leases)
	})
}
