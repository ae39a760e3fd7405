// Package solo runs a job on one instance of a program at a time. The instance that holds a [Lock] is the runner,
// and the others stand by. Packages queuelock, msistorage and sqlfactory each have a lock.
package solo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// DefaultLease is the lease when none is set.
const DefaultLease = 15 * time.Second

const maxName = 200

var (
	// ErrLost is the cause of a job's context that ended because another instance may soon be the runner.
	ErrLost = errors.New("this instance may have lost its place as the runner")
	// ErrStandby is the error of [Seat.TryRun] when another instance is the runner.
	ErrStandby = errors.New("another instance is the runner")
)

// Lock is one instance's handle on a shared lock. Its methods are called one at a time.
type Lock interface {
	// Acquire takes the lock, and reports false if another instance has it. It may take up to a lease.
	Acquire(ctx context.Context) (bool, error)
	// Renew reports false if the lock is lost. After true, no other instance's Acquire succeeds until four fifths
	// of a lease have passed from the start of this call, or this instance has called Release.
	Renew(ctx context.Context) (bool, error)
	// Release gives the lock up, if this instance still has it.
	Release(ctx context.Context) error
}

// Locks returns a new handle on the lock of a name. It sends nothing, and refuses a lease that it cannot keep.
type Locks func(name string, lease time.Duration) (Lock, error)

// Config describes a [Seat]. Only Name is required.
type Config struct {
	Name string // Instances with the same name take turns. It has up to 200 bytes.
	// Lease is how long a runner that has fallen silent keeps its place. Zero means 15 s; from 1 s to 1 h.
	Lease time.Duration
	// Standby runs while [Seat.Run] waits for its turn, and has returned before the job starts. Nil is fine.
	Standby   func(ctx context.Context)
	Telemetry work.Telemetry
}

// Seat is one instance's claim to be the runner. Call one of its methods at a time.
type Seat struct {
	cfg     Config
	lock    Lock
	log     *slog.Logger
	running atomic.Bool
}

// New checks cfg and returns an idle Seat. Nothing happens until [Seat.Run] or [Seat.TryRun].
func New(locks Locks, cfg Config) (*Seat, error) {
	cfg.Lease = cmp.Or(cfg.Lease, DefaultLease)
	switch {
	case locks == nil:
		return nil, errors.New("solo: locks is nil; pass those of queuelock, msistorage or sqlfactory")
	case cfg.Name == "" || len(cfg.Name) > maxName:
		return nil, fmt.Errorf("solo: Name has %d bytes; give the job a name of 1 to %d", len(cfg.Name), maxName)
	case cfg.Lease < time.Second || cfg.Lease > time.Hour:
		return nil, fmt.Errorf("solo: Lease is %v; set it from 1s to 1h, or omit it for 15s", cfg.Lease)
	}
	lock, err := locks(cfg.Name, cfg.Lease)
	if err != nil {
		return nil, err
	}
	return &Seat{cfg: cfg, lock: lock, log: cfg.Telemetry.Log().With("runner", cfg.Name)}, nil
}

// PollInterval is how often a standby asks for a lock that has the given lease.
func PollInterval(lease time.Duration) time.Duration { return min(lease/pollsPerLease, time.Second) }

// Run stands by until this instance is the runner, and then calls job, keeping the lock until that returns.
// If the place may be lost, job's context ends with the cause [ErrLost], with no grace, and Run stands by again.
// Otherwise Run returns job's error, or nil if ctx ends while it stands by.
func (s *Seat) Run(ctx context.Context, job func(context.Context) error) error {
	stop, err := s.observe()
	if err != nil {
		return err
	}
	defer stop()
	for {
		renewed, ok := s.standBy(ctx)
		if !ok {
			return nil
		}
		if lost, err := s.hold(ctx, renewed, job); !lost {
			return err
		}
	}
}

// TryRun calls job as [Seat.Run] does, but once at most. It returns [ErrStandby] in place of standing by.
func (s *Seat) TryRun(ctx context.Context, job func(context.Context) error) error {
	stop, err := s.observe()
	if err != nil {
		return err
	}
	defer stop()
	renewed, err := s.take(ctx)
	if err != nil {
		return err
	}
	_, err = s.hold(ctx, renewed, job)
	return err
}

// take returns the time from which the lease counts, or [ErrStandby].
func (s *Seat) take(ctx context.Context) (renewed time.Time, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*s.cfg.Lease)
	defer cancel()
	held, err := s.lock.Acquire(ctx)
	if held {
		renewed = time.Now()
		held, err = s.renew(ctx)
		if !held {
			s.release(ctx)
		}
	}
	switch {
	case err != nil:
		return renewed, fmt.Errorf("solo: take the lock %q: %w", s.cfg.Name, err)
	case !held:
		return renewed, ErrStandby
	}
	return renewed, nil
}

// standBy waits until it has the lock, and returns false if ctx ends first.
func (s *Seat) standBy(ctx context.Context) (renewed time.Time, ok bool) {
	poll := PollInterval(s.cfg.Lease)
	standing, stop := context.WithCancel(ctx)
	var standby sync.WaitGroup
	defer standby.Wait()
	defer stop()
	standby.Go(func() {
		// An instance that gets the lock at once is never a standby.
		if s.cfg.Standby != nil && work.Sleep(standing, poll) == nil {
			s.cfg.Standby(standing)
		}
	})
	trouble := outage{seat: s}
	defer trouble.end()
	announce := sync.OnceFunc(func() { s.log.InfoContext(ctx, "standing by, since another instance is the runner") })
	for ctx.Err() == nil {
		renewed, err := s.take(ctx)
		switch {
		case err == nil:
			return renewed, true
		case errors.Is(err, ErrStandby):
			trouble.end()
			announce()
		case ctx.Err() == nil:
			trouble.note(ctx, err)
		}
		_ = work.Sleep(ctx, poll) // If the sleep is cut short, the loop's condition sees why.
	}
	return renewed, false
}
