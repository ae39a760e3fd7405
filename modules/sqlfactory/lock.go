package sqlfactory

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/solo"
)

const (
	getLock = `DECLARE @result int;
EXEC @result = sp_getapplock @Resource = @p1, @LockMode = 'Exclusive', @LockOwner = 'Session', @LockTimeout = 10;
SELECT @result`
	releaseLock = `EXEC sp_releaseapplock @Resource = @p1, @LockOwner = 'Session'`
	lockMode    = `SELECT APPLOCK_MODE('public', @p1, 'Session')`

	lockIsTaken = -1 // sp_getapplock returns this if another session has the lock.
)

// Locks returns locks for package solo. Each is an application lock in the database of db, and keeps one of its
// connections while it is held.
//
// The server frees such a lock as soon as its connection breaks, before its holder can know. So a new holder waits
// four fifths of a lease, unless the one before it is there to say that it has stopped.
func Locks(db *sql.DB) solo.Locks {
	return func(name string, lease time.Duration) (solo.Lock, error) {
		if db == nil {
			return nil, errors.New("sqlfactory: the database of the locks is nil; pass a pool's SQL()")
		}
		return &appLock{db: db, name: "jobmill runner " + name, handover: "jobmill handover " + name, lease: lease}, nil
	}
}

func (d *Databases) sectionLocks(section string) (solo.Locks, error) {
	pool, ok := d.Lookup(section)
	if !ok {
		return nil, errors.New(
			"sqlfactory: OneRunner must name a database of the program that has a ConnectionString, as in sql:GalleryDb")
	}
	return Locks(pool.SQL()), nil
}

type appLock struct {
	db       *sql.DB
	name     string
	handover string // A second lock, which a runner holds for a moment once its job has stopped.
	lease    time.Duration
	conn     *sql.Conn // The session that has the lock, or nil.
}

// A runner that has lost its lock has stopped within four fifths of a lease.
const fifthsToStop, fifths = 4, 5

func (l *appLock) Acquire(ctx context.Context) (held bool, err error) {
	l.conn, err = l.db.Conn(ctx)
	if err != nil {
		return false, err
	}
	held, err = l.get(ctx, l.name)
	if err == nil && !held {
		err = l.conn.Close()
		l.conn = nil
		return false, err
	}
	handedOver := false
	if err == nil {
		handedOver, err = l.isTaken(ctx, l.handover)
	}
	if err == nil && !handedOver {
		err = work.Sleep(ctx, l.lease*fifthsToStop/fifths)
	}
	if err != nil {
		l.endSession()
	}
	return err == nil, err
}

func (l *appLock) Renew(ctx context.Context) (bool, error) {
	if l.conn == nil {
		return false, nil
	}
	var mode string
	if err := l.conn.QueryRowContext(ctx, lockMode, l.name).Scan(&mode); err != nil {
		l.endSession() // Its session is in doubt, so the next call reports the loss.
		return false, err
	}
	return mode == "Exclusive", nil
}

func (l *appLock) Release(ctx context.Context) error {
	if l.conn == nil {
		return nil
	}
	defer l.endSession()
	if _, err := l.get(ctx, l.handover); err != nil {
		return err
	}
	if _, err := l.conn.ExecContext(ctx, releaseLock, l.name); err != nil {
		return err
	}
	// A standby that asks meanwhile finds the handover.
	return work.Sleep(ctx, solo.PollInterval(l.lease)+time.Second/2)
}

func (l *appLock) get(ctx context.Context, name string) (bool, error) {
	var result int
	if err := l.conn.QueryRowContext(ctx, getLock, name).Scan(&result); err != nil {
		return false, err
	}
	if result < lockIsTaken {
		return false, fmt.Errorf("sp_getapplock returned %d", result)
	}
	return result >= 0, nil
}

// isTaken reports whether another session has a lock, and leaves it free if none has.
func (l *appLock) isTaken(ctx context.Context, name string) (bool, error) {
	got, err := l.get(ctx, name)
	if got {
		_, err = l.conn.ExecContext(ctx, releaseLock, name)
	}
	return !got, err
}

// endSession closes the connection, which frees its locks. Back in the pool, it would keep them.
func (l *appLock) endSession() {
	_ = l.conn.Raw(func(any) error { return driver.ErrBadConn }) // This error makes database/sql close it.
	l.conn = nil
}
