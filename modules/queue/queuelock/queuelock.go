// Package queuelock keeps the locks of package solo in a queue's store, on the database's clock.
package queuelock

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	mathrand "math/rand/v2"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work/solo"
)

// recordType is that of a lock's record. Its data names the holder, and it is due when the lease runs out.
const recordType = "runner"

// In returns the locks in store, under a queue's prefix.
func In(store driver.Store, prefix string) solo.Locks {
	return func(name string, lease time.Duration) (solo.Lock, error) {
		if store == nil {
			return nil, errors.New("queuelock: the store is nil; pass the queue's store")
		}
		key := driver.RecordKey{Type: recordType, Name: name}
		return &lock{store: store, prefix: prefix, key: key, lease: lease, holder: strconv.Quote(rand.Text())}, nil
	}
}

type lock struct {
	store  driver.Store
	prefix string
	key    driver.RecordKey
	lease  time.Duration
	holder string // A JSON string.
}

func (l *lock) Acquire(ctx context.Context) (bool, error) {
	record, now, err := l.read(ctx)
	if err != nil || record.Due > now && !l.holds(record) {
		return false, err
	}
	err = l.write(ctx, record.Version, driver.Put)
	if errors.Is(err, driver.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

func (l *lock) Renew(ctx context.Context) (bool, error) {
	record, _, err := l.read(ctx)
	if err != nil || !l.holds(record) {
		return false, err
	}
	// A conflict stays an error, since it may come from a late write of this holder's. The next read tells.
	err = l.write(ctx, record.Version, driver.Put)
	return err == nil, err
}

func (l *lock) Release(ctx context.Context) error {
	record, _, err := l.read(ctx)
	if err != nil || !l.holds(record) {
		return err
	}
	return l.write(ctx, record.Version, driver.Delete)
}

func (l *lock) holds(record driver.Record) bool { return string(record.Data) == l.holder }

// read returns the zero record if there is none.
func (l *lock) read(ctx context.Context) (record driver.Record, now driver.Time, _ error) {
	rows, err := l.store.Read(ctx, l.prefix, &driver.Query{Urgent: true, Records: []driver.RecordKey{l.key}})
	if err != nil {
		return record, 0, err
	}
	if len(rows.Records) > 0 {
		record = rows.Records[0]
	}
	return record, rows.Now, nil
}

func (l *lock) write(ctx context.Context, read driver.Version, action driver.RecordAction) error {
	record := driver.Record{
		RecordKey: l.key, Version: read, At: driver.Now, Due: driver.Now.Add(l.lease), Data: []byte(l.holder),
	}
	_, err := l.store.Write(ctx, l.prefix, &driver.Change{
		Version: driver.Version(1 + mathrand.Int64N(math.MaxInt64)),
		Records: []driver.RecordWrite{{Record: record, Action: action}},
	})
	return err
}
