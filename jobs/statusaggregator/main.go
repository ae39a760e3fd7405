// Command statusaggregator collects incidents from an HTTP API into table storage, groups them into
// events, and publishes status.json to a blob while a feature flag is on.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/flagrefresh"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/telemetry/otlp"
)

// publishFeature turns publishing on. Incidents are collected either way.
const publishFeature = "StatusAggregator.Publish"

func main() { program().Main() }

func program() *host.Program {
	return host.New(newStatusJob, keyvault.Provide, credential.Provide, msistorage.Provide,
		flagrefresh.Provide, otlp.Provide,
		host.Name("StatusAggregator"), host.About("Collects incidents and publishes status.json."))
}

type config struct {
	StorageAccount string `settings:",required"` // A name, an endpoint or a connection string.
	TableAccount   string // Only if StorageAccount does not lead to the tables too.
	TableName      string `settings:",required"`
	ContainerName  string `settings:",required"`

	Components                []string `settings:",required"` // Incidents of any other are not published.
	EventEndDelayMinutes      int16
	EventVisibilityPeriodDays int16
}

func (*config) SectionName() string { return "StatusAggregator" }

func (c *config) SetDefaults() {
	*c = config{TableName: "status", ContainerName: "status", EventEndDelayMinutes: 15, EventVisibilityPeriodDays: 10}
}

func (c *config) Validate() error {
	if c.EventEndDelayMinutes < 0 || c.EventVisibilityPeriodDays < 1 {
		return errors.New("EventEndDelayMinutes must be 0 or more, and EventVisibilityPeriodDays 1 or more")
	}
	return nil
}

type statusJob struct {
	cfg       config
	api       incidentAPI
	table     incidentTable
	container *container.Client
	flags     *flagrefresh.Refresher
	log       *slog.Logger
}

func newStatusJob(ctx context.Context, section *settings.Section[config], apiSection *settings.Section[apiConfig],
	storage *msistorage.Clients, connections *credential.Cache, flags *flagrefresh.Refresher, log *slog.Logger,
) (*statusJob, error) {
	cfg, cfgErr := section.Get(ctx)
	api, apiErr := apiSection.Get(ctx)
	if err := errors.Join(cfgErr, apiErr); err != nil {
		return nil, err
	}
	blobs, blobsErr := storage.Blobs(cfg.StorageAccount)
	tables, tablesErr := storage.Tables(cmp.Or(cfg.TableAccount, cfg.StorageAccount))
	if err := cmp.Or(blobsErr, tablesErr); err != nil {
		return nil, fmt.Errorf("the setting StorageAccount or TableAccount: %w", err)
	}
	return &statusJob{
		cfg, incidentAPI{api, connections.HTTPClient()}, incidentTable{tables.NewClient(cfg.TableName)},
		blobs.Container(cfg.ContainerName), flags, log,
	}, nil
}

// Run publishes what is known even if the incident API fails, and then reports that failure.
func (j *statusJob) Run(ctx context.Context) error {
	cursor, err := j.table.loadCursor(ctx)
	if err != nil {
		return fmt.Errorf("read the cursor: %w", err)
	}
	collectErr := j.collect(ctx, &cursor)
	if !j.flags.Enabled(publishFeature, false) {
		j.log.InfoContext(ctx, "status.json was not published, since its feature flag is not enabled",
			"feature", publishFeature)
		return collectErr
	}
	return errors.Join(collectErr, j.publish(ctx, cursor.Collected))
}

// collect moves the cursor only after the last page, since the API promises no order.
func (j *statusJob) collect(ctx context.Context, c *cursor) error {
	next, count := cursor{Modified: c.Modified, Collected: time.Now().UTC()}, 0
	var refused error
	for found, err := range j.api.modifiedSince(ctx, c.Modified) {
		if err != nil {
			return fmt.Errorf("read the incident API: %w", err)
		}
		if err := found.validate(); err != nil {
			refused = cmp.Or(refused, err) // The others still count.
			continue
		}
		if err := j.table.save(ctx, found); err != nil {
			return fmt.Errorf("save the incident %q: %w", found.ID, err)
		}
		count++
		if found.Modified.After(next.Modified) {
			next.Modified = found.Modified
		}
	}
	if refused != nil {
		return refused
	}
	// What was modified while the pages were read may have been passed over, so it is asked for again.
	if next.Modified.After(next.Collected) {
		next.Modified = next.Collected
	}
	if err := j.table.saveCursor(ctx, next); err != nil {
		return fmt.Errorf("save the cursor: %w", err)
	}
	*c = next
	j.log.InfoContext(ctx, "incidents collected", "count", count)
	return nil
}
