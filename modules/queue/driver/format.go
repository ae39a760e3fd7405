package driver

import "fmt"

// Format is the version of a store's tables. Its zero value stands for a database without them.
type Format struct {
	Version    int
	UsableFrom int // The oldest version whose code can still use the tables.
}

// Check returns nil if code that writes the given version can use the tables as they are. Its error
// wraps [ErrFormatTooNew], or else [ErrNoSchema], which a migration mends.
func (f Format) Check(version int) error {
	switch {
	case f.UsableFrom > version:
		return fmt.Errorf("%w: it has version %d and this program knows up to %d; upgrade the program", ErrFormatTooNew, f.Version, version)
	case f.Version == 0:
		return fmt.Errorf("%w: check that it is the right place, or migrate it", ErrNoSchema)
	case f.Version < version:
		return fmt.Errorf("%w: it has version %d and this program needs %d; migrate it", ErrFormatTooOld, f.Version, version)
	}
	return nil
}

// RefuseOlderWorkers returns nil if there are no names, or else the error of a migration that would
// leave the live workers with those names on tables that they cannot use.
func RefuseOlderWorkers(names []string) error {
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%w: %q; stop them and try again, since they cannot use the new tables", ErrOlderWorkers, names)
}
