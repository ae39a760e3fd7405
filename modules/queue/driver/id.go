package driver

import (
	"bytes"
	"fmt"

	"github.com/google/uuid"
)

// ID identifies a job. It is a version 7 UUID made by the enqueuing process, so ids sort by time.
type ID [16]byte

// NewID returns a fresh ID, greater than any that this process made before.
func NewID() ID { return ID(uuid.Must(uuid.NewV7())) } // crypto/rand never fails.

// ParseID reads the form that [ID.String] writes.
func ParseID(text string) (ID, error) {
	id, err := uuid.Parse(text)
	if err != nil {
		return ID{}, fmt.Errorf("%.60q is not a job id, which looks like 019b7d2e-6c1a-7f3b-8a4d-5e6f70819203", text)
	}
	return ID(id), nil
}

func (id ID) String() string { return uuid.UUID(id).String() }

// IsZero reports whether id names no job.
func (id ID) IsZero() bool { return id == ID{} }

// Compare orders ids by the time at which they were made.
func (id ID) Compare(other ID) int { return bytes.Compare(id[:], other[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (id ID) MarshalText() ([]byte, error) { return []byte(id.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (id *ID) UnmarshalText(text []byte) (err error) {
	*id, err = ParseID(string(text))
	return err
}
