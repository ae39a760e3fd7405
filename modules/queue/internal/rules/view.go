package rules

import (
	"cmp"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// View is the open lanes that a worker saw when it last looked, less what it has taken since.
type View struct {
	queues map[string]*queueView
}

type queueView struct {
	lanes []*driver.LaneRow // One row for each lane, in the order in which to take from them.
	cut   bool              // There may be further lanes, which were not read.
}

// NewView adds up the rows that a query found.
func NewView(query *driver.OpenQuery, rows []driver.LaneRow) *View {
	view := &View{queues: map[string]*queueView{}}
	byID := make(map[driver.LaneID]*driver.LaneRow, len(rows))
	found := map[string]int{}
	for i := range rows {
		row := &rows[i]
		found[row.Queue]++
		if lane := byID[row.ID]; lane != nil {
			lane.Jobs += row.Jobs
			if row.Head.Compare(lane.Head) < 0 {
				lane.Head = row.Head
			}
			continue
		}
		byID[row.ID] = row
		queue := view.queue(row.Queue)
		queue.lanes = append(queue.lanes, row)
	}
	for _, lane := range byID {
		lane.Jobs = max(lane.Jobs, 1) // Its rows are being merged, or have to be. A claim finds out.
	}
	seen := 0
	for _, name := range query.Queues {
		seen += found[name]
		if found[name] >= query.PerQueue || seen >= query.Limit {
			view.queue(name).cut = true
		}
	}
	for _, queue := range view.queues {
		queue.sort()
	}
	return view
}

func (v *View) queue(name string) *queueView {
	if v.queues[name] == nil {
		v.queues[name] = &queueView{}
	}
	return v.queues[name]
}

// sort puts the highest rank first, and then the lane whose first job has waited longest.
func (q *queueView) sort() {
	slices.SortFunc(q.lanes, func(a, b *driver.LaneRow) int { return cmp.Or(b.Rank-a.Rank, a.Head.Compare(b.Head)) })
}

// Advance takes out of the view what a plan has claimed, so that the view can serve for another.
func (v *View) Advance(plan *Plan, taken []driver.Taken) {
	got := make([]int, len(plan.Takes))
	for _, one := range taken {
		got[one.Lane]++
		lane := plan.Takes[one.Lane].Lane
		if position := (driver.Position{At: one.Job.At, Job: one.Job.ID}); position.Compare(lane.Head) > 0 {
			lane.Head = position
		}
	}
	touched := map[*queueView]bool{}
	for i, take := range plan.Takes {
		take.Lane.Jobs -= got[i]
		if got[i] < take.Jobs {
			take.Lane.Jobs = 0
		}
		touched[v.queues[take.Lane.Queue]] = true
	}
	for queue := range touched {
		queue.lanes = slices.DeleteFunc(queue.lanes, func(lane *driver.LaneRow) bool { return lane.Jobs <= 0 })
		queue.sort()
	}
}
