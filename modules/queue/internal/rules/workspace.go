package rules

import (
	"slices"
	"sync"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// workspace is the memory of a unit. A busy process makes thousands of units a second, and would spend
// much of its time collecting them if it did not use their memory again.
type workspace struct {
	pool *sync.Pool

	jobs        map[driver.ID]*Job // A nil entry does not exist, or has not been read.
	jobOrder    []*Job
	jobRoom     room[Job]
	records     map[driver.RecordKey]*record
	recordOrder []*record
	recordRoom  room[record]
	history     map[counter]int64
	lanes       laneEdits

	change        driver.Change
	tallies       map[driver.Tally]int // The index in the change of each counter.
	before, after []place
}

// To empty a map takes as long as its room is large, so small units do not share the memory of large ones.
var smallWorkspaces, largeWorkspaces sync.Pool

// A unit is small up to smallUnit jobs. Past largestKept jobs or records, its memory is not kept.
const smallUnit, largestKept = 8, 5000

// NewBusyUnit is [NewUnit] for work that is done very often, on about the given number of jobs.
// It takes the memory that [Unit.Recycle] has given back.
func NewBusyUnit(prefix string, snapshot *Snapshot, jobs int) *Unit {
	pool := &largeWorkspaces
	if jobs <= smallUnit {
		pool = &smallWorkspaces
	}
	w, found := pool.Get().(*workspace)
	if !found {
		w = &workspace{pool: pool}
	}
	return newUnit(prefix, snapshot, w)
}

// Recycle gives back the memory of a busy unit. Neither the unit, its jobs nor its change may be used afterwards.
func (u *Unit) Recycle() {
	w := u.workspace
	if w.pool == nil || len(w.jobs) > largestKept || len(w.records) > largestKept {
		return
	}
	clear(w.jobs)
	clear(w.records)
	clear(w.history)
	clear(w.tallies)
	clear(w.lanes.known)
	w.jobRoom.empty()
	w.recordRoom.empty()
	w.jobOrder, w.recordOrder, w.lanes.changes = emptied(w.jobOrder), emptied(w.recordOrder), emptied(w.lanes.changes)
	w.change = driver.Change{
		Pins: w.change.Pins[:0], Updates: emptied(w.change.Updates), Inserts: emptied(w.change.Inserts),
		Records: emptied(w.change.Records), Leaving: w.change.Leaving[:0], Joining: w.change.Joining[:0],
		Tallies: w.change.Tallies[:0],
	}
	u.workspace = nil
	w.pool.Put(w)
}

// emptied returns a slice with no elements, whose room keeps nothing alive.
func emptied[T any](values []T) []T { return slices.Delete(values, 0, len(values)) }

// room hands out values, with one allocation for many.
type room[T any] struct{ block []T }

func (r *room[T]) next() *T {
	if len(r.block) == cap(r.block) {
		r.block = make([]T, 0, min(max(2*cap(r.block), 1), largestKept))
	}
	r.block = r.block[:len(r.block)+1]
	return &r.block[len(r.block)-1]
}

func (r *room[T]) empty() { r.block = emptied(r.block) }
