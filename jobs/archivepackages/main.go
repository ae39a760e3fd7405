// Command archivepackages copies each package that has been published or edited to one or two backup
// accounts. Each destination keeps a cursor, which moves only past copies that have finished.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/secretinject/keyvault"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/telemetry/otlp"
)

func main() { program().Main() }

func program() *host.Program {
	return host.New(newArchiveJob, keyvault.Provide, credential.Provide, sqlfactory.Provide,
		msistorage.Provide, otlp.Provide,
		host.Name("ArchivePackages"), host.About("Copies published and edited packages to backup accounts."))
}

// config is the section Initialization. Each account is a name, an endpoint or a connection string.
type config struct {
	Source                   string `settings:",required"`
	PrimaryDestination       string `settings:",required"`
	SecondaryDestination     string
	SourceContainerName      string `settings:",required"`
	DestinationContainerName string `settings:",required"`

	BatchSize   int           // Packages between saves of the cursor.
	Copies      int           // Copies under way at once.
	CopyTimeout time.Duration // The longest wait for one copy.
	Overlap     time.Duration // How far before the cursor to look, for rows that were committed late.
}

func (c *config) SetDefaults() {
	*c = config{
		SourceContainerName: "packages", DestinationContainerName: "ng-backups",
		BatchSize: 5000, Copies: 32, CopyTimeout: 30 * time.Minute, Overlap: 5 * time.Minute,
	}
}

func (c *config) Validate() error {
	if c.BatchSize < 1 || c.Copies < 1 || c.CopyTimeout <= 0 || c.Overlap < 0 {
		return errors.New("BatchSize, Copies and CopyTimeout must be above 0, and Overlap 0 or more")
	}
	return nil
}

func newArchiveJob(ctx context.Context, db *sqlfactory.DB[sqlfactory.Gallery], storage *msistorage.Clients,
	section *settings.Section[config], log *slog.Logger,
) (*archiveJob, error) {
	cfg, err := section.Get(ctx)
	if err != nil {
		return nil, err
	}
	job := &archiveJob{cfg: cfg, db: db}
	job.source, err = storage.Blobs(cfg.Source)
	if err != nil {
		return nil, fmt.Errorf("the setting Source: %w", err)
	}
	for _, setting := range [][2]string{
		{"PrimaryDestination", cfg.PrimaryDestination}, {"SecondaryDestination", cfg.SecondaryDestination},
	} {
		name, account := setting[0], setting[1]
		if account == "" {
			continue
		}
		blobs, err := storage.Blobs(account)
		if err != nil {
			return nil, fmt.Errorf("the setting %s: %w", name, err)
		}
		job.destinations = append(job.destinations, destination{
			name, blobs.Container(cfg.DestinationContainerName), log.With("destination", name),
		})
	}
	return job, nil
}
