package format2

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Result is the result of a job that is gone, which its children may still read.
type Result struct {
	Job  driver.ID
	Data []byte
}

// Results returns the change that stores some such results. It may be written again.
func Results(prefix string, results []Result) *driver.Change {
	u := newUnit(prefix)
	for _, result := range results {
		u.Put(driver.Record{RecordKey: rules.ResultKey(result.Job), Data: result.Data})
	}
	return changeOf(u)
}

// Schedule is a recurring job.
type Schedule struct {
	Name   string
	NextAt driver.Time // Zero while it is paused.
	Data   []byte
}

// Schedules returns the change that stores some recurring jobs. It may be written again.
func Schedules(prefix string, schedules []Schedule) *driver.Change {
	u := newUnit(prefix)
	for _, schedule := range schedules {
		u.Put(driver.Record{RecordKey: rules.ScheduleKey(schedule.Name), Due: schedule.NextAt, Data: schedule.Data})
	}
	return changeOf(u)
}

// The types of setting.
const (
	settingPause = iota + 1
	settingQueueLimit
	settingKindLimit
	settingGroupLimit
	settingKeyLimit
	settingRetention
)

// Setting is a row of the settings table. Its name has no prefix, and that of a key is "group:key".
type Setting struct {
	Type              int
	Name              string
	Concurrency, Rate int
	Per               time.Duration
}

// Start is a number of attempts that started under a rate limit. Its Type and Name are like a setting's,
// but a key has the type of a key even if its limit is its group's.
type Start struct {
	Type        int
	Name        string
	At, Expires driver.Time
	Jobs        int
}

func scopeOf(settingType int, name string) rules.Scope {
	switch settingType {
	case settingKindLimit:
		return rules.Scope{Kind: name}
	case settingGroupLimit, settingKeyLimit:
		return rules.KeyScope(name)
	}
	return rules.Scope{Queue: name}
}

// Settings returns the change that stores all of a prefix's settings, and its starts, which must come
// the oldest first. It may be written again.
func Settings(prefix string, settings []Setting, starts []Start) *driver.Change {
	u := newUnit(prefix)
	byScope := map[rules.Scope]rules.Setting{}
	for _, old := range settings {
		if old.Type == settingRetention {
			if state, err := driver.ParseState(old.Name); err == nil {
				u.AdoptSetting(rules.Setting{State: state, Keep: old.Per})
			}
			continue
		}
		scope := scopeOf(old.Type, old.Name)
		setting := byScope[scope]
		setting.Scope = scope
		if old.Type == settingPause {
			setting.Paused = true
		} else {
			setting.Default = rules.Limit{Concurrency: old.Concurrency, Rate: old.Rate, Per: old.Per}
		}
		byScope[scope] = setting
	}
	for _, setting := range byScope {
		u.AdoptSetting(setting)
	}

	windows, latest := map[rules.Scope][]rules.Start{}, map[rules.Scope]Start{}
	for _, start := range starts {
		scope := scopeOf(start.Type, start.Name)
		windows[scope] = append(windows[scope], rules.Start{At: start.At, Jobs: start.Jobs})
		latest[scope] = start
	}
	for scope, last := range latest {
		u.PutStarts(scope, rules.Limit{Per: last.Expires.Sub(last.At)}, windows[scope], last.At)
	}
	return changeOf(u)
}

// Minute is what workers did in one minute.
type Minute struct {
	At                                  driver.Time
	Waited                              time.Duration
	Started, Succeeded, Retried, Failed int
}

// Stream is a queue, less its prefix, and a kind that has had a job on it.
type Stream struct{ Queue, Kind string }

// History returns the change that stores all of a prefix's history, and the names of its streams.
// No minute and no stream may come twice. The change conflicts if it has been written before.
func History(prefix string, minutes []Minute, streams []Stream) *driver.Change {
	u := newUnit(prefix)
	u.Put(driver.Record{RecordKey: driver.RecordKey{Type: rules.TypeUpkeep, Name: "history of format 2"}})
	change := changeOf(u)
	change.Records[0].Version = 0
	for _, minute := range minutes {
		for measure, amount := range map[string]int64{
			rules.MeasureStarted: int64(minute.Started), rules.MeasureWaited: minute.Waited.Microseconds(),
			rules.MeasureSucceeded: int64(minute.Succeeded), rules.MeasureRetried: int64(minute.Retried),
			rules.MeasureFailed: int64(minute.Failed),
		} {
			if amount != 0 {
				change.Tallies = append(change.Tallies, driver.Tally{Measure: measure, Item: minute.At.Minute(), Amount: amount})
			}
		}
	}
	for _, stream := range streams {
		none := driver.Tally{Measure: rules.MeasureJobs, Queue: stream.Queue, Kind: stream.Kind, Item: int64(driver.Ready)}
		change.Tallies = append(change.Tallies, none)
	}
	return change
}
