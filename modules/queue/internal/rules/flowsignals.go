package rules

import (
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// TimedOut is the error of a wait that got no signal.
const TimedOut = "no signal came in time"

// mailboxKey names the list of the signals that a job has not taken. Senders write it, and so does
// each wait that ends, so one of the two always comes first.
func mailboxKey(job driver.ID) driver.RecordKey { return detailKey(job, "mailbox") }

// signalKey names the record of a signal's value. Once the signal is taken it stays, empty, to tell a repeat.
func signalKey(job driver.ID, id string) driver.RecordKey { return detailKey(job, "signal/"+id) }

func (u *Unit) mailbox(job driver.ID) (pending []journal.Pending) {
	if record := u.Record(mailboxKey(job)); record != nil {
		u.decode("signals of a job", record.Data, &pending)
	}
	return pending
}

// Holder returns the id of the job that has a unique key, or the zero id.
func (u *Unit) Holder(kind, key string) driver.ID {
	if job := u.holder(kind, key); job != nil {
		return job.ID
	}
	return driver.ID{}
}

// Signal keeps a signal for a job, and wakes the job if it is listening. A repeat changes nothing.
func (u *Unit) Signal(to driver.ID, name, id string, value []byte) error {
	repeat := u.Record(signalKey(to, id)) != nil
	pending := u.mailbox(to)
	wait, _ := u.Step(to, name)
	job := u.Job(to)
	switch {
	case job == nil:
		return ErrNotFound
	case repeat:
		return nil
	case job.State.Finished() || u.Undoing(job):
		return journal.ErrFinished
	case wait.Kind == journal.Wait && wait.Signal == name && wait.State == journal.Failed:
		return fmt.Errorf("%w: the flow's wait for it has timed out", journal.ErrTooLate)
	case len(pending) >= journal.MaxSignals:
		return journal.ErrTooManySignals
	}
	u.relyOn(stepKey(to, name)) // The wait may have timed out between the reads of the two records.
	pending = append(pending, journal.Pending{Name: name, ID: id, SentAt: u.Now().UTC()})
	u.Put(driver.Record{RecordKey: mailboxKey(to), Data: encode(pending)})
	u.Put(driver.Record{RecordKey: signalKey(to, id), Data: value})
	u.tellFlow(job)
	return nil
}

// receive ends a wait with the oldest signal that it is for. Without one, a wait that is due times out.
func (u *Unit) receive(job *Job, wait *journal.Step, due bool) {
	pending := u.mailbox(job.ID)
	at := slices.IndexFunc(pending, func(signal journal.Pending) bool { return signal.Name == wait.Signal })
	switch {
	case at >= 0:
		key := signalKey(job.ID, pending[at].ID)
		if record := u.Record(key); record != nil {
			wait.State, wait.Result = journal.Succeeded, record.Data
		}
		u.Put(driver.Record{RecordKey: key})
		pending = slices.Delete(pending, at, at+1)
	case due:
		wait.State, wait.Error = journal.Failed, TimedOut
	default:
		return
	}
	u.Put(driver.Record{RecordKey: mailboxKey(job.ID), Data: encode(pending)})
}
