package sqlserverstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/jobmill/jobmill/modules/queue"
)

// FormatVersion is the version of the tables that this package writes.
const FormatVersion = 2

// MigrationSQL returns the batch that [New] runs to create or upgrade the tables, for a DBA to run instead.
// An empty schema means [DefaultSchema].
func MigrationSQL(schema string) (string, error) {
	batches, err := newBatches(cmp.Or(schema, DefaultSchema))
	if err != nil {
		return "", err
	}
	return batches.render(variant{name: "migrate"})
}

// migrate needs no right beyond reading unless there is something to change.
func (s *Store) migrate(ctx context.Context) error {
	var found queue.Format
	if err := s.read(ctx, call{variant: variant{name: "format"}, read: func(r *results) { r.each(nil, &found.Version, &found.UsableFrom) }}); err != nil {
		return err
	}
	if err := found.Check(FormatVersion); !errors.Is(err, queue.ErrNoSchema) || s.cfg.NoMigrate || s.cfg.ReadOnly {
		return err
	}
	if err := s.write(ctx, call{variant: variant{name: "migrate"}}); err != nil {
		return fmt.Errorf("create its tables (without the right to, have a DBA run what MigrationSQL or `jobmill migrate --print` gives): %w", err)
	}
	return nil
}
