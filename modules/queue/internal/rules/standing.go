package rules

import (
	"fmt"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// Standing says whether a queue, a kind or a key may start jobs now. It is for people to read: no claim uses it.
type Standing struct {
	Paused      bool
	Limit       Limit
	Breaker     Breaker
	Failures    int // The failed attempts in a row that its breaker has counted.
	BreakerOpen bool
	Window      Window

	Closed string // Why it starts no job whatever its limit, such as "its key is paused".
	Full   string // Why its limit has no room for another job.
}

// UsageOf counts the handlers that some workers run.
func UsageOf(workers []driver.Worker) Usage {
	usage := Usage{}
	for _, row := range workers {
		for _, hold := range DecodeWorker(row).Holds {
			usage.Add(hold.Owner)
		}
	}
	return usage
}

// StandingOf weighs a scope as a claim would, with the given number of its handlers running.
func (u *Unit) StandingOf(scope Scope, settings *Settings, running int) Standing {
	budget := u.newBudget(scope, settings, running)
	standing := Standing{
		Paused:  settings.Paused(scope) || settings.Paused(scope.turn()),
		Limit:   budget.limit,
		Breaker: budget.breaker,
	}
	if setting := settings.byScope[scope]; setting != nil {
		standing.Window = setting.Window
	}
	if budget.breaker != (Breaker{}) {
		streak, _ := u.streakOf(scope)
		standing.Failures = streak.Failures
		standing.BreakerOpen = streak.Failures >= budget.breaker.Failures
	}
	if budget.closure.reason != "" {
		standing.Closed = fmt.Sprintf("its %s %s", scope.noun(), budget.closure.reason)
	}

	limit := budget.limit
	switch {
	case limit.Concurrency > 0 && running >= limit.Concurrency:
		standing.Full = fmt.Sprintf("its %s is at its limit of %d at once", scope.noun(), limit.Concurrency)
	case limit.Rate > 0 && budget.rateLeft == 0:
		room := budget.starts[0].At.Add(limit.Per).UTC().Format(time.RFC3339)
		standing.Full = fmt.Sprintf("its %s is at its limit of %d per %v until %s", scope.noun(), limit.Rate, limit.Per, room)
	}
	return standing
}

// Scopes returns the queue, the kind and, if there is one, the key whose settings apply to a job.
func (o Owner) Scopes() []Scope { return o.scopes() }

// KeyRecords returns the records that tell of a key which may have no ready job: the fronts of lines,
// the failures that breakers have counted, and the holds of handlers. [KeyOfRecord] reads their names.
// With a group, it returns only the records of that group's keys.
func KeyRecords(group string) []driver.RecordRange {
	if group != "" {
		group += ":"
	}
	return []driver.RecordRange{
		Starting(TypeLine, FirstKey(group).Name),
		Starting(TypeStreak, keyNameStart()+group),
		Starting(TypeHoldBack, keyNameStart()+group),
	}
}

// KeyOfRecord returns the limit key that one of [KeyRecords] is about.
func KeyOfRecord(record driver.RecordKey) string {
	if record.Type == TypeLine {
		return strings.TrimPrefix(record.Name, FirstKey("").Name)
	}
	return strings.TrimPrefix(record.Name, keyNameStart())
}

// keyNameStart returns what the name of a key's scope has before the limit key.
func keyNameStart() string {
	sample := Scope{Group: "group", Key: "key"}
	return strings.TrimSuffix(sample.name(), sample.LimitKey())
}

// FirstInLine returns the job that the other ordered jobs of a key wait for, and its state.
// The id is zero if the key has no line.
func (u *Unit) FirstInLine(limitKey string) (driver.ID, driver.State) {
	first := u.pointedTo(FirstKey(limitKey))
	if first == nil {
		return driver.ID{}, 0
	}
	return first.ID, u.stateOf(first)
}
