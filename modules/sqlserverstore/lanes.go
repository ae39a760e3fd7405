package sqlserverstore

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// shortly is how soon a lane is looked at again if it is due and its head could not be read.
const shortly = 50 * time.Millisecond

// numberedLane is a lane of a change, with its index there.
type numberedLane struct {
	n int
	*driver.LaneChange
}

func encodeLane(row *table, lane *driver.LaneChange) *table {
	return row.int(int(lane.Class)).lane(lane.ID).key(lane.Queue).key(lane.Kind).key(lane.Key).int(lane.Rank)
}

// addLanes reports whether the change takes jobs.
func (w *write) addLanes() bool {
	if len(w.change.Lanes) == 0 {
		return false
	}
	if w.setting.inTx {
		w.appendLanes()
		return false
	}
	var all, takes, plain, timed []numberedLane
	for n := range w.change.Lanes {
		all = append(all, numberedLane{n, &w.change.Lanes[n]})
	}
	// Writers that do wait for each other, over an index row, then do so in one order.
	slices.SortFunc(all, func(a, b numberedLane) int { return bytes.Compare(a.ID[:], b.ID[:]) })
	for _, lane := range all {
		if lane.Take > 0 {
			takes = append(takes, lane)
		}
		if lane.Wake == driver.AtHead {
			timed = append(timed, lane)
		} else {
			plain = append(plain, lane)
		}
	}

	w.add("begin lanes")
	w.addTakes(takes)
	addFor(w, "merge lanes", "lanes", all, func(row *table, lane numberedLane) { row.int(int(lane.Class)).lane(lane.ID) })
	addFor(w, "insert lanes", "plain_lanes", plain, func(row *table, lane numberedLane) {
		encodeLane(row, lane.LaneChange).int(lane.Added).time(lane.Wake)
	})
	w.addTimedLanes(timed)
	return len(takes) > 0
}

func (w *write) addTakes(lanes []numberedLane) {
	if len(lanes) == 0 {
		return
	}
	total := 0
	addFor(w, "take places", "takes", lanes, func(row *table, lane numberedLane) {
		row.int(lane.n).lane(lane.ID).int(lane.Take)
		total += lane.Take
	})
	w.set("most_taken", total)
	w.add("copy taken jobs")
	if w.change.Worker != nil {
		w.add("store claims")
	}
}

func (w *write) addTimedLanes(lanes []numberedLane) {
	if len(lanes) == 0 {
		return
	}
	firsts := firstJoining(w.change)
	addFor(w, "insert timed lanes", "timed_lanes", lanes, func(row *table, lane numberedLane) {
		stored, relative := driver.Never, driver.Now.Add(shortly)
		for _, first := range firsts[lane.ID] {
			if first.At < 0 {
				relative = first.At
			} else {
				stored = first.At
			}
		}
		encodeLane(row, lane.LaneChange).int(lane.Added).time(stored).time(relative)
	})
}

// firstJoining returns the first places that join each lane: one among those at stored times, and one among
// those that count from the moment of the write, since only the server can compare the two.
func firstJoining(change *driver.Change) map[driver.LaneID][]driver.Position {
	firsts := map[driver.LaneID][]driver.Position{}
	for _, place := range change.Joining {
		known := firsts[place.Lane]
		at := slices.IndexFunc(known, func(first driver.Position) bool { return (first.At < 0) == (place.At < 0) })
		if at < 0 {
			firsts[place.Lane] = append(known, place.Position)
		} else if place.Position.Compare(known[at]) < 0 {
			known[at] = place.Position
		}
	}
	return firsts
}

// appendLanes gives each lane rows that stand for this change's own places. It reads nothing, so it works at
// every isolation level.
func (w *write) appendLanes() {
	type newRow struct {
		lane *driver.LaneChange
		jobs int
		head driver.Position
	}
	var rows []newRow
	firsts := firstJoining(w.change)
	for i := range w.change.Lanes {
		lane := &w.change.Lanes[i]
		heads := firsts[lane.ID]
		if len(heads) == 0 { // The row only corrects the count, and the next merge finds the head.
			heads = []driver.Position{{At: driver.Now}}
		}
		rows = append(rows, newRow{lane: lane, jobs: lane.Added, head: heads[0]})
		for _, head := range heads[1:] {
			rows = append(rows, newRow{lane: lane, head: head})
		}
	}
	addFor(w, "append lanes", "new_lanes", rows, func(row *table, one newRow) {
		wake := one.lane.Wake
		if wake == driver.AtHead {
			wake = one.head.At
		}
		encodeLane(row, one.lane).int(one.jobs).position(one.head).time(wake)
	})
}

func (w *write) addTallies() {
	encode := func(row *table, tally driver.Tally) {
		row.key(tally.Measure).int64(tally.Item).key(tally.Queue).key(tally.Kind).int64(tally.Amount)
	}
	if w.setting.inTx {
		addFor(w, "append tallies", "new_tallies", w.change.Tallies, encode)
	} else if len(w.change.Tallies) > 0 {
		w.set("written", rand.Int64())
		addFor(w, "add tallies", "tallies", w.change.Tallies, encode)
	}
	addFor(w, "drop tallies", "drops", w.change.DropTallies, func(row *table, query driver.TallyQuery) {
		row.key(query.Measure).int64(query.From).int64(query.To)
	})
}
