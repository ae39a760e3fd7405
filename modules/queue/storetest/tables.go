package storetest

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// These cases check package driver's contract call by call, with no engine.
func tableCases() []testCase {
	return []testCase{
		{"EachFieldOfAJobIsKept", eachFieldOfAJobIsKept},
		{"AFailedGuardWritesNothing", aFailedGuardWritesNothing},
		{"OneTakenKeyRefusesALargeChange", oneTakenKeyRefusesALargeChange},
		{"AConflictLeavesATransactionUsable", aConflictLeavesATransactionUsable},
		{"OnlyOneOfRacingChangesIsStored", onlyOneOfRacingChangesIsStored},
		{"RecordsAreFoundByNameRangeAndDue", recordsAreFoundByNameRangeAndDue},
		{"PlacesAreOrderedByTimeAndID", placesAreOrderedByTimeAndID},
		{"PlacesMatchASortedList", placesMatchASortedList},
		{"LanesFollowTheirPlaces", lanesFollowTheirPlaces},
		{"OpenLanesComeInOrder", openLanesComeInOrder},
		{"TalliesAddUp", talliesAddUp},
	}
}

// tryChange stores a change under a fresh version.
func (f *fixture) tryChange(change driver.Change) (*driver.Written, error) {
	change.Version = driver.Version(1<<62 | rand.Int64())
	return f.store.Write(f.ctx, "p", &change)
}

func (f *fixture) change(change driver.Change) *driver.Written {
	f.t.Helper()
	written, err := f.tryChange(change)
	f.NoError(err)
	return written
}

func (f *fixture) read(query driver.Query) *driver.Rows {
	f.t.Helper()
	rows, err := f.store.Read(f.ctx, "p", &query)
	f.NoError(err)
	return rows
}

func plainRow() *driver.Job {
	return &driver.Job{
		ID: driver.NewID(), Queue: "q", Kind: "k", State: driver.Ready, At: 5, CreatedAt: 5, EnteredAt: 5,
		Payload: []byte("1"),
	}
}

func (f *fixture) row(id driver.ID) *driver.Job {
	f.t.Helper()
	jobs := f.read(driver.Query{Jobs: []driver.ID{id}, Payloads: true}).Jobs
	f.Len(jobs, 1)
	return jobs[0]
}

func put(name string, guard driver.Version) driver.RecordWrite {
	return driver.RecordWrite{Action: driver.Put, Record: driver.Record{
		RecordKey: driver.RecordKey{Type: "t", Name: name}, Version: guard, At: driver.Now,
	}}
}

func eachFieldOfAJobIsKept(f *fixture) {
	const awkward = `{"a": "é\"'\\%\u0000😀", "b":  1.50}`
	want := driver.Job{
		ID: driver.NewID(), Queue: "Q", Kind: "K", Priority: -1000, MaxAttempts: 10_000, CreatedAt: driver.Now,
		UniqueKey: strings.Repeat("é", 199) + "\n ", LimitKey: strings.Repeat("g", 100) + ":" + strings.Repeat("'", 400),
		Meta: []byte(awkward), Payload: []byte(`[` + strings.Repeat(awkward+",", 300) + `0]`),
		State: driver.Scheduled, At: driver.Now.Add(time.Hour), EnteredAt: 3, Ticket: 1<<63 - 1, Attempt: 4,
		Crashes: 5, Errors: 6,
		Worker: 1<<62 + 7, StartedAt: 8, Deadline: driver.Now.Add(time.Minute), Failure: 1<<63 - 9, Flags: 1<<31 - 1,
		Links: []byte(awkward),
	}
	now := f.change(driver.Change{Inserts: []*driver.Job{&want}}).Now
	got := f.row(want.ID)
	want.Version, want.CreatedAt, want.At, want.Deadline = got.Version, now, now.Add(time.Hour), now.Add(time.Minute)
	f.Equal(&want, got)
	f.Nil(f.read(driver.Query{Jobs: []driver.ID{want.ID}}).Jobs[0].Payload)
	elsewhere, err := f.store.Read(f.ctx, "", &driver.Query{Jobs: []driver.ID{want.ID}})
	f.NoError(err)
	f.Empty(elsewhere.Jobs)

	update := driver.Job{
		ID: want.ID, Version: want.Version, State: driver.Failed, At: 11, EnteredAt: driver.Now, Ticket: 12, Attempt: 13,
	}
	now = f.change(driver.Change{Updates: []*driver.Job{&update}}).Now
	got = f.row(want.ID)
	f.NotEqual(want.Version, got.Version)
	update.Version, update.EnteredAt = got.Version, now
	update.Queue = want.Queue
	update.Kind = want.Kind
	update.Priority = want.Priority
	update.MaxAttempts = want.MaxAttempts
	update.CreatedAt = want.CreatedAt
	update.UniqueKey, update.LimitKey, update.Meta, update.Payload = want.UniqueKey, want.LimitKey, want.Meta, want.Payload
	f.Equal(&update, got)

	replacement := plainRow()
	replacement.ID = want.ID
	f.change(driver.Change{
		Deletes: []driver.JobVersion{{ID: got.ID, Version: got.Version}}, Inserts: []*driver.Job{replacement},
	})
	f.Equal("1", string(f.row(want.ID).Payload))
}

// brokenGuards returns changes that each have one guard which does not hold, given a stored job, the record "a"
// and the worker 1<<62.
func brokenGuards(job *driver.Job) map[string]driver.Change {
	stale := *job
	stale.Version++
	check, absentCheck, drop := put("a", 7), put("a", 0), put("a", 7)
	check.Action, absentCheck.Action, drop.Action = driver.Check, driver.Check, driver.Delete
	return map[string]driver.Change{
		"a pin":                 {Pins: []driver.JobVersion{{ID: job.ID, Version: stale.Version}}},
		"a delete":              {Deletes: []driver.JobVersion{{ID: job.ID, Version: stale.Version}}},
		"an update":             {Updates: []*driver.Job{&stale}},
		"an insert":             {Inserts: []*driver.Job{job}},
		"a new record":          {Records: []driver.RecordWrite{put("a", 0)}},
		"a changed record":      {Records: []driver.RecordWrite{put("a", 7)}},
		"a missing record":      {Records: []driver.RecordWrite{put("missing", 7)}},
		"a check":               {Records: []driver.RecordWrite{check}},
		"a check for no record": {Records: []driver.RecordWrite{absentCheck}},
		"a record's delete":     {Records: []driver.RecordWrite{drop}},
		"a place":               {Leaving: []driver.Place{{Position: driver.Position{At: 1, Job: job.ID}}}},
	}
}

// withOtherWrites adds to a change a write of each kind that [fixture.hasNoOtherWrites] looks for.
func withOtherWrites(change driver.Change) driver.Change {
	job := plainRow()
	change.Version = 99
	change.Inserts = append(change.Inserts, job)
	change.Records = append(change.Records, put("other", driver.AnyVersion))
	change.Joining = append(change.Joining, driver.Place{
		Lane: driver.LaneID{1}, Position: driver.Position{At: 1, Job: job.ID},
	})
	change.Tallies = append(change.Tallies, driver.Tally{Measure: "m", Amount: 1})
	return change
}

func (f *fixture) hasNoOtherWrites() {
	f.t.Helper()
	rows := f.read(driver.Query{
		Records: []driver.RecordKey{{Type: "t", Name: "other"}},
		Counts:  []driver.PlaceQuery{{Lane: driver.LaneID{1}, Before: driver.Position{At: driver.Never}, Limit: 10}},
		Tallies: []driver.TallyQuery{{Measure: "m"}},
	})
	f.Empty(rows.Records)
	f.Equal([]int{0}, rows.Counts)
	f.Empty(rows.Tallies[0])
}

func aFailedGuardWritesNothing(f *fixture) {
	job, worker := plainRow(), &driver.WorkerWrite{ID: 1 << 62, Data: []byte("{}")}
	f.change(driver.Change{Inserts: []*driver.Job{job}, Records: []driver.RecordWrite{put("a", 0)}, Worker: worker})
	changes := brokenGuards(f.row(job.ID))
	changes["a new worker"] = driver.Change{Worker: worker}
	changes["a changed worker"] = driver.Change{Worker: &driver.WorkerWrite{ID: worker.ID, Expect: 7}}
	changes["a missing worker"] = driver.Change{
		Worker: &driver.WorkerWrite{ID: worker.ID + 1, Expect: 7, Data: []byte("{}")},
	}
	for name, change := range changes {
		_, err := f.tryChange(withOtherWrites(change))
		f.ErrorIs(err, driver.ErrConflict, name)
	}
	f.hasNoOtherWrites()
	stored := f.read(driver.Query{Workers: true}).Workers[0]
	f.change(driver.Change{Worker: &driver.WorkerWrite{ID: worker.ID, Expect: stored.Version}})
	f.Empty(f.read(driver.Query{Workers: true}).Workers)
}

// largeChange adds some jobs, of which every fifth is large, and as many records. Two ids hold the same instant.
func largeChange() (change driver.Change) {
	for i := range 50 {
		job := plainRow()
		if i%5 == 0 {
			job.Payload = []byte(strings.Repeat("1", 1000+i))
		}
		change.Inserts = append(change.Inserts, job)
		change.Records = append(change.Records, put(job.ID.String(), 0))
	}
	change.Inserts[21].ID = change.Inserts[20].ID
	change.Inserts[21].ID[10]++
	return change
}

func oneTakenKeyRefusesALargeChange(f *fixture) {
	withJob, withRecord, free := largeChange(), largeChange(), largeChange()
	f.change(driver.Change{Inserts: withJob.Inserts[7:8], Records: withRecord.Records[7:8]})
	for _, change := range []driver.Change{withJob, withRecord} {
		_, err := f.tryChange(change)
		f.ErrorIs(err, driver.ErrConflict)
		rows := f.read(driver.Query{Jobs: []driver.ID{change.Inserts[0].ID}, Records: []driver.RecordKey{change.Records[0].RecordKey}})
		f.Empty(rows.Jobs)
		f.Empty(rows.Records)
	}
	f.change(free)
	for i, job := range free.Inserts {
		f.Equal(job.Payload, f.row(job.ID).Payload)
		f.Len(f.read(driver.Query{Records: []driver.RecordKey{free.Records[i].RecordKey}}).Records, 1)
	}
}

func aConflictLeavesATransactionUsable(f *fixture) {
	job := plainRow()
	f.change(driver.Change{Inserts: []*driver.Job{job}, Records: []driver.RecordWrite{put("a", 0)}})
	job = f.row(job.ID)
	body := func(n int, tx *sql.Tx, tables driver.Tables) (err error) {
		for name, change := range brokenGuards(job) {
			change = withOtherWrites(change)
			if _, refusal := tables.Write(f.ctx, "p", &change); !errors.Is(refusal, driver.ErrConflict) {
				return fmt.Errorf("%s gave no conflict, but %w", name, refusal)
			}
		}
		mine := put(fmt.Sprint(n), 0)
		_, err = tables.Write(f.ctx, "p", &driver.Change{Version: 5, Records: []driver.RecordWrite{mine}})
		rows, readErr := tables.Read(f.ctx, "p", &driver.Query{Records: []driver.RecordKey{mine.RecordKey}})
		if err == nil && readErr == nil && len(rows.Records) == 0 {
			return errors.New("the transaction does not see its own write")
		}
		return errors.Join(err, readErr, f.write(n)(tx))
	}
	tx, err := f.DB.BeginTx(f.ctx, nil)
	f.NoError(err)
	defer tx.Rollback()
	f.NoError(body(1, tx, f.store.In(tx)))
	f.NoError(tx.Commit())
	f.NoError(f.store.Transact(f.ctx, func(tx *sql.Tx, tables driver.Tables) error { return body(2, tx, tables) }))

	f.Equal([]int{1, 2}, f.written())
	f.Len(f.read(driver.Query{Records: []driver.RecordKey{put("1", 0).RecordKey, put("2", 0).RecordKey}}).Records, 2)
	f.hasNoOtherWrites()
}

func onlyOneOfRacingChangesIsStored(f *fixture) {
	job := plainRow()
	f.change(driver.Change{Inserts: []*driver.Job{job}})
	stores := []driver.Store{f.Open(), f.Open(), f.Open()}
	for name, change := range map[string]driver.Change{
		"update": {Updates: []*driver.Job{f.row(job.ID)}},
		"insert": {Inserts: []*driver.Job{plainRow()}},
		"record": {Records: []driver.RecordWrite{put("a", 0)}},
		"worker": {Worker: &driver.WorkerWrite{ID: 1 << 62, Data: []byte("{}")}},
	} {
		errs := make([]error, len(stores))
		var racers sync.WaitGroup
		for i, store := range stores {
			own := change
			own.Version = driver.Version(i + 1)
			racers.Go(func() {
				for errs[i] = driver.ErrBusy; errors.Is(errs[i], driver.ErrBusy); {
					_, errs[i] = store.Write(f.ctx, "p", &own)
				}
			})
		}
		racers.Wait()
		f.Equal([]error{nil}, slices.DeleteFunc(errs, func(err error) bool {
			return errors.Is(err, driver.ErrConflict)
		}), name)
	}
}

func namesOf(records []driver.Record) (names []string) {
	for _, record := range records {
		names = append(names, record.Name)
	}
	return names
}

func recordsAreFoundByNameRangeAndDue(f *fixture) {
	// Names are ordered by their bytes.
	names := []string{"A", "a", "a\x1f", "a ", "a/1", "a/2", "a0", "b'\"\\%", strings.Repeat("é", 300), "\uFFFD", "😀"}
	job := plainRow()
	change := driver.Change{Inserts: []*driver.Job{job}}
	for i, name := range names {
		record := put(name, 0)
		record.Data = []byte(`"` + strings.Repeat("é", 1000*i) + `"`)
		record.Due = driver.Now.Add(time.Duration(2-i)*time.Hour + time.Minute)
		change.Records = append(change.Records, record)
	}
	change.Records[0].Job, change.Records[0].Due, change.Records[0].Data = job.ID, 0, nil
	now := f.change(change).Now

	all := driver.RecordRange{Type: "t", Before: "\U0010FFFF"}
	rows := f.read(driver.Query{
		Records: []driver.RecordKey{{Type: "t", Name: "A"}, {Type: "t", Name: "a  "}, {Type: "u", Name: "a"}},
		Ranges: []driver.RangeQuery{
			{RecordRange: all, Limit: 100}, {RecordRange: driver.RecordRange{Type: "t", After: "a", Before: "a0"}, Limit: 3},
		},
		Due: []driver.DueQuery{
			{Type: "t", Until: driver.Now, Limit: 2}, {Type: "t", After: driver.Now, Until: driver.Never, Limit: 100},
		},
	})
	f.Len(rows.Records, 1)
	f.Equal(driver.Record{RecordKey: change.Records[0].RecordKey, Version: rows.Jobs[0].Version, At: now, Job: job.ID},
		rows.Records[0])
	f.Equal(names, namesOf(rows.Ranges[0]))
	f.Equal(change.Records[10].Data, rows.Ranges[0][10].Data)
	f.Equal([]string{"a\x1f", "a ", "a/1"}, namesOf(rows.Ranges[1]))
	f.Equal([]string{"😀", "\uFFFD"}, namesOf(rows.Due[0]))
	f.Equal([]string{"a\x1f", "a"}, namesOf(rows.Due[1]))

	drop, dropNothing := put("😀", rows.Records[0].Version), put("missing", driver.AnyVersion)
	drop.Action, dropNothing.Action = driver.Delete, driver.Delete
	f.change(driver.Change{
		Clears:  []driver.RecordRange{{Type: "t", After: "a", Before: "\uFFFD"}},
		Records: []driver.RecordWrite{drop, dropNothing, put("\uFFFD", driver.AnyVersion), put("a/1", driver.AnyVersion)},
	})
	left := f.read(driver.Query{Ranges: []driver.RangeQuery{{RecordRange: all, Limit: 100}}}).Ranges[0]
	f.Equal([]string{"A", "a", "a/1", "\uFFFD"}, namesOf(left))
	f.Nil(left[3].Data)
}

func placesAreOrderedByTimeAndID(f *fixture) {
	var want []driver.Position
	var change driver.Change
	for i := range 48 {
		position := driver.Position{At: driver.Time(1 + i/16)}
		position.Job[15-i%16] = 0x80 // Each byte of an id outweighs those after it.
		want = append(want, position)
		change.Joining = append(change.Joining, driver.Place{Lane: driver.LaneID{1}, Position: position})
	}
	slices.Reverse(change.Joining)
	change.Joining = append(change.Joining, driver.Place{Lane: driver.LaneID{15: 1}, Position: want[20]})
	f.change(change)

	middle := driver.PlaceQuery{Lane: driver.LaneID{1}, After: want[10], Before: want[40], Limit: 100}
	last, first := middle, middle
	last.Descending, last.Limit, first.Limit = true, 2, 3
	whole := driver.PlaceQuery{Lane: driver.LaneID{1}, Before: driver.Position{At: driver.Never}, Limit: 100}
	rows := f.read(driver.Query{
		Places: []driver.PlaceQuery{whole, middle, last, first}, Counts: []driver.PlaceQuery{middle, first},
	})
	f.Equal([][]driver.Position{want, want[11:40], {want[39], want[38]}, want[11:14]}, rows.Places)
	f.Equal([]int{29, 3}, rows.Counts)
}

// fillLane returns the change that makes a lane with jobs at the given times.
func fillLane(change *driver.Change, lane driver.Lane, wake driver.Time, times ...driver.Time) driver.LaneChange {
	filled := driver.LaneChange{Lane: lane, ID: driver.LaneID(driver.NewID()), Added: len(times), Wake: wake}
	for _, at := range times {
		job := plainRow()
		job.At, job.Ticket = at, driver.Version(at)
		change.Inserts = append(change.Inserts, job)
		change.Joining = append(change.Joining, driver.Place{
			Lane: filled.ID, Position: driver.Position{At: at, Job: job.ID},
		})
	}
	change.Lanes = append(change.Lanes, filled)
	return filled
}

func lanesFollowTheirPlaces(f *fixture) {
	var change driver.Change
	timer := fillLane(&change, driver.Lane{Class: 4}, driver.AtHead, 30, 10, 20, 40)
	fillLane(&change, driver.Lane{Class: 4, Key: "long ", Rank: -2001}, driver.Never, 1, 2, 3, 4, 5)
	f.change(change)
	look := func() *driver.Rows {
		return f.read(driver.Query{
			Workers: true, Waking: []driver.WakeQuery{
				{Until: driver.Never, Limit: 9}, {After: 10, Until: driver.Now, Limit: 9},
			},
			Classes: []driver.ClassQuery{
				{Class: 4, Limit: 1}, {Class: 4, Key: "long ", Limit: 9}, {Class: 4, Key: "long", Limit: 9},
			},
		})
	}
	rows := look()
	f.Equal([]driver.LaneRow{{Lane: timer.Lane, ID: timer.ID, Jobs: 4, Head: change.Joining[1].Position, Wake: 10}},
		rows.Waking[0])
	f.Empty(rows.Waking[1])
	f.Equal([]any{change.Lanes[1].Lane, 5, driver.Time(1)}, []any{
		rows.Classes[0][0].Lane, rows.Classes[0][0].Jobs, rows.Classes[0][0].Head.At,
	})
	f.Equal(rows.Classes[0], rows.Classes[1])
	f.Empty(rows.Classes[2])

	timer.Added, timer.Take = -1, 2
	untouched := change.Lanes[1]
	untouched.Added = 0
	worker := &driver.WorkerWrite{ID: 1 << 62, Data: []byte(`{"é": 1}`)}
	written := f.change(driver.Change{
		Worker: worker, Leaving: change.Joining[1:2], Lanes: []driver.LaneChange{untouched, timer},
	})
	slices.SortFunc(written.Taken, func(a, b driver.Taken) int { return cmp.Compare(a.Job.At, b.Job.At) })
	f.Equal([]driver.Taken{{Lane: 1, Job: f.row(change.Inserts[2].ID)}, {Lane: 1, Job: f.row(change.Inserts[0].ID)}},
		written.Taken)
	rows = look()
	f.Equal([]driver.LaneRow{{Lane: timer.Lane, ID: timer.ID, Jobs: 1, Head: change.Joining[3].Position, Wake: 40}},
		rows.Waking[1])
	f.Equal([]any{written.Now, worker.Data}, []any{rows.Workers[0].At, rows.Workers[0].Data})
	f.ElementsMatch([]driver.Claim{
		{Lane: 1, Job: change.Inserts[2].ID, Ticket: 20}, {Lane: 1, Job: change.Inserts[0].ID, Ticket: 30},
	}, rows.Workers[0].Claims)

	timer.Added, worker.Expect = 0, rows.Workers[0].Version
	f.Len(f.change(driver.Change{Worker: worker, Lanes: []driver.LaneChange{timer}}).Taken, 1)
	f.Empty(look().Waking[0])
}

func openLanesComeInOrder(f *fixture) {
	var change driver.Change
	for _, lane := range []struct {
		driver.Lane
		head, wake driver.Time
	}{
		{Lane: driver.Lane{Class: 1, Queue: "b", Kind: "k", Key: "first", Rank: -9}, head: 9},
		{Lane: driver.Lane{Class: 1, Queue: "a", Kind: "k", Key: "second", Rank: 2}, head: 8},
		{Lane: driver.Lane{Class: 2, Queue: "a", Kind: "l", Key: "third"}, head: 6},
		{Lane: driver.Lane{Class: 1, Queue: "a", Kind: "k", Key: "fourth"}, head: 7},
		{Lane: driver.Lane{Class: 1, Queue: "a", Kind: "k", Key: "fourth "}, head: 1},
		{Lane: driver.Lane{Class: 3, Queue: "a", Kind: "k", Key: "of that class"}, head: 1},
		{Lane: driver.Lane{Class: 1, Queue: "a", Kind: "K", Key: "of another kind"}, head: 1},
		{Lane: driver.Lane{Class: 1, Queue: "A", Kind: "k", Key: "of another queue"}, head: 1},
		{Lane: driver.Lane{Class: 1, Queue: "a", Kind: "k", Key: "parked"}, head: 1, wake: 5},
	} {
		fillLane(&change, lane.Lane, lane.wake, lane.head)
	}
	f.change(change)
	keys := func(perQueue, limit int) (keys []string) {
		for _, lane := range f.read(driver.Query{Open: &driver.OpenQuery{
			Queues: []string{"b", "empty", "a"}, Kinds: []string{"k", "l"}, ExceptKeys: []string{"fourth "}, ExceptClass: 3,
			PerQueue: perQueue, Limit: limit,
		}}).Open {
			keys = append(keys, lane.Key)
		}
		return keys
	}
	f.Equal([]string{"first", "second", "third", "fourth"}, keys(9, 9))
	f.Equal([]string{"first", "second", "third"}, keys(2, 9))
	f.Equal([]string{"first", "second"}, keys(9, 2))
}

func talliesAddUp(f *fixture) {
	a := driver.Tally{Measure: "m", Queue: "q", Kind: "a", Item: 3, Amount: 1 << 40}
	b := driver.Tally{Measure: "m", Queue: "q", Kind: "A", Item: 5, Amount: 2}
	now := f.change(driver.Change{Tallies: []driver.Tally{a, b, {Measure: "n", Item: driver.ThisMinute, Amount: 7}}}).Now
	b.Amount = -2
	f.change(driver.Change{Tallies: []driver.Tally{a, b}})
	a.Amount, b.Amount = 2<<40, 0
	query := driver.Query{
		Tallies: []driver.TallyQuery{{Measure: "m", From: 3, To: 5}, {Measure: "n", To: 1 << 62}}, Prefixes: true,
	}
	rows := f.read(query)
	f.ElementsMatch([]driver.Tally{a, b}, rows.Tallies[0])
	f.Equal([]driver.Tally{{Measure: "n", Item: now.Minute(), Amount: 7}}, rows.Tallies[1])
	f.Equal([]string{"p"}, rows.Prefixes)

	f.change(driver.Change{DropTallies: []driver.TallyQuery{{Measure: "m", From: 4, To: 5}}})
	f.Equal([]driver.Tally{a}, f.read(query).Tallies[0])
}
