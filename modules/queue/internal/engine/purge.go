package engine

import (
	"context"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// HistoryKept is how far back the history reaches.
const HistoryKept = 7 * 24 * time.Hour

// Purge deletes one batch of what is past its time, and reports whether there is more.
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

	shortest := rules.Forever
	for _, keep := range settings.Retention {
		shortest = min(shortest, keep)
	}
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
			u.Put(driver.Record{RecordKey: rules.NextPurge, Due: driver.Now.Add(min(max(shortest/100, time.Second), time.Minute))})
		}
		return nil
	}}
	d.known.AddRecords(due)
	return more, unlessYielded(e.commit(ctx, d))
}

// purgeJobs deletes up to one batch of finished jobs, and reports whether it found any that it could delete.
func (e *Engine) purgeJobs(ctx context.Context, rows *driver.Rows, settings *rules.Settings) (bool, error) {
	cutoff := func(state driver.State) driver.Time { return max(rows.Now.Add(-settings.Retention[state]), 0) }
	var lanes []driver.PlaceQuery
	for _, tally := range rows.Tallies[0] {
		if state := driver.State(tally.Item); state.Finished() && tally.Amount > 0 && cutoff(state) > 0 {
			lane := rules.LaneID(e.Prefix, rules.StateLane(tally.Queue, tally.Kind, state))
			lanes = append(lanes, driver.PlaceQuery{Lane: lane, Before: driver.Position{At: cutoff(state)}})
		}
	}
	oldest, err := e.merge(ctx, e.Store, lanes, batchSize, false)
	if err != nil {
		return false, err
	}
	blocked, err := e.forEachJob(ctx, jobsAt(oldest), func(u *rules.Unit, id driver.ID) { u.Purge(id, cutoff) })
	return len(blocked) < len(oldest), err
}

func jobsAt(positions []driver.Position) []driver.ID {
	ids := make([]driver.ID, len(positions))
	for i, position := range positions {
		ids[i] = position.Job
	}
	return ids
}
