package rules

import (
	"slices"
	"sync"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// workspace is the memory of a unit that has many jobs. A busy process makes thousands of such units a second,
// and would spend much of its time collecting them if it did not use their memory again.
type workspace struct {
	byID    map[driver.ID]*Job
	inOrder []*Job
	jobs    []Job
	joining []driver.Place
}

var workspaces = sync.Pool{New: func() any { return &workspace{byID: map[driver.ID]*Job{}} }}

// largestWorkspace is the most jobs of a workspace that is kept.
const largestWorkspace = 5000

// Reserve makes room for the given number of jobs. Call it first, if at all.
func (u *Unit) Reserve(jobs int) {
	w := workspaces.Get().(*workspace)
	w.inOrder = slices.Grow(w.inOrder[:0], jobs)
	w.jobs = slices.Grow(w.jobs[:0], jobs)[:jobs]
	w.joining = slices.Grow(w.joining[:0], jobs)
	u.workspace, u.jobs, u.jobOrder, u.spare = w, w.byID, w.inOrder, w.jobs
}

// Recycle gives back the room that [Unit.Reserve] has made. Neither the unit, its jobs nor its change may be used afterwards.
func (u *Unit) Recycle() {
	w := u.workspace
	if w == nil || len(w.byID) > largestWorkspace {
		return
	}
	clear(w.byID)
	clear(w.inOrder[:len(w.jobs)])
	clear(w.jobs)
	u.workspace = nil
	workspaces.Put(w)
}
