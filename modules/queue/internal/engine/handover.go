package engine

import (
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// A worker that has found nothing to do need not look again to learn of a job that its own process has just enqueued.
// The enqueue hands over the job's lane, which saves the job a round trip before its start.

// handover is the lane to which a change has added plain jobs, and done nothing else that workers must know.
type handover struct {
	lane   driver.LaneRow
	wakeUp int64 // The number of the wake-up that it came with.
}

// handOver keeps a stored change's lane for the workers that the change is about to wake.
func (e *Engine) handOver(change *driver.Change, at driver.Time) {
	if len(change.Lanes) != 1 || len(change.Inserts) != len(change.Joining) || len(change.Updates) > 0 {
		return
	}
	lane := &change.Lanes[0]
	if lane.Class == rules.ClassReady && lane.Added == len(change.Inserts) && lane.From.At == driver.Never {
		row := driver.LaneRow{Lane: lane.Lane, ID: lane.ID, Jobs: lane.Added, Head: driver.Position{At: at}}
		e.handover.Store(&handover{lane: row, wakeUp: e.wakeUps.Load() + 1})
	}
}

// handedView returns a view of the lane that was handed over, if that is all the news since the session's
// last look found nothing. The jobs must leave a slot free, so that none can take the place of a more urgent one.
func (s *Session) handedView(demand rules.Demand) *rules.View {
	handed := s.e.handover.Load()
	isOnlyNews := handed != nil && s.foundNothing && handed.wakeUp == s.lookedAfter+1 && handed.wakeUp == s.e.wakeUps.Load()
	if !isOnlyNews || handed.lane.Jobs >= demand.Slots || s.settings.HasLimits() {
		return nil
	}
	query := s.openQuery(demand)
	if !slices.Contains(query.Queues, handed.lane.Queue) || !slices.Contains(query.Kinds, handed.lane.Kind) {
		return nil
	}
	return rules.NewView(query, []driver.LaneRow{handed.lane})
}
