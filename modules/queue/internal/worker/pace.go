package worker

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue/combine"
)

// An exchange costs about as much for a few jobs as for many. The functions in this file put one off
// for a moment, when that will let it carry many more.

// awaitQuickHandlers lets handlers that are about to return join the next exchange. If most have returned at once,
// the rest are likely waiting for a processor, and are worth a small part of the time that an exchange takes.
func (s *shift) awaitQuickHandlers(exchangeTook time.Duration) {
	combine.Gather(len(s.running), s.countDone)
	if done := s.countDone(); done == len(s.running) || 4*done < len(s.running) || exchangeTook < time.Millisecond {
		return
	}
	patience := time.NewTimer(min(exchangeTook/4, time.Millisecond))
	defer patience.Stop()
	for s.countDone() < len(s.running) {
		select {
		case <-s.finished:
		case <-patience.C:
			return
		}
	}
}

// awaitCompleters lets the handlers whose Complete calls shared a commit all come back before the next exchange.
func (s *shift) awaitCompleters() {
	if s.completing.Load() > 0 {
		combine.Gather(len(s.running), s.countDone)
	}
}

// A worker lets this many commits of steps pass before an exchange, and waits for no longer than this.
const yieldCommits, longestYield = 4, 20 * time.Millisecond

// yieldToHandlers returns when to make an exchange that is wanted now. While most slots have handlers that wait for
// the database, more jobs would only wait too, and an exchange for each few that end would take the database from them.
func (s *shift) yieldToHandlers(now time.Time) time.Time {
	span, recheck := s.yieldSpan(now)
	if s.yieldsUntil.IsZero() {
		s.yieldsUntil = now.Add(span)
	}
	if span == 0 || !now.Before(s.yieldsUntil) || s.renewAt.Before(s.yieldsUntil) {
		s.yieldsUntil = time.Time{}
		return now
	}
	return now.Add(min(recheck, s.yieldsUntil.Sub(now)))
}

// yieldSpan returns for how long the handlers may keep an exchange waiting, and when to ask again.
func (s *shift) yieldSpan(now time.Time) (span, recheck time.Duration) {
	free := s.cfg.Slots - len(s.running)
	if len(s.running) == 0 {
		return 0, 0
	}
	if int(s.completing.Load()) > max(free, s.cfg.Slots/4, 1) {
		return longestYield, longestYield
	}
	latest := s.engine.LatestShared()
	if latest == nil {
		return 0, 0
	}
	span = min(yieldCommits*latest.Took, longestYield)
	if 4*latest.Shares <= free || now.Sub(latest.Began) >= span {
		return 0, 0
	}
	return span, latest.Took
}
