package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"
)

const incidents, cursors = "incidents", "cursors" // These are the table's partitions.

type rowKeys struct{ PartitionKey, RowKey string }

type incidentRow struct {
	rowKeys
	incident
	Until string // When it was mitigated, in a form that sorts, or "open", which sorts last.
}

// cursor is the newest modification that has been saved, and when the API was last read in full.
type cursor struct{ Modified, Collected time.Time }

type incidentTable struct{ client *aztables.Client }

// loadCursor creates the table if need be, since a missing table and a missing row look alike.
func (t incidentTable) loadCursor(ctx context.Context) (c cursor, _ error) {
	row, err := t.client.GetEntity(ctx, cursors, incidents, nil)
	if hasStatus(err, http.StatusNotFound) {
		_, err = t.client.CreateTable(ctx, nil)
		if hasStatus(err, http.StatusConflict) {
			err = nil
		}
		return c, err
	}
	if err == nil {
		err = json.Unmarshal(row.Value, &c)
	}
	return c, err
}

func (t incidentTable) saveCursor(ctx context.Context, c cursor) error {
	return t.replace(ctx, struct {
		rowKeys
		cursor
	}{rowKeys{cursors, incidents}, c})
}

func (t incidentTable) save(ctx context.Context, i incident) error {
	row := incidentRow{rowKeys{incidents, url.QueryEscape(i.ID)}, i, "open"} // A key cannot hold / \ # or ?.
	if !i.Mitigated.IsZero() {
		row.Until = i.Mitigated.UTC().Format(time.RFC3339)
	}
	return t.replace(ctx, row)
}

func (t incidentTable) replace(ctx context.Context, row any) error {
	data, err := json.Marshal(row)
	if err == nil {
		_, err = t.client.UpsertEntity(ctx, data, &aztables.UpsertEntityOptions{UpdateMode: aztables.UpdateModeReplace})
	}
	return err
}

// activeSince returns the incidents that are open, or were mitigated at or after since.
func (t incidentTable) activeSince(ctx context.Context, since time.Time) (found []incident, _ error) {
	filter := "PartitionKey eq '" + incidents + "' and Until ge '" + since.UTC().Format(time.RFC3339) + "'"
	for pager := t.client.NewListEntitiesPager(&aztables.ListEntitiesOptions{Filter: &filter}); pager.More(); {
		rows, err := pager.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, row := range rows.Entities {
			var i incident
			if err := json.Unmarshal(row, &i); err != nil {
				return nil, err
			}
			found = append(found, i)
		}
	}
	return found, nil
}

func hasStatus(err error, status int) bool {
	refusal, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && refusal.StatusCode == status
}
