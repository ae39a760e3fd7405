package sqlitestore

import (
	"bytes"
	"encoding/binary"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The columns course and options of a job are stored formats. Each is a list of fields in a fixed order:
// wide numbers of 8 big-endian bytes, small ones as signed varints, and texts after their length.

// packCourse appends the fields that an update writes. A success leaves their length as it was,
// so that SQLite can overwrite the row where it stands.
func packCourse(packed packer, job *driver.Job, now driver.Time) packer {
	packed = packed.wide(int64(job.At.Resolve(now))).wide(int64(job.EnteredAt.Resolve(now))).wide(int64(job.Ticket))
	packed = packed.wide(int64(job.Worker)).wide(int64(job.StartedAt))
	packed = packed.small(int64(job.Attempt)).small(int64(job.Crashes)).small(int64(job.Errors))
	packed = packed.small(int64(job.Deadline.Resolve(now))).small(job.Failure).small(int64(job.Flags))
	return append(packed.small(int64(len(job.Links))), job.Links...)
}

func unpackCourse(packed []byte, job *driver.Job) (whole bool) {
	u := unpacker{rest: packed}
	job.At, job.EnteredAt, job.Ticket = driver.Time(u.wide()), driver.Time(u.wide()), driver.Version(u.wide())
	job.Worker, job.StartedAt = driver.WorkerID(u.wide()), driver.Time(u.wide())
	job.Attempt, job.Crashes, job.Errors = int(u.small()), int(u.small()), int(u.small())
	job.Deadline, job.Failure, job.Flags = driver.Time(u.small()), u.small(), int(u.small())
	job.Links = bytes.Clone(u.text())
	return !u.damaged
}

// packOptions appends the fields that are written once.
func packOptions(packed packer, job *driver.Job, now driver.Time) packer {
	packed = packed.wide(int64(job.CreatedAt.Resolve(now))).small(int64(job.Priority)).small(int64(job.MaxAttempts))
	packed = append(packed.small(int64(len(job.UniqueKey))), job.UniqueKey...)
	packed = append(packed.small(int64(len(job.LimitKey))), job.LimitKey...)
	return append(packed.small(int64(len(job.Meta))), job.Meta...)
}

func unpackOptions(packed []byte, job *driver.Job, withMeta bool) (whole bool) {
	u := unpacker{rest: packed}
	job.CreatedAt, job.Priority, job.MaxAttempts = driver.Time(u.wide()), int(u.small()), int(u.small())
	job.UniqueKey, job.LimitKey = string(u.text()), string(u.text())
	if withMeta {
		job.Meta = bytes.Clone(u.text())
	}
	return !u.damaged
}

type packer []byte

func (p packer) wide(number int64) packer  { return binary.BigEndian.AppendUint64(p, uint64(number)) }
func (p packer) small(number int64) packer { return binary.AppendVarint(p, number) }

// unpacker reads fields. Once one is cut short, it is damaged, and the rest are zero.
type unpacker struct {
	rest    []byte
	damaged bool
}

// next returns the given number of bytes, or nil if that is zero or there are not as many.
func (u *unpacker) next(length int64) []byte {
	if length < 0 || length > int64(len(u.rest)) {
		u.rest, u.damaged = nil, true
	}
	if length == 0 || u.damaged {
		return nil
	}
	field := u.rest[:length]
	u.rest = u.rest[length:]
	return field
}

func (u *unpacker) wide() int64 {
	const size = 8
	if field := u.next(size); field != nil {
		return int64(binary.BigEndian.Uint64(field))
	}
	return 0
}

func (u *unpacker) small() int64 {
	number, size := binary.Varint(u.rest)
	u.damaged = u.damaged || size <= 0
	u.next(int64(size))
	return number
}

func (u *unpacker) text() []byte { return u.next(u.small()) }
