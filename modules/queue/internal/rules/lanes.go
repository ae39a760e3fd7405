package rules

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The classes of lane. They are stored, so they never change.
const (
	// Workers take from the first three, which have a queue, a kind and a rank.
	ClassReady   driver.Class = 1 // Ready jobs that need nothing special.
	ClassKeyed   driver.Class = 2 // Ready jobs of one limit key.
	ClassSuspect driver.Class = 3 // Ready jobs that may have crashed a process, by limit key.

	ClassScheduled driver.Class = 4 // Scheduled jobs of a queue, kind and rank, by due time.
	ClassDeadline  driver.Class = 5 // Jobs that have not started, by the moment at which they expire.
	ClassFailure   driver.Class = 6 // The failed jobs of one group.

	// These two serve lists, and have no lane rows.
	ClassState  driver.Class = 7 // The jobs of a queue, kind and state that no lane of ClassReady or ClassScheduled has.
	ClassMember driver.Class = 8 // The jobs of a batch in one state.

	ClassBehind driver.Class = 9 // Ready jobs of a queue, kind and key that wait for their turn.
)

// revivableRank lists revivable jobs apart from other cancelled ones, since retention leaves them alone.
const revivableRank = 9

// StateLane returns the lane that lists a queue's and kind's jobs in a state.
func StateLane(queue, kind string, state driver.State) driver.Lane {
	return driver.Lane{Class: ClassState, Queue: queue, Kind: kind, Rank: int(state)}
}

// RevivableLane returns the lane that lists the cancelled jobs which [StateLane] leaves out.
func RevivableLane(queue, kind string) driver.Lane {
	return driver.Lane{Class: ClassState, Queue: queue, Kind: kind, Rank: revivableRank}
}

// MemberLane returns the lane that lists a batch's jobs in a state.
func MemberLane(batch driver.ID, state driver.State) driver.Lane {
	return driver.Lane{Class: ClassMember, Key: batch.String(), Rank: int(state)}
}

// FailureLane returns the lane that lists a group of failed jobs. Its key is the group's number.
func FailureLane(failure int64) driver.Lane {
	return driver.Lane{Class: ClassFailure, Key: strconv.FormatInt(failure, 10)}
}

// claimLane returns the lane in which a Ready job waits for a worker.
func claimLane(job *driver.Job) driver.Lane {
	if Is(job, Behind) {
		return driver.Lane{Class: ClassBehind, Queue: job.Queue, Kind: job.Kind, Key: job.LimitKey}
	}
	lane := driver.Lane{Class: ClassReady, Queue: job.Queue, Kind: job.Kind, Key: job.LimitKey, Rank: 2 * job.Priority}
	if Is(job, Returned) {
		lane.Rank++
	}
	if job.Crashes >= SuspectCrashes {
		lane.Class = ClassSuspect
	} else if job.LimitKey != "" {
		lane.Class = ClassKeyed
	}
	return lane
}

// place is a job's place in a lane that has not been hashed yet.
type place struct {
	lane driver.Lane
	at   driver.Time
}

// appendPlaces adds every place that a job has. A job that a worker has taken lacks the one that it was taken from.
func appendPlaces(places []place, job *driver.Job, batches []driver.ID, taken bool) []place {
	listed := StateLane(job.Queue, job.Kind, job.State)
	switch {
	case job.State == driver.Ready:
		lane := claimLane(job)
		if !taken {
			places = append(places, place{lane, job.At})
		}
		if lane.Class != ClassReady { // There can be too many such lanes for a list to merge.
			places = append(places, place{listed, job.At})
		}
	case job.State == driver.Scheduled:
		lane := driver.Lane{Class: ClassScheduled, Queue: job.Queue, Kind: job.Kind, Rank: job.Priority}
		places = append(places, place{lane, job.At})
	case Is(job, Revivable):
		places = append(places, place{RevivableLane(job.Queue, job.Kind), job.At})
	default:
		places = append(places, place{listed, job.At})
	}
	if job.State == driver.Failed {
		places = append(places, place{FailureLane(job.Failure), job.At})
	}
	if job.Deadline != 0 && !job.State.Finished() {
		places = append(places, place{driver.Lane{Class: ClassDeadline}, job.Deadline + 1})
	}
	for _, batch := range batches {
		places = append(places, place{MemberLane(batch, job.State), job.At})
	}
	return places
}

// LaneID returns the id under which a lane is stored. The ids of one queue's lanes start alike,
// which keeps their rows on few pages.
func LaneID(prefix string, lane driver.Lane) driver.LaneID {
	var buffer [160]byte
	text := append(buffer[:0], byte(lane.Class))
	text = append(append(text, prefix...), 0)
	text = append(append(text, lane.Queue...), 0)
	neighbourhood := sha256.Sum256(text)
	text = append(append(text, lane.Kind...), 0)
	text = append(append(text, lane.Key...), 0)
	text = binary.BigEndian.AppendUint32(text, uint32(int32(lane.Rank)))
	sum := sha256.Sum256(text)

	var id driver.LaneID
	copy(id[:2], neighbourhood[:])
	copy(id[2:], sum[:])
	return id
}

// laneEdits collects what a unit does to lanes.
type laneEdits struct {
	prefix  string
	known   map[driver.Lane]laneEntry
	changes []driver.LaneChange
}

type laneEntry struct {
	id     driver.LaneID
	change int // The index in changes, or noChange.
}

const noChange = -1

// touch returns a lane's id, and its change unless its class has no lane rows.
// The change is valid until the next call.
func (l *laneEdits) touch(lane driver.Lane) (driver.LaneID, *driver.LaneChange) {
	entry, known := l.known[lane]
	if !known {
		entry = laneEntry{id: LaneID(l.prefix, lane), change: noChange}
		if lane.Class != ClassState && lane.Class != ClassMember {
			entry.change = len(l.changes)
			untouched := driver.Position{At: driver.Never}
			l.changes = append(l.changes, driver.LaneChange{Lane: lane, ID: entry.id, From: untouched, Wake: wakeOf(lane.Class)})
		}
		set(&l.known, lane, entry)
	}
	if entry.change == noChange {
		return entry.id, nil
	}
	return entry.id, &l.changes[entry.change]
}

// IsTimer reports whether the lanes of a class hold jobs until a time.
func IsTimer(class driver.Class) bool { return class == ClassScheduled || class == ClassDeadline }

// wakeOf returns how the lanes of a class wake. Any change opens a parked lane, and a worker parks it again if need be.
func wakeOf(class driver.Class) driver.Time {
	switch {
	case IsTimer(class):
		return driver.AtHead
	case class == ClassFailure, class == ClassBehind:
		return driver.Never
	}
	return driver.Open
}

// add counts a place that joins its lane, or with -1 one that leaves it.
func (l *laneEdits) add(job driver.ID, where place, sign int) driver.Place {
	id, change := l.touch(where.lane)
	position := driver.Position{At: where.at, Job: job}
	if change != nil {
		change.Added += sign
		if where.at >= 0 && position.Compare(change.From) < 0 {
			change.From = position
		}
	}
	return driver.Place{Lane: id, Position: position}
}

// Refresh has a lane's rows merged and its head looked up again. It also opens a lane that is parked.
func (u *Unit) Refresh(lane driver.Lane) {
	u.edits++
	u.lanes.touch(lane)
}
