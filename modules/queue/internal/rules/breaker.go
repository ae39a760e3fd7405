package rules

import (
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Breaker holds jobs back while they keep failing. Its JSON is stored.
type Breaker struct {
	Failures int           `json:"failures"` // It opens after this many failed attempts in a row.
	Probe    time.Duration `json:"probe_ns"` // While it is open, it lets one job through this often.
}

// streak is a scope's failed attempts since its last success. Its record has the time of the latest failure or probe.
type streak struct {
	Failures int  `json:"failures"`
	Probing  bool `json:"probing,omitempty"`
}

// streakKept is how long after its last failure a scope's streak is forgotten, beyond the time of one probe.
const streakKept = 7 * day

// probeRecheck is how often workers look whether a probe has succeeded.
const probeRecheck = time.Second

func streakKey(scope Scope) driver.RecordKey {
	return driver.RecordKey{Type: TypeStreak, Name: scope.name()}
}

func (u *Unit) streakOf(scope Scope) (_ streak, at driver.Time) {
	var found streak
	record := u.Record(streakKey(scope))
	if record == nil {
		return found, 0
	}
	u.decode("streak of failures", record.Data, &found)
	return found, record.At
}

func (u *Unit) putStreak(scope Scope, breaker Breaker, content streak) {
	u.Put(driver.Record{RecordKey: streakKey(scope), Due: driver.Now.Add(breaker.Probe + streakKept), Data: encode(content)})
}

// tellBreakers counts an attempt's end for each breaker that it falls under. A crash says nothing of what the job calls.
func (u *Unit) tellBreakers(outcome *Outcome) {
	if u.Settings == nil || !u.Settings.hasBreakers {
		return
	}
	for _, scope := range outcome.scopes() {
		breaker := u.Settings.BreakerOf(scope)
		switch {
		case breaker == Breaker{}:
		case outcome.State == driver.Succeeded:
			u.Drop(streakKey(scope))
		case outcome.Error != "" && !outcome.Crashed:
			before, _ := u.streakOf(scope)
			u.putStreak(scope, breaker, streak{Failures: before.Failures + 1})
		}
	}
}

// ResetBreaker forgets a scope's failures in a row. The new stamp makes every worker judge the scope again.
func (u *Unit) ResetBreaker(scope Scope) {
	u.Drop(streakKey(scope))
	u.Put(driver.Record{RecordKey: SettingsStamp})
}

// MayTrip reports whether an outcome may open a breaker, so that no job should be claimed until it is stored.
func (s *Settings) MayTrip(outcome *Outcome) bool {
	if s == nil || !s.hasBreakers || outcome.Error == "" {
		return false
	}
	return slices.ContainsFunc(outcome.scopes(), func(scope Scope) bool { return s.BreakerOf(scope) != Breaker{} })
}

func holdKey(scope Scope) driver.RecordKey {
	return driver.RecordKey{Type: TypeHoldBack, Name: scope.name()}
}

// HoldBack keeps a key's jobs from starting for a time, unless they are held back for longer already.
func (u *Unit) HoldBack(limitKey string, span time.Duration) {
	scope := KeyScope(limitKey)
	u.Configure(Setting{Scope: scope.turn()}, func(s *Setting) { s.HoldsBack = true })
	if held := u.Record(holdKey(scope)); held == nil || held.Due < u.Now().Add(span) {
		u.Put(driver.Record{RecordKey: holdKey(scope), Due: driver.Now.Add(span)})
	}
}
