package sqlfactory

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// DB is the pool of the database that N names. N makes each database a type of its own, so that a
// constructor can ask for one: [Gallery] and the other well-known names, or any type of the job's.
type DB[N any] struct{ *Pool }

// The well-known databases. Each is configured by the ConnectionString of its section.
type (
	// Gallery is the section GalleryDb.
	Gallery struct{}
	// Statistics is the section StatisticsDb.
	Statistics struct{}
	// SupportRequest is the section SupportRequestDb.
	SupportRequest struct{}
	// Validation is the section ValidationDb.
	Validation struct{}
	// CatalogValidation is the section CatalogValidationDb.
	CatalogValidation struct{}
)

// These are the sections of the well-known databases.
const (
	SectionGallery           = "GalleryDb"
	SectionStatistics        = "StatisticsDb"
	SectionSupportRequest    = "SupportRequestDb"
	SectionValidation        = "ValidationDb"
	SectionCatalogValidation = "CatalogValidationDb"
)

// Databases is all of a program's pools, configured or not.
type Databases struct{ pools []*Pool }

// Lookup returns the pool of a section or an argument, if that now has a connection string.
// It is for a database that a job can do without.
func (d *Databases) Lookup(name string) (*Pool, bool) {
	at := slices.IndexFunc(d.pools, func(p *Pool) bool { return strings.EqualFold(p.Name(), name) && p.configured() })
	if at < 0 {
		return nil, false
	}
	return d.pools[at], true
}

// Probe probes each configured database in turn, and stops at the first failure.
func (d *Databases) Probe(ctx context.Context) error {
	for _, pool := range d.pools {
		if pool.configured() {
			if err := pool.Probe(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Close closes every pool.
func (d *Databases) Close() (err error) {
	for _, pool := range d.pools {
		err = errors.Join(err, pool.Close())
	}
	return err
}

func (p *Pool) configured() bool { return strings.TrimSpace(p.connector.cfg.ConnectionString()) != "" }

// origin is where a database's connection string is written.
type origin struct {
	name       string
	isArgument bool
}

func (o origin) key() string { return o.name + ":ConnectionString" }

func (o origin) missing() error {
	if o.isArgument {
		return fmt.Errorf("sqlfactory: the job needs a database; pass -%s with its connection string", o.name)
	}
	return fmt.Errorf("sqlfactory: the job needs a database; set %s in the settings file, "+
		"or the variable %s__ConnectionString", o.key(), o.name)
}

// rank puts the well-known databases first, in NuGet.Jobs' order.
func (o origin) rank() uint {
	order := []string{SectionGallery, SectionStatistics, SectionSupportRequest, SectionValidation, SectionCatalogValidation}
	return uint(slices.Index(order, o.name))
}
