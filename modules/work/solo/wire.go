package solo

import (
	"errors"
	"strings"

	"go.uber.org/dig"
)

// Group is the dig value group of the [Keeper]s that modules offer.
const Group = "solo.keepers"

// Keeper is a module that can keep locks. A program picks one by "kind" or "kind:section".
type Keeper struct {
	Kind string
	Open func(section string) (Locks, error)
}

// Keepers are those of a container.
type Keepers struct {
	dig.In
	All []Keeper `group:"solo.keepers"`
}

// Program is the name of the program, which a host provides. It keeps apart the locks of different programs.
type Program string

// Seat returns a seat on the lock that where names, such as "queue", "blob:Storage" or "sql:GalleryDb".
func (k Keepers) Seat(where string, cfg Config) (*Seat, error) {
	kind, section, _ := strings.Cut(where, ":")
	for _, keeper := range k.All {
		if !strings.EqualFold(keeper.Kind, kind) {
			continue
		}
		locks, err := keeper.Open(section)
		if err != nil {
			return nil, err
		}
		return New(locks, cfg)
	}
	// The text is not repeated, since it may be a connection string.
	return nil, errors.New("solo: OneRunner names no lock that the program has; " +
		"use queue with queue.Provide, blob:SECTION with msistorage.Provide, or sql:SECTION with sqlfactory.Provide")
}
