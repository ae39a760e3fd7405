package solo

import (
	"context"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// releaseTimeout keeps a lock that is out of reach from holding up a shutdown.
const releaseTimeout = 3 * time.Second

// trust is how much longer a renewal that was sent at the given time is relied on.
// The rest of the lease is the job's time to stop.
func (s *Seat) trust(renewed time.Time) time.Duration { return s.cfg.Lease*3/5 - time.Since(renewed) }

// hold calls job and renews the lock until it returns, also after ctx has ended. Then it releases the lock.
func (s *Seat) hold(ctx context.Context, renewed time.Time, job func(context.Context) error) (lost bool, err error) {
	defer s.release(ctx)
	if s.trust(renewed) <= 0 {
		return true, ErrLost
	}
	s.log.InfoContext(ctx, "this instance is the runner")
	s.running.Store(true)
	defer s.running.Store(false)

	place, endPlace := context.WithCancelCause(context.WithoutCancel(ctx))
	jobCtx, endJob := context.WithCancelCause(work.WithCutoff(ctx, place))
	defer endJob(nil)
	lose := sync.OnceFunc(func() {
		endPlace(ErrLost)
		endJob(ErrLost)
		s.running.Store(false)
		s.log.WarnContext(ctx, "the job is cancelled, since "+ErrLost.Error())
	})
	var renewing sync.WaitGroup
	defer renewing.Wait()
	defer endPlace(nil)
	renewing.Go(func() { s.keep(place, renewed, lose) })

	err = job(jobCtx)
	return place.Err() != nil, err
}

// These divide a lease.
const (
	renewalsPerLease = 10
	timeoutsPerLease = 3 // One call to the lock may take a third of it.
	pollsPerLease    = 30
)

// keep renews the lock until place ends. A timer calls lose, so that a renewal that hangs cannot delay it.
func (s *Seat) keep(place context.Context, renewed time.Time, lose func()) {
	doubt := time.AfterFunc(s.trust(renewed), lose)
	defer doubt.Stop()
	for work.Sleep(place, s.cfg.Lease/renewalsPerLease) == nil {
		sent := time.Now()
		// The job's end does not cut a renewal short, which could break the connection that the release needs.
		held, err := s.renew(context.WithoutCancel(place))
		switch {
		case err != nil:
			s.log.WarnContext(place, "the runner's lock was not renewed", s.cfg.Telemetry.ErrorAttr(err))
		case !held:
			lose()
		default:
			doubt.Reset(s.trust(sent))
		}
	}
}

func (s *Seat) renew(ctx context.Context) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, s.cfg.Lease/timeoutsPerLease)
	defer cancel()
	return s.lock.Renew(ctx)
}

func (s *Seat) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	if err := s.lock.Release(ctx); err != nil {
		s.log.WarnContext(ctx, "the runner's lock was not released, so a standby waits out its lease",
			s.cfg.Telemetry.ErrorAttr(err))
	}
}
