package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
)

const statusBlob = "status.json"

func (j *statusJob) publish(ctx context.Context, collected time.Time) error {
	now := time.Now().UTC()
	// An event in view may have begun with incidents that are out of it.
	recent, err := j.table.activeSince(ctx, j.cfg.horizon(now).AddDate(0, -1, 0))
	if err != nil {
		return fmt.Errorf("read the incidents: %w", err)
	}
	s := buildStatus(j.cfg, recent, now)
	s.LastUpdated = collected
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	upload := func() error {
		_, err := j.container.NewBlockBlobClient(statusBlob).UploadBuffer(ctx, data, &blockblob.UploadBufferOptions{
			HTTPHeaders: &blob.HTTPHeaders{BlobContentType: new("application/json"), BlobCacheControl: new("no-cache")},
		})
		return err
	}
	err = upload()
	if bloberror.HasCode(err, bloberror.ContainerNotFound) {
		_, err = j.container.Create(ctx, nil)
		if err == nil {
			err = upload()
		}
	}
	if err != nil {
		return fmt.Errorf("publish %s: %w", statusBlob, err)
	}
	j.log.InfoContext(ctx, "status published", "events", len(s.Events))
	return nil
}
