package engine

import (
	"context"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Standings says whether each of some scopes may start jobs now.
func (e *Engine) Standings(ctx context.Context, scopes []rules.Scope) (map[rules.Scope]rules.Standing, error) {
	settings, err := e.Settings(ctx)
	if err != nil {
		return nil, err
	}
	standings := make(map[rules.Scope]rules.Standing, len(scopes))
	err = e.Update(ctx, func(u *rules.Unit) error {
		usage := rules.UsageOf(u.Workers())
		for _, scope := range scopes {
			standings[scope] = u.StandingOf(scope, settings, usage[scope])
		}
		return nil
	})
	return standings, err
}

// Key is the jobs of one limit key.
type Key struct {
	Backlog
	Behind int           // Its ready jobs that wait for their turn.
	Owners []rules.Owner // The queues and kinds of its ready and running jobs.

	First      driver.ID // The first job in its line, if it has ordered jobs.
	FirstState driver.State
}

// keysAtOnce bounds each part of a read of many keys, so that its cost does not grow with their number.
const keysAtOnce = 2000

// keyCensus gathers the keys of one scope.
type keyCensus struct {
	within rules.Scope
	keys   map[string]*Key
}

// key returns the entry of a limit key, or nil if the key is outside the scope.
func (c *keyCensus) key(limitKey string) *Key {
	scope := rules.KeyScope(limitKey)
	inGroup := c.within.Group == "" || c.within.Group == scope.Group
	if limitKey == "" || !inGroup || c.within.Key != "" && c.within.Key != scope.Key {
		return nil
	}
	if c.keys[limitKey] == nil {
		c.keys[limitKey] = &Key{}
	}
	return c.keys[limitKey]
}

func (k *Key) addOwner(owner rules.Owner) {
	if !slices.Contains(k.Owners, owner) {
		k.Owners = append(k.Owners, owner)
	}
}

// Keys returns, by limit key, each key that has ready or running jobs, a line, a setting, a count of failures
// or a hold. The scope names one key, a group, or nothing for all groups. Among thousands of keys it returns
// those with the longest backlogs, and reports that it has left some out.
func (e *Engine) Keys(
	ctx context.Context, reader driver.Reader, within rules.Scope,
) (keys map[string]*Key, partial bool, _ error) {
	settings, err := e.Settings(ctx)
	if err != nil {
		return nil, false, err
	}
	rows, partial, err := e.readKeys(ctx, reader, within)
	if err != nil {
		return nil, false, err
	}
	census := keyCensus{within: within, keys: map[string]*Key{}}
	partial = census.addRows(rows) || partial
	if within.Key != "" {
		census.key(within.LimitKey())
	}
	for _, setting := range settings.List {
		if setting.Scope.Key != "" {
			census.key(setting.Scope.LimitKey())
		}
	}
	err = e.Update(ctx, func(u *rules.Unit) error {
		for limitKey, key := range census.keys {
			key.First, key.FirstState = u.FirstInLine(limitKey)
		}
		return nil
	})
	return census.keys, partial, err
}

// readKeys reads the longest lanes of keys, and the records that tell of keys without ready jobs.
func (e *Engine) readKeys(
	ctx context.Context, reader driver.Reader, within rules.Scope,
) (_ *driver.Rows, partial bool, _ error) {
	query := &driver.Query{Workers: true, Classes: keyedClasses("")}
	if within.Key != "" {
		query.Classes = keyedClasses(within.LimitKey())
	} else if within.Group == "" { // A store cannot look for the lanes of one group, so for a group it reads them all.
		for i := range query.Classes {
			query.Classes[i].Limit = keysAtOnce
		}
	}
	if within.Key == "" {
		for _, records := range rules.KeyRecords(within.Group) {
			query.Ranges = append(query.Ranges, driver.RangeQuery{RecordRange: records, Limit: keysAtOnce})
		}
	}
	rows, err := e.Read(ctx, reader, query)
	if err != nil {
		return nil, false, err
	}
	for i, lanes := range rows.Classes {
		partial = partial || len(lanes) == query.Classes[i].Limit
	}
	for _, records := range rows.Ranges {
		partial = partial || len(records) == keysAtOnce
	}
	return rows, partial, nil
}

// addRows counts what readKeys found, and reports whether it passed over some short lanes.
func (c *keyCensus) addRows(rows *driver.Rows) (partial bool) {
	for _, lanes := range rows.Classes {
		enough := len(c.keys) + keysAtOnce
		for _, lane := range lanes {
			if len(c.keys) >= enough && c.keys[lane.Key] == nil {
				partial = true
				continue
			}
			c.addLane(lane, rows.Now)
		}
	}
	for _, holds := range rules.HoldsOf(rows.Workers) {
		if key := c.key(holds[0].Key); key != nil {
			key.Running++
			key.addOwner(holds[0].Owner)
		}
	}
	for _, record := range slices.Concat(rows.Ranges...) {
		if record.Due == 0 || record.Due > rows.Now {
			c.key(rules.KeyOfRecord(record.RecordKey))
		}
	}
	return partial
}

func (c *keyCensus) addLane(lane driver.LaneRow, now driver.Time) {
	key := c.key(lane.Key)
	if key == nil {
		return
	}
	key.Ready += lane.Jobs
	key.OldestAge = max(key.OldestAge, now.Sub(lane.Head.At))
	key.addOwner(rules.Owner{Queue: lane.Queue, Kind: lane.Kind, Key: lane.Key})
	if lane.Class == rules.ClassBehind {
		key.Behind += lane.Jobs
	}
}

// Attempts counts how attempts ended.
type Attempts struct{ Succeeded, Retried, Failed int }

// AttemptsByKind adds up the history of each kind, over the given span up to now.
func (e *Engine) AttemptsByKind(ctx context.Context, reader driver.Reader, span time.Duration) (map[string]Attempts, error) {
	rows, err := e.Read(ctx, reader, &driver.Query{})
	if err != nil {
		return nil, err
	}
	query := &driver.Query{}
	first, last := rows.Now.Add(-span).Minute(), rows.Now.Minute()
	for _, measure := range []string{rules.MeasureSucceeded, rules.MeasureRetried, rules.MeasureFailed} {
		query.Tallies = append(query.Tallies, driver.TallyQuery{Measure: measure, From: first, To: last})
	}
	rows, err = e.Read(ctx, reader, query)
	if err != nil {
		return nil, err
	}
	byKind := map[string]Attempts{}
	for _, tally := range slices.Concat(rows.Tallies...) {
		attempts := byKind[tally.Kind]
		switch tally.Measure {
		case rules.MeasureSucceeded:
			attempts.Succeeded += int(tally.Amount)
		case rules.MeasureRetried:
			attempts.Retried += int(tally.Amount)
		case rules.MeasureFailed:
			attempts.Failed += int(tally.Amount)
		}
		byKind[tally.Kind] = attempts
	}
	return byKind, nil
}

// RunTimes returns, by kind, how long the last attempts of the latest succeeded jobs took.
// It reads up to the given number of jobs from each stream.
func (e *Engine) RunTimes(
	ctx context.Context, reader driver.Reader, streams []*Stream, jobs int,
) (map[string][]time.Duration, error) {
	query := &driver.Query{}
	for _, stream := range streams {
		if stream.Counts[driver.Succeeded] > 0 {
			latest := wholeLane
			latest.Lane = rules.LaneID(e.Prefix, rules.StateLane(stream.Queue, stream.Kind, driver.Succeeded))
			latest.Descending, latest.Limit = true, jobs
			query.Places = append(query.Places, latest)
		}
	}
	rows, err := e.Read(ctx, reader, query)
	if err != nil {
		return nil, err
	}
	rows, err = e.Read(ctx, reader, &driver.Query{Jobs: distinct(jobsAt(slices.Concat(rows.Places...)))})
	if err != nil {
		return nil, err
	}
	times := map[string][]time.Duration{}
	for _, job := range rows.Jobs {
		if job.State == driver.Succeeded && job.StartedAt != 0 {
			times[job.Kind] = append(times[job.Kind], max(job.At.Sub(job.StartedAt), 0))
		}
	}
	return times, nil
}
