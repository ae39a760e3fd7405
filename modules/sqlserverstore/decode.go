package sqlserverstore

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// row hands out the values of one row of a result, from left to right. NULL gives the zero value.
type row struct {
	values []any
	err    error // The first value that could not be read.
}

func next[T any](r *row) (value T) {
	if len(r.values) == 0 {
		r.fail(fmt.Errorf("a %T is missing", value))
		return value
	}
	value, fits := r.values[0].(T)
	if !fits && r.values[0] != nil {
		r.fail(fmt.Errorf("a %T stands where a %T belongs", r.values[0], value))
	}
	r.values = r.values[1:]
	return value
}

func (r *row) fail(err error) { r.err = cmp.Or(r.err, err) }

// isNull tells of the next value, without passing it.
func (r *row) isNull() bool { return len(r.values) == 0 || r.values[0] == nil }

func (r *row) int64() int64            { return next[int64](r) }
func (r *row) int() int                { return int(r.int64()) }
func (r *row) bool() bool              { return r.int64() != 0 }
func (r *row) text() string            { return next[string](r) }
func (r *row) time() driver.Time       { return driver.Time(r.int64()) }
func (r *row) version() driver.Version { return driver.Version(r.int64()) }

func (r *row) json() []byte {
	if r.isNull() {
		r.text()
		return nil
	}
	return []byte(r.text())
}

func (r *row) key() string {
	key, err := decodeKey(r.text())
	r.fail(err)
	return key
}

func (r *row) id() (id driver.ID) {
	if text := r.text(); text != "" {
		r.fail(id.UnmarshalText([]byte(text)))
	}
	return id
}

func (r *row) laneID() (id driver.LaneID) {
	decoded, err := hex.DecodeString(r.text())
	r.fail(err)
	copy(id[:], decoded)
	return id
}

func (r *row) position() driver.Position { return driver.Position{At: r.time(), Job: r.id()} }

// job reads the template "job columns", and then its links, meta and payload.
func (r *row) job() *driver.Job {
	return &driver.Job{
		ID: r.id(), Version: r.version(), Queue: r.key(), Kind: r.key(), Priority: r.int(), MaxAttempts: r.int(),
		UniqueKey: r.key(), LimitKey: r.key(), CreatedAt: r.time(), State: driver.State(r.int()), At: r.time(),
		EnteredAt: r.time(), Ticket: r.version(), Attempt: r.int(), Crashes: r.int(), Errors: r.int(),
		Worker: driver.WorkerID(r.int64()), StartedAt: r.time(), Deadline: r.time(), Failure: r.int64(), Flags: r.int(),
		Links: r.json(), Meta: r.json(), Payload: r.json(),
	}
}

// record reads the template "record columns".
func (r *row) record() driver.Record {
	return driver.Record{
		RecordKey: driver.RecordKey{Type: r.key(), Name: r.key()},
		Version:   r.version(), At: r.time(), Due: r.time(), Job: r.id(), Data: r.json(),
	}
}

// lane reads the template "lane columns".
func (r *row) lane() driver.LaneRow {
	return driver.LaneRow{
		Lane: driver.Lane{Class: driver.Class(r.int()), Queue: r.key(), Kind: r.key(), Key: r.key(), Rank: r.int()},
		ID:   r.laneID(), Jobs: r.int(), Head: r.position(), Wake: r.time(),
	}
}

func (r *row) tally() driver.Tally {
	return driver.Tally{Measure: r.key(), Queue: r.key(), Kind: r.key(), Item: r.int64(), Amount: r.int64()}
}

func (r *row) worker() driver.Worker {
	return driver.Worker{ID: driver.WorkerID(r.int64()), Version: r.version(), At: r.time(), Data: r.json(), Claims: r.claims()}
}

// claims reads what the statement "store claims" wrote.
func (r *row) claims() (claims []driver.Claim) {
	for text := range strings.FieldsFuncSeq(r.text(), func(c rune) bool { return c == ',' }) {
		var claim driver.Claim
		var job string
		_, err := fmt.Sscan(text, &claim.Lane, &job, &claim.Ticket)
		r.fail(cmp.Or(err, claim.Job.UnmarshalText([]byte(job))))
		claims = append(claims, claim)
	}
	return claims
}
