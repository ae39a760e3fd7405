package engine

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// HistoryKept is how far back the history reaches.
const HistoryKept = 7 * 24 * time.Hour

// Purge deletes some of what is past its time, and reports whether there is more.
func (e *Engine) Purge(ctx context.Context) (more bool, _ error) {
	settings, err := e.Settings(ctx)
	if err != nil {
		return false, err
	}
	const recordsAtOnce = batchSize / 2 // Of each type.
	query := &driver.Query{Tallies: []driver.TallyQuery{jobTallies}}
	for _, recordType := range rules.ExpiringTypes() {
		query.Due = append(query.Due, driver.DueQuery{Type: recordType, Until: driver.Now, Limit: recordsAtOnce})
	}
	rows, err := e.Read(ctx, e.Store, query)
	if err != nil {
		return false, err
	}
	if more, err := e.purgeJobs(ctx, rows, settings); more || err != nil {
		return more, err
	}

	interval := min(max(settings.ShortestRetention()/100, time.Second), time.Minute)
	due := slices.Concat(rows.Due...)
	more = len(due) >= recordsAtOnce
	d := &decision{yields: true, known: rules.NewSnapshot(0), rule: func(u *rules.Unit) error {
		for _, expired := range due {
			if record := u.Record(expired.RecordKey); record != nil && record.Version == expired.Version {
				u.Drop(expired.RecordKey)
			}
		}
		if !more {
			u.Expect(rules.SettingsStamp, settings.Version) // A new retention wants a purge at once.
			u.DropHistory(0, rows.Now.Add(-HistoryKept).Minute()-1)
			u.Put(driver.Record{RecordKey: rules.NextPurge, Due: driver.Now.Add(interval)})
		}
		return nil
	}}
	d.known.AddRecords(due)
	return more, unlessYielded(e.commit(ctx, d))
}

// purgeBatches is how many batches of jobs one purge goes through.
const purgeBatches = 8

// purgeJobs deletes some of the oldest finished jobs, and reports whether it found any that it could delete.
// Each worker takes the batches in an order of its own, so that several share a backlog and do not race for the same rows.
func (e *Engine) purgeJobs(ctx context.Context, rows *driver.Rows, settings *rules.Settings) (bool, error) {
	cutoff := func(state driver.State) driver.Time { return max(rows.Now.Add(-settings.Retention[state]), 0) }
	var lanes []driver.PlaceQuery
	for _, tally := range rows.Tallies[0] {
		if state := driver.State(tally.Item); state.Finished() && tally.Amount > 0 && cutoff(state) > 0 {
			lane := rules.LaneID(e.Prefix, rules.StateLane(tally.Queue, tally.Kind, state))
			lanes = append(lanes, driver.PlaceQuery{Lane: lane, Before: driver.Position{At: cutoff(state)}})
		}
	}
	oldest, err := e.merge(ctx, e.Store, lanes, purgeBatches*batchSize, false)
	if err != nil {
		return false, err
	}
	batches, found := slices.Collect(slices.Chunk(jobsAt(oldest), batchSize)), false
	for _, i := range rand.Perm(len(batches)) {
		blocked, err := e.forEachJob(ctx, batches[i], func(u *rules.Unit, id driver.ID) { u.Purge(id, cutoff) })
		found = found || len(blocked) < len(batches[i])
		if err != nil {
			return found, err
		}
	}
	return found, nil
}

func jobsAt(positions []driver.Position) []driver.ID {
	ids := make([]driver.ID, len(positions))
	for i, position := range positions {
		ids[i] = position.Job
	}
	return ids
}
