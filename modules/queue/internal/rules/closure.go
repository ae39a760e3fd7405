package rules

import (
	"fmt"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// closure is why a scope starts no job for now, whatever its limit. The zero value means that it may.
type closure struct {
	reason string
	until  driver.Time // When to look again, or [driver.Never] if only a change of the settings can help.
	// probe means that the scope's breaker is open, and lets one job through now.
	probe bool
}

// wantClosure has the records read that [Unit.closureOf] needs.
func (u *Unit) wantClosure(scope Scope, settings *Settings) {
	if settings.BreakerOf(scope) != (Breaker{}) {
		u.Record(streakKey(scope))
	}
	if settings.holdsBack(scope) {
		u.Record(holdKey(scope))
	}
}

func (u *Unit) closureOf(scope Scope, settings *Settings) closure {
	u.wantClosure(scope, settings)
	if settings.Paused(scope) || settings.Paused(scope.turn()) {
		return closure{reason: "is paused", until: driver.Never}
	}
	if setting := settings.byScope[scope]; setting != nil && setting.hours != nil {
		if until := setting.hours.closedUntil(u.Now().UTC()); !until.IsZero() {
			return closure{reason: fmt.Sprintf("is outside its window (%v)", setting.Window), until: driver.TimeOf(until)}
		}
	}
	if settings.holdsBack(scope) {
		if held := u.Record(holdKey(scope)); held != nil && held.Due > u.Now() && !FromWrongClock(held.At, u.Now()) {
			return closure{reason: "is held back by a handler until " + held.Due.UTC().Format(time.RFC3339), until: held.Due}
		}
	}
	return u.breakerClosure(scope, settings.BreakerOf(scope))
}

func (u *Unit) breakerClosure(scope Scope, breaker Breaker) closure {
	if breaker == (Breaker{}) {
		return closure{}
	}
	streak, at := u.streakOf(scope)
	if streak.Failures < breaker.Failures {
		return closure{}
	}
	open := closure{reason: fmt.Sprintf("has its breaker open after %d failures in a row", streak.Failures), until: at.Add(breaker.Probe)}
	open.probe = open.until <= u.Now() || FromWrongClock(at, u.Now())
	if open.probe {
		open.until = u.Now().Add(breaker.Probe)
	}
	if open.probe || streak.Probing {
		open.until = min(open.until, u.Now().Add(probeRecheck))
	}
	return open
}

// WhyHeld says what keeps a Ready job from starting, apart from limits and workers. It is empty if nothing does.
func (u *Unit) WhyHeld(job *driver.Job, settings *Settings) (reason string, behind driver.ID) {
	if Is(job, Behind) {
		first := u.pointedTo(FirstKey(job.LimitKey))
		if first == nil || first.ID == job.ID {
			return "it waits for the handler of a deleted job of its key to return", u.decodeLinks(job.Links).Turn.Previous
		}
		return fmt.Sprintf("it waits in order behind job %v, which is %v", first.ID, u.stateOf(first)), first.ID
	}
	for _, scope := range (Owner{Queue: job.Queue, Kind: job.Kind, Key: job.LimitKey}).scopes() {
		if closed := u.closureOf(scope, settings); closed.reason != "" {
			return fmt.Sprintf("its %s %s", scope.noun(), closed.reason), driver.ID{}
		}
	}
	return "", driver.ID{}
}

func (s Scope) noun() string {
	switch {
	case s.Queue != "":
		return "queue"
	case s.Kind != "":
		return "kind"
	}
	return "key"
}
