package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"golang.org/x/sync/errgroup"

	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/sqlretry"
)

// signatureLife outlasts the copies of a batch, which go on reading the source after they have started.
const signatureLife = 24 * time.Hour

// changedPackages pages by (Changed, Key), since many rows can share a time. The inner filter is there
// for the indexes; @p4 is a little early, as datetime and datetime2 round differently.
const changedPackages = `
SELECT TOP (@p1) [Key], Id, Version, Hash, Changed
FROM (
	SELECT p.[Key], r.Id, COALESCE(p.NormalizedVersion, p.Version) AS Version, p.Hash,
		CAST(CASE WHEN p.LastEdited > p.Published THEN p.LastEdited ELSE p.Published END AS datetime2) AS Changed
	FROM Packages p
	JOIN PackageRegistrations r ON r.[Key] = p.PackageRegistrationKey
	WHERE p.Published >= CAST(@p4 AS datetime2) OR p.LastEdited >= CAST(@p4 AS datetime2)
) changes
WHERE Changed > CAST(@p2 AS datetime2) OR (Changed = CAST(@p2 AS datetime2) AND [Key] > @p3)
ORDER BY Changed, [Key]`

type galleryPackage struct {
	Key               int64
	ID, Version, Hash string
	Changed           time.Time
}

type destination struct {
	name      string
	container *container.Client
	log       *slog.Logger
}

type archiveJob struct {
	cfg          config
	db           sqlretry.Source
	source       *msistorage.Blobs
	destinations []destination
}

// Run brings each destination up to date. One that fails does not hold the other back.
func (j *archiveJob) Run(ctx context.Context) (problems error) {
	for _, d := range j.destinations {
		if err := j.archive(ctx, d); err != nil {
			problems = errors.Join(problems, fmt.Errorf("%s: %w", d.name, err))
		}
	}
	return problems
}

func (j *archiveJob) archive(ctx context.Context, d destination) error {
	cursor, err := loadCursor(ctx, d.container)
	if err != nil {
		return fmt.Errorf("read %s: %w", cursorBlob, err)
	}
	last := galleryPackage{Key: -1, Changed: cursor.at.Add(-j.cfg.Overlap)}
	for {
		batch, err := sqlretry.Query[galleryPackage](ctx, j.db, changedPackages, j.cfg.BatchSize, last.Changed,
			last.Key, last.Changed.Add(-time.Second))
		if err != nil || len(batch) == 0 {
			return err
		}
		if err := j.copyAll(ctx, d, batch); err != nil {
			return err
		}
		last = batch[len(batch)-1]
		if err := cursor.advance(ctx, last.Changed); err != nil {
			return fmt.Errorf("save %s: %w", cursorBlob, err)
		}
		if len(batch) < j.cfg.BatchSize {
			return nil
		}
	}
}

func (j *archiveJob) copyAll(ctx context.Context, d destination, batch []galleryPackage) error {
	source, err := j.source.CopySource(ctx, j.cfg.SourceContainerName, signatureLife)
	if err != nil {
		return err
	}
	var counts [outcomes]atomic.Int64
	// The group has no context, so that one bad package does not keep the rest of its batch from being saved.
	var copies errgroup.Group
	copies.SetLimit(j.cfg.Copies)
	for _, p := range batch {
		copies.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, j.cfg.CopyTimeout)
			defer cancel()
			name := msistorage.PackagePath(p.ID, p.Version)
			outcome, err := copyBlob(ctx, source.NewBlobClient(name),
				d.container.NewBlobClient(msistorage.BackupPath(p.ID, p.Version, p.Hash)))
			if err != nil {
				return fmt.Errorf("copy %s: %w", name, err)
			}
			counts[outcome].Add(1)
			if outcome == noSource {
				d.log.WarnContext(ctx, "a package has no blob, and was skipped", "blob", name)
			}
			return nil
		})
	}
	err = copies.Wait()
	d.log.InfoContext(ctx, "batch ended", "packages", len(batch),
		"copied", counts[copied].Load(), "existing", counts[existed].Load(), "missing", counts[noSource].Load())
	return err
}
