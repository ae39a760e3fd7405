package servicebus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// ErrLockLost is the cause of a handler's context that ended because its message may now go to another consumer.
var ErrLockLost = errors.New("the message's lock was lost")

// This is the range of an entity's LockDuration.
const shortestLock, longestLock = 5 * time.Second, 5 * time.Minute

// lockLife returns how long a lock that was just granted lasts. lockedUntil is on the broker's clock,
// so a value that no fresh lock can have is put down to this machine's.
func lockLife(lockedUntil time.Time) time.Duration {
	life := time.Until(lockedUntil)
	if life < time.Second {
		return shortestLock
	}
	return min(life, longestLock)
}

// A lock is renewed three times in its life, and a failed renewal is tried again after a tenth of that life.
const (
	renewalsPerLife, retriesPerLife = 3, 10
	latestRenewal                   = 20 * time.Second
)

// renewAfter returns how soon to renew a lock.
// It leaves time for retries, and has a cap in case this machine's clock is behind.
func renewAfter(life time.Duration) time.Duration { return min(life/renewalsPerLife, latestRenewal) }

// renewal extends the lock of a message or a session, and returns its new end.
type renewal func(context.Context) (time.Time, error)

// keepLocked renews a lock until ctx ends or stop is called, and calls lost if it cannot.
// A message that is settled soon costs only a timer.
func keepLocked(ctx context.Context, lockedUntil time.Time, renew renewal, lost func(error)) (stop func() bool) {
	life := lockLife(lockedUntil)
	expiry := time.Now().Add(life)
	return time.AfterFunc(renewAfter(life), func() {
		for ctx.Err() == nil {
			call, cancel := context.WithTimeout(ctx, min(time.Until(expiry), max(renewAfter(life), shortestLock)))
			lockedUntil, err := renew(call)
			cancel()
			pause := min(life/retriesPerLife, time.Second, time.Until(expiry))
			switch {
			case ctx.Err() != nil:
				return
			case err == nil:
				life = lockLife(lockedUntil)
				expiry, pause = time.Now().Add(life), renewAfter(life)
			case errors.Is(err, ErrLockLost):
				lost(err)
				return
			case pause <= 0:
				lost(fmt.Errorf("%w, because it could not be renewed in time: %s", ErrLockLost, err.Error()))
				return
			}
			_ = work.Sleep(ctx, pause) // If the sleep is cut short, the loop's condition sees why.
		}
	}).Stop
}
