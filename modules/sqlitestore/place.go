package sqlitestore

import (
	"fmt"
	"iter"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/sqlitestore/internal/sqlite"
)

// The jobs of one commit join a lane at the same time, so one row holds a run of their places.
// The runs of a lane never overlap.

// longestRun is the most places in a row. SQLite's trees grow deep on long rows.
const longestRun = 16

// run is places that have the same lane and time, in the order of their jobs.
type run struct {
	lane *driver.LaneID
	at   driver.Time
	jobs []driver.ID
}

const selectRuns = `SELECT at, earlier_jobs, last_job FROM jobmill_place WHERE lane = ?1 `

// scanRun reads a row of selectRuns. The run's jobs are valid until the next call.
func (t *txn) scanRun(lane *driver.LaneID, row sqlite.Row) run {
	c := columns{row: row}
	at := c.time()
	t.runJobs = t.runJobs[:0]
	for earlier := c.raw(); len(earlier) >= len(driver.ID{}); earlier = earlier[len(driver.ID{}):] {
		t.runJobs = append(t.runJobs, driver.ID(earlier))
	}
	t.runJobs = append(t.runJobs, c.id())
	return run{lane, at, t.runJobs}
}

// runFrom returns the run that has a place, or else the next one of the same time. If there is none, it has no jobs.
func (t *txn) runFrom(lane *driver.LaneID, at driver.Time, job *driver.ID) run {
	for row := range t.rows(selectRuns+`AND at = ? AND last_job >= ? ORDER BY last_job LIMIT 1`, lane[:], int64(at), job[:]) {
		return t.scanRun(lane, row)
	}
	return run{lane: lane, at: at}
}

// putRun stores some jobs at a run's lane and time. They replace the run that has the same last job.
func (t *txn) putRun(where run, jobs []driver.ID) {
	last := len(jobs) - 1
	var earlier []byte
	if last > 0 {
		t.packed = t.packed[:0]
		for i := range last {
			t.packed = append(t.packed, jobs[i][:]...)
		}
		earlier = t.packed
	}
	t.exec(`INSERT OR REPLACE INTO jobmill_place (lane, at, last_job, earlier_jobs) VALUES (?, ?, ?, ?)`,
		where.lane[:], int64(where.at), jobs[last][:], earlier)
}

func (t *txn) addPlaces(places []driver.Place) {
	var jobs []driver.ID
	for i := range places {
		place := &places[i]
		jobs = append(jobs, place.Job)
		if i+1 < len(places) && sameRun(place, &places[i+1]) {
			continue
		}
		t.addRun(run{&place.Lane, place.At.Resolve(t.now), jobs})
		jobs = jobs[:0]
	}
}

func sameRun(place, next *driver.Place) bool {
	return place.Lane == next.Lane && place.At == next.At && place.Job.Compare(next.Job) < 0
}

// addRun stores new places. Where they fall among stored ones, it splits their runs.
func (t *txn) addRun(added run) {
	for jobs := added.jobs; len(jobs) > 0 && t.err == nil; {
		fitting := len(jobs)
		if stored := t.runFrom(added.lane, added.at, &jobs[0]).jobs; stored != nil {
			split, taken := slices.BinarySearchFunc(stored, jobs[0], driver.ID.Compare)
			if taken {
				t.fail(fmt.Errorf("job %v has that place already", jobs[0]))
			}
			if split > 0 {
				t.putRun(added, stored[:split])
				t.putRun(added, stored[split:])
			}
			fitting, _ = slices.BinarySearchFunc(jobs, stored[split], driver.ID.Compare)
		}
		for some := range slices.Chunk(jobs[:fitting], longestRun) {
			t.putRun(added, some)
		}
		jobs = jobs[fitting:]
	}
}

// removePlaces deletes places, which must all exist.
func (t *txn) removePlaces(places []driver.Place) {
	for len(places) > 0 && t.err == nil {
		first := &places[0]
		stored := t.runFrom(&first.Lane, first.At, &first.Job)
		t.guard(slices.Contains(stored.jobs, first.Job))
		if t.err != nil {
			return
		}
		last, kept := stored.jobs[len(stored.jobs)-1], stored.jobs
		for len(places) > 0 && places[0].Lane == first.Lane && places[0].At == first.At {
			index := slices.Index(kept, places[0].Job)
			if index < 0 {
				break
			}
			kept, places = slices.Delete(kept, index, index+1), places[1:]
		}
		if !slices.Contains(kept, last) {
			t.exec(`DELETE FROM jobmill_place WHERE lane = ? AND at = ? AND last_job = ?`, first.Lane[:], int64(first.At), last[:])
		}
		if len(kept) > 0 {
			t.putRun(stored, kept)
		}
	}
}

// takePlaces deletes a lane's first places. It returns them, and the lane's head after that, which is nil if it is empty.
func (t *txn) takePlaces(lane *driver.LaneID, most int) (taken []driver.Position, head *driver.Position) {
	var rest run
	broken := false
	taken = make([]driver.Position, 0, most)
	for row := range t.rows(selectRuns+`ORDER BY at, last_job`, lane[:]) {
		rest = t.scanRun(lane, row)
		count := min(len(rest.jobs), most-len(taken))
		for _, job := range rest.jobs[:count] {
			taken = append(taken, driver.Position{At: rest.at, Job: job})
		}
		rest.jobs, broken = rest.jobs[count:], count > 0
		if len(rest.jobs) > 0 {
			head = &driver.Position{At: rest.at, Job: rest.jobs[0]}
			break
		}
	}
	if len(taken) > 0 {
		last := &taken[len(taken)-1]
		t.exec(`DELETE FROM jobmill_place WHERE lane = ? AND (at, last_job) <= (?, ?)`, lane[:], int64(last.At), last.Job[:])
	}
	if head != nil && broken {
		t.putRun(rest, rest.jobs)
	}
	return taken, head
}

// runsOf yields the runs that may have places within a query's bounds, in the query's order.
func (t *txn) runsOf(q *driver.PlaceQuery) iter.Seq[run] {
	return func(yield func(run) bool) {
		query, bound := selectRuns+`AND (at, last_job) > (?, ?) ORDER BY at, last_job`, &q.After
		if q.Descending {
			query, bound = selectRuns+`AND (at, last_job) < (?, ?) ORDER BY at DESC, last_job DESC`, &q.Before
			if across := t.runFrom(&q.Lane, bound.At, &bound.Job); across.jobs != nil && !yield(across) {
				return
			}
		}
		for row := range t.rows(query, q.Lane[:], int64(bound.At), bound.Job[:]) {
			if !yield(t.scanRun(&q.Lane, row)) {
				return
			}
		}
	}
}

// eachPlace calls found for each place that a query asks for.
func (t *txn) eachPlace(q *driver.PlaceQuery, found func(driver.Position)) {
	left := q.Limit
	for stored := range t.runsOf(q) {
		if q.Descending {
			slices.Reverse(stored.jobs)
		}
		for _, job := range stored.jobs {
			position := driver.Position{At: stored.at, Job: job}
			early, late := position.Compare(q.After) <= 0, position.Compare(q.Before) >= 0
			if left <= 0 || early && q.Descending || late && !q.Descending {
				return
			}
			if !early && !late {
				found(position)
				left--
			}
		}
	}
}
