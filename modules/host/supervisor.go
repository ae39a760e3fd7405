package host

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// supervisor runs services in stages, and stops the stages in order under one deadline.
type supervisor struct {
	base      context.Context // It has the process's values, and never ends.
	stop      context.CancelCauseFunc
	endGrace  context.CancelFunc
	telemetry work.Telemetry
	stages    map[Group]*stage
	failed    atomic.Bool

	mu                sync.Mutex // It keeps a service from starting while its stage stops, and guards the fields below.
	closers, flushers []task
}

type stage struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
}

func newSupervisor(ctx context.Context, stop context.CancelCauseFunc, telemetry work.Telemetry) *supervisor {
	s := &supervisor{base: context.WithoutCancel(ctx), stop: stop, telemetry: telemetry, stages: map[Group]*stage{}}
	var cutoff context.Context
	cutoff, s.endGrace = context.WithCancel(s.base)
	for _, group := range []Group{Sources, Channels, Workers, Support} {
		st := &stage{}
		st.ctx, st.cancel = context.WithCancelCause(work.WithCutoff(s.base, cutoff))
		s.stages[group] = st
	}
	return s
}

func (s *supervisor) setClosers(c closers) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closers = c.Tasks
}

func (s *supervisor) setFlushers(f flushers) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flushers = f.Tasks
}

// start runs services in the background, unless their stage has been stopped.
func (s *supervisor) start(group Group, services ...task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.stages[group]
	if st.ctx.Err() != nil {
		return
	}
	for _, service := range withoutNil(services) {
		st.running.Go(func() {
			err := work.Isolate(func() error { return service(st.ctx) })
			stoppedAsAsked := st.ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, work.ErrShutdown))
			if err != nil && !stoppedAsAsked {
				s.fail("a service failed", err, slog.String("stage", string(group)))
				s.stop(errors.New("a service failed"))
			}
		})
	}
}

func (s *supervisor) fail(message string, err error, attrs ...slog.Attr) {
	s.failed.Store(true)
	attrs = append(attrs, s.telemetry.ErrorAttr(err))
	if stack := work.Stack(err); stack != "" {
		attrs = append(attrs, slog.String("stack", stack))
	}
	s.telemetry.Log().LogAttrs(s.base, slog.LevelError, message, attrs...)
}

// The end of a shutdown is kept back for its stages. Each must be done while some tenths of that reserve are left.
const (
	longestReserve    = 5 * time.Second
	wholeReserve      = 10
	leftAfterSources  = 9
	leftAfterChannels = 8
	leftAfterWorkers  = 4
	leftAfterSupport  = 3
	leftAfterClosers  = 2
)

// shutDown stops everything within timeout, and reports whether the process has had no failure.
//
// The last 5 s (the last half of a timeout under 10 s) are kept back. When they begin, every
// handler's grace ends; then each stage has a share of its own, so that one that hangs cannot take
// the workers' time to release their jobs, or the time to flush.
func (s *supervisor) shutDown(timeout time.Duration, closeOwned task) bool {
	deadline, reserve := time.Now().Add(timeout), min(longestReserve, timeout/2)
	leaving := func(tenths time.Duration) time.Time { return deadline.Add(-reserve * tenths / wholeReserve) }
	defer s.endGrace()
	defer time.AfterFunc(time.Until(leaving(wholeReserve)), s.endGrace).Stop()

	step := func(group Group, until time.Time, run task) {
		if err := s.await(until, run); err != nil {
			s.fail("shutdown was not clean", err, slog.String("stage", string(group)))
		}
	}
	step(Sources, leaving(leftAfterSources), s.drain(Sources))
	step(Channels, leaving(leftAfterChannels), s.drain(Channels))
	step(Workers, leaving(leftAfterWorkers), s.drain(Workers))
	step(Support, leaving(leftAfterSupport), s.drain(Support))

	s.mu.Lock()
	toClose, toFlush := s.closers, s.flushers
	s.mu.Unlock()
	step(Closers, leaving(leftAfterClosers), func(ctx context.Context) error {
		return errors.Join(closeOwned(ctx), callAll(ctx, toClose))
	})
	// Lost telemetry is no failure of the job.
	if err := s.await(deadline, func(ctx context.Context) error { return callAll(ctx, toFlush) }); err != nil {
		s.telemetry.Log().Warn("the last telemetry was not sent", s.telemetry.ErrorAttr(err))
	}
	return !s.failed.Load()
}

func (s *supervisor) drain(group Group) task {
	return func(context.Context) error {
		s.mu.Lock()
		s.stages[group].cancel(work.ErrShutdown)
		s.mu.Unlock()
		s.stages[group].running.Wait()
		return nil
	}
}

// await calls run, and abandons it if it has not returned by until.
func (s *supervisor) await(until time.Time, run task) error {
	ctx, cancel := context.WithDeadline(s.base, until)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return fmt.Errorf("it did not stop in time; make it return when its context ends, or raise -%s",
			ArgShutdownTimeoutSeconds)
	}
}
