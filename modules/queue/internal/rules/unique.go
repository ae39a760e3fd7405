package rules

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// DuplicatePolicy says what becomes of a new job when the holder of its unique key has finished.
type DuplicatePolicy uint8

// The policies. Package queue documents each.
const (
	AllowDuplicate  DuplicatePolicy = 0
	RejectIfFailed  DuplicatePolicy = 1
	RejectDuplicate DuplicatePolicy = 2
	IgnoreDuplicate DuplicatePolicy = 3
)

// receiptKept is how long a repeat of a call with Replace is known as one.
const receiptKept = time.Hour

// verdict is what a unique key means for a new job. Its zero value lets the job take the key.
type verdict struct {
	receipt     Receipt // Set if the job is a duplicate, and is not added.
	predecessor *Job    // Set if the job takes the key, and must wait for the old holder's end.
}

func (u *Unit) judgeKey(n *NewJob) (verdict, error) {
	receiptKey := driver.RecordKey{Type: TypeReceipt}
	if n.Replace {
		receiptKey.Name = n.ID.String()
		if earlier := u.Record(receiptKey); earlier != nil {
			return verdict{receipt: Receipt{ID: earlier.Job, Duplicate: true, Replaced: true}}, nil
		}
	} else if u.AssumeNew {
		u.assumeAbsent(UniqueKey(n.Kind, n.UniqueKey))
	}
	holder := u.holder(n.Kind, n.UniqueKey)
	if holder == nil {
		return verdict{}, nil
	}
	duplicate := verdict{receipt: Receipt{ID: holder.ID, Duplicate: true}}

	switch {
	case holder.State.Finished():
		if n.OnDuplicate == RejectDuplicate || n.OnDuplicate == RejectIfFailed && holder.State == driver.Failed {
			return verdict{}, &DuplicateError{Holder: holder.ID, State: holder.State}
		}
		if n.OnDuplicate == IgnoreDuplicate {
			return duplicate, nil
		}
		return verdict{}, nil
	case !n.Replace:
		return duplicate, nil
	case holder.StartedAt != 0 || u.stateOf(holder) == driver.Running:
		return verdict{predecessor: holder}, nil
	}
	u.replace(holder, n)
	u.Put(driver.Record{RecordKey: receiptKey, Job: holder.ID, Due: driver.Now.Add(receiptKept)})
	duplicate.receipt.Replaced = true
	return duplicate, nil
}

// holder returns the job that has a unique key, or nil.
func (u *Unit) holder(kind, key string) *Job {
	return u.pointedTo(UniqueKey(kind, key))
}

func (u *Unit) takeKey(job *Job) {
	u.Put(driver.Record{RecordKey: UniqueKey(job.Kind, job.UniqueKey), Job: job.ID})
}

// retakeKey lets a finished job run again, unless an unfinished one has its key by now.
func (u *Unit) retakeKey(job *Job) error {
	if job.UniqueKey == "" {
		return nil
	}
	if holder := u.holder(job.Kind, job.UniqueKey); holder != nil && !holder.State.Finished() {
		return &DuplicateError{Holder: holder.ID, State: u.stateOf(holder)}
	}
	u.takeKey(job)
	return nil
}

// freeKey gives up the key of a job that is being deleted, if the job still holds it.
func (u *Unit) freeKey(job *Job) {
	if job.UniqueKey == "" {
		return
	}
	key := UniqueKey(job.Kind, job.UniqueKey)
	if record := u.Record(key); record != nil && record.Job == job.ID {
		u.Drop(key)
	}
}

// replace gives a job that has never started the payload and options of n. It keeps its id and its links.
func (u *Unit) replace(holder *Job, n *NewJob) {
	keepsTurn := holder.is(Ordered) && holder.LimitKey == n.LimitKey
	u.leaveLine(holder)
	row := u.newRow(n)
	row.ID, row.CreatedAt, row.Links = holder.ID, holder.CreatedAt, holder.Links
	row.Flags |= holder.Flags & Watched
	switch {
	case holder.State == driver.Waiting:
		row.State, row.At = holder.State, holder.At
		u.editLinks(holder).Due = u.dueOf(n.Due)
	case holder.State == driver.Ready && row.State == driver.Ready:
		row.At = holder.At // It keeps its place in line.
	}
	u.edit(holder).Job = row
	holder.rewritten = true
	switch {
	case n.Order == 0:
	case keepsTurn:
		holder.Flags |= Ordered
		u.editLinks(holder).Turn.Order = n.Order
		u.rejoinLine(holder)
	default:
		u.addToLine(holder, n.Order)
	}
}
