package main

import (
	"context"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"

	"github.com/jobmill/jobmill/modules/work"
)

type outcome int

const (
	copied outcome = iota
	existed
	noSource
	outcomes
)

// copyBlob returns once target is complete. A target exists from the moment its copy starts, and stays,
// empty, if that fails, so only its copy status tells whether it is a backup.
func copyBlob(ctx context.Context, source, target *blob.Client) (outcome, error) {
	found, err := target.GetProperties(ctx, nil)
	status := found.CopyStatus
	switch {
	case err != nil && !bloberror.HasCode(err, bloberror.BlobNotFound):
		return 0, err
	case err == nil && (status == nil || *status == blob.CopyStatusTypeSuccess):
		return existed, nil
	case err == nil && *status == blob.CopyStatusTypePending:
		return copied, awaitCopy(ctx, target)
	}
	// A missing container is an error: skipping everything would move the cursor past it all.
	if _, err := source.GetProperties(ctx, nil); bloberror.HasCode(err, bloberror.BlobNotFound) {
		return noSource, nil
	} else if err != nil {
		return 0, err
	}
	started, err := target.StartCopyFromURL(ctx, source.URL(), nil)
	if err != nil || started.CopyStatus != nil && *started.CopyStatus == blob.CopyStatusTypeSuccess {
		return copied, err
	}
	return copied, awaitCopy(ctx, target)
}

func awaitCopy(ctx context.Context, target *blob.Client) error {
	pause := work.Backoff{Initial: 100 * time.Millisecond, Max: 10 * time.Second}
	for polls := 1; ; polls++ {
		if cause := work.Sleep(ctx, pause.Delay(polls)); cause != nil {
			return fmt.Errorf("it is still pending: %w", cause)
		}
		found, err := target.GetProperties(ctx, nil)
		switch {
		case err != nil || found.CopyStatus == nil || *found.CopyStatus == blob.CopyStatusTypeSuccess:
			return err
		case *found.CopyStatus == blob.CopyStatusTypePending:
		case found.CopyStatusDescription != nil:
			return fmt.Errorf("it %s: %s", *found.CopyStatus, *found.CopyStatusDescription)
		default:
			return fmt.Errorf("it %s", *found.CopyStatus)
		}
	}
}
