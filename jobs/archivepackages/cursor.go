package main

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/jobmill/jobmill/modules/argparse/scalar"
	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

const cursorBlob = "cursor.json"

type cursorText struct {
	At string `json:"cursorDateTime"`
}

// cursor is the time up to which a destination is complete.
type cursor struct {
	at        time.Time
	client    *blockblob.Client
	unchanged blob.ModifiedAccessConditions // So that a save never undoes an operator's edit.
}

// loadCursor starts a new destination from the beginning, and creates its container.
func loadCursor(ctx context.Context, destination *container.Client) (*cursor, error) {
	c := &cursor{at: time.Date(1800, 1, 1, 0, 0, 0, 0, time.UTC), client: destination.NewBlockBlobClient(cursorBlob)}
	response, err := c.client.DownloadStream(ctx, nil)
	c.unchanged.IfNoneMatch = new(azcore.ETagAny)
	switch {
	case bloberror.HasCode(err, bloberror.ContainerNotFound):
		_, err = destination.Create(ctx, nil)
		return c, err
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return c, nil
	case err != nil:
		return nil, err
	}
	defer response.Body.Close()
	data, err := dotnetjson.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	var text cursorText
	if err := dotnetjson.Unmarshal(data, &text); err != nil {
		return nil, err
	}
	var at time.Time
	if err := scalar.Set(reflect.ValueOf(&at).Elem(), text.At); err != nil {
		return nil, fmt.Errorf("cursorDateTime %w", err)
	}
	c.unchanged = blob.ModifiedAccessConditions{IfMatch: response.ETag}
	if at.After(c.at) { // .NET's least date is out of SQL Server's range.
		c.at = at.UTC()
	}
	return c, nil
}

// advance saves at, unless the cursor is there already.
func (c *cursor) advance(ctx context.Context, at time.Time) error {
	if !at.After(c.at) {
		return nil
	}
	data, _ := json.Marshal(cursorText{at.UTC().Format(time.RFC3339Nano)}) // A string always marshals.
	saved, err := c.client.UploadBuffer(ctx, data, &blockblob.UploadBufferOptions{
		HTTPHeaders:      &blob.HTTPHeaders{BlobContentType: new("application/json")},
		AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: &c.unchanged},
	})
	if err == nil {
		c.at, c.unchanged = at, blob.ModifiedAccessConditions{IfMatch: saved.ETag}
	}
	return err
}
