package rules

import (
	"math"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Usage is the number of handlers that run in each scope, on all nodes.
type Usage map[Scope]int

// Add counts a running handler.
func (u Usage) Add(owner Owner) {
	for _, scope := range owner.scopes() {
		u[scope]++
	}
}

// UseKeys names the records that a claim must have read before it counts the running handlers.
// A claim under a limit writes them, so it conflicts with any other that it has not counted.
func (s *Settings) UseKeys() []driver.RecordKey {
	keys := make([]driver.RecordKey, len(s.shared))
	for i, scope := range s.shared {
		keys[i] = useKey(scope)
	}
	return keys
}

func useKey(scope Scope) driver.RecordKey { return driver.RecordKey{Type: TypeUse, Name: scope.name()} }

// Start is a number of attempts that started at one time. The record of a rate limit has a list of them.
type Start struct {
	At   driver.Time `json:"at,omitempty"` // Zero in the latest, which has the time of the record.
	Jobs int         `json:"jobs"`
}

// budget is how many more jobs a scope may start.
type budget struct {
	scope       Scope
	limit       Limit
	left, taken int

	starts   []Start // Those within the rate's span.
	rateLeft int

	closure closure
	breaker Breaker
}

func (u *Unit) newBudget(scope Scope, settings *Settings, running int) *budget {
	limit := settings.LimitOf(scope)
	b := &budget{scope: scope, limit: limit, left: math.MaxInt, closure: u.closureOf(scope, settings), breaker: settings.BreakerOf(scope)}
	if limit.Concurrency > 0 {
		b.left = max(limit.Concurrency-running, 0)
	}
	if limit.Rate > 0 {
		b.starts = u.startsWithin(scope, limit)
		b.rateLeft = limit.Rate
		for _, start := range b.starts {
			b.rateLeft = max(b.rateLeft-start.Jobs, 0)
		}
		b.left = min(b.left, b.rateLeft)
	}
	if b.closure.probe {
		b.left = min(b.left, 1)
	} else if b.closure.reason != "" {
		b.left = 0
	}
	return b
}

func (u *Unit) startsWithin(scope Scope, limit Limit) (starts []Start) {
	record := u.Record(useKey(scope))
	if record == nil || record.Data == nil {
		return nil
	}
	u.decode("use of a limit", record.Data, &starts)
	if len(starts) > 0 {
		starts[len(starts)-1].At = record.At
	}
	return slices.DeleteFunc(starts, func(start Start) bool {
		return start.At.Add(limit.Per) <= u.Now() || FromWrongClock(start.At, u.Now())
	})
}

// closed reports whether the scope has been shut, by anything but its limit.
func (b *budget) closed() bool { return b.closure.reason != "" && (!b.closure.probe || b.taken > 0) }

// opensAt returns when a scope that is closed, or whose rate is spent, may have room again. Otherwise it is [driver.Never].
func (b *budget) opensAt(now driver.Time) driver.Time {
	switch {
	case b.closed():
		return b.closure.until
	case b.limit.Rate == 0 || b.taken < b.rateLeft:
		return driver.Never
	case len(b.starts) == 0:
		return now.Add(b.limit.Per)
	}
	return b.starts[0].At.Add(b.limit.Per)
}

// spend writes what a claim has taken from a budget. Each write is guarded by the version that the plan has read,
// which for a limit on concurrency was before the running handlers were counted.
func (u *Unit) spend(b *budget) {
	if b.closure.probe {
		probing, _ := u.streakOf(b.scope)
		probing.Probing = true
		u.putStreak(b.scope, b.breaker, probing)
	}
	if b.limit.Rate > 0 {
		u.Record(useKey(b.scope))
		u.PutStarts(b.scope, b.limit, addStart(b.starts, b.taken, b.limit, u.Now()), driver.Now)
	}
	if b.limit.Concurrency > 0 && (b.limit.Rate == 0 || b.scope.Key != "") {
		turn := useKey(b.scope.turn())
		u.Record(turn)
		u.Put(driver.Record{RecordKey: turn})
	}
}

// PutStarts stores the recent starts of a scope, of which the last was at the given time.
func (u *Unit) PutStarts(scope Scope, limit Limit, starts []Start, last driver.Time) {
	record := driver.Record{RecordKey: useKey(scope), At: last, Data: encode(starts)}
	if scope.Key != "" { // Keys come and go, so upkeep deletes their records.
		record.Due = last.Add(limit.Per)
	}
	u.Put(record)
}

// exactStarts is how many starts are kept each with its own time. Past that, those within a hundredth
// of the rate's span count as having come with the latest of them, which can only slow the rate.
const exactStarts = 100

func addStart(starts []Start, jobs int, limit Limit, now driver.Time) []Start {
	slice := driver.Time(max(limit.Per.Microseconds()/exactStarts, 1))
	if last := len(starts) - 1; last >= exactStarts && starts[last].At/slice == now/slice {
		jobs += starts[last].Jobs
		starts = starts[:last]
	}
	return append(slices.Clone(starts), Start{Jobs: jobs})
}
