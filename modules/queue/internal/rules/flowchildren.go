package rules

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/journal"
)

// TypeStarted is the type of the record FLOW/CHILD, which leads from a flow to a job that it has started.
// It outlasts the flow for as long as it takes to cancel that job.
const TypeStarted = "started"

// Awaiter is a flow's step that stands for another job.
type Awaiter struct {
	Job  driver.ID `json:"job"`
	Step string    `json:"step"`
}

// flowNote is the part of a [note] that is about a flow.
type flowNote struct {
	// Ended is set in a note which tells the flow that a child has ended.
	Ended *childEnd `json:"ended,omitempty"`

	CancelChildren bool `json:"cancel,omitempty"`
	Deleted        bool `json:"deleted,omitempty"` // The flow is gone, and its records of children go too.
}

// childEnd carries a child's result, since the child may be purged before its note is applied.
type childEnd struct {
	Job    driver.ID       `json:"job"`
	Step   string          `json:"step"`
	State  driver.State    `json:"state"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  string          `json:"error,omitempty"`
}

func (e *childEnd) applyTo(step *journal.Step) {
	if e.State == driver.Succeeded {
		step.State, step.Result, step.Error = journal.Succeeded, e.Result, ""
		return
	}
	step.State, step.Error = journal.Failed, fmt.Sprintf("job %v ended as %v", e.Job, e.State)
	if e.Error != "" {
		step.Error += ": " + e.Error
	}
	step.RunsOnRetry = e.State == driver.Cancelled
}

// StartChild enqueues a job together with the step that stands for it, and returns that step.
// After an error, the edits that it has made must not be written.
func (u *Unit) StartChild(flow *Job, fresh journal.Step, child *NewJob) (journal.Step, error) {
	if stored, exists := u.Step(flow.ID, fresh.Name); exists {
		return stored, nil
	}
	if u.Undoing(flow) {
		return fresh, ErrCancelled
	}
	receipts, err := u.Insert([]NewJob{*child})
	if err != nil {
		return fresh, err
	}
	job := u.Job(receipts[0].ID)
	if job == nil || job == flow {
		return fresh, fmt.Errorf("%w: the flow itself holds the child's unique key; give the child another", ErrWrongState)
	}
	if !receipts[0].Duplicate { // The holder of a unique key is waited for, but is not the flow's to cancel.
		u.Put(driver.Record{RecordKey: driver.RecordKey{Type: TypeStarted, Name: flow.ID.String() + "/" + job.ID.String()}})
		u.editLinks(flow).Flow.Children = true
	}
	u.edit(flow).Attempt = 0
	fresh.Child, fresh.StartedAt = job.ID, u.Now().UTC()
	u.follow(flow.ID, &fresh, job)
	u.StoreStep(flow, &fresh)
	return fresh, nil
}

// follow makes a flow's step end when a job does, which may be now.
func (u *Unit) follow(flow driver.ID, step *journal.Step, job *Job) {
	job.pinned = true // If it ended meanwhile, its news would come before the step that is to hear it.
	if job.State.Finished() {
		end := childEnd{Job: job.ID, State: job.State}
		if result := u.Record(ResultKey(job.ID)); result != nil {
			end.Result = result.Data
		}
		end.applyTo(step)
		return
	}
	step.State, step.Error, step.RunsOnRetry = journal.Waiting, "", false
	if awaiter := (Awaiter{Job: flow, Step: step.Name}); !slices.Contains(u.links(job).Flow.Awaiters, awaiter) {
		links := u.editLinks(job)
		links.Flow.Awaiters = append(slices.Clone(links.Flow.Awaiters), awaiter)
	}
}

// noteForAwaiters leaves a note for each flow that waits for a job which has just ended.
func (u *Unit) noteForAwaiters(job *Job) {
	for _, awaiter := range u.links(job).Flow.Awaiters {
		end := &childEnd{Job: job.ID, Step: awaiter.Step, State: job.State}
		u.notes = append(u.notes, note{Job: awaiter.Job, Flow: &flowNote{Ended: end}})
	}
}

// addToChildEnds adds an attempt's result or error to the notes that its end has just left.
func (u *Unit) addToChildEnds(job *Job, outcome *Outcome) {
	for _, left := range u.notes {
		if left.Flow != nil && left.Flow.Ended != nil && left.Flow.Ended.Job == job.ID {
			left.Flow.Ended.Result, left.Flow.Ended.Error = outcome.Result, outcome.Error
		}
	}
}

// forgetFlow follows up the deletion of a job. Deleting an unfinished flow cancels its children.
func (u *Unit) forgetFlow(job *Job) {
	if u.links(job).Flow.Children {
		cancels := !job.State.Finished() || job.State == driver.Cancelled
		u.notes = append(u.notes, note{Job: job.ID, Flow: &flowNote{CancelChildren: cancels, Deleted: true}})
	}
}

func (u *Unit) applyFlowNote(content note, most int) {
	if content.Flow.Ended != nil {
		u.endChildStep(content.Job, content.Flow.Ended)
		return
	}
	if flow := u.Job(content.Job); !content.Flow.Deleted && flow != nil && !flow.State.Finished() && !u.Undoing(flow) {
		return // It has been retried since.
	}
	started := Starting(TypeStarted, content.Job.String()+"/")
	started.After = max(started.After, content.After)
	page := u.Range(started, most+1)
	for _, record := range page[:min(len(page), most)] {
		if content.Flow.CancelChildren {
			u.cancelChild(LastID(record))
		}
		if content.Flow.Deleted {
			u.Drop(record.RecordKey)
		}
	}
	if len(page) > most {
		content.After = page[most-1].Name
		u.notes = append(u.notes, content)
	}
}

func (u *Unit) cancelChild(id driver.ID) {
	if child := u.Job(id); child != nil && !child.State.Finished() {
		u.cancelOrUndo(child)
	}
}

func (u *Unit) endChildStep(id driver.ID, end *childEnd) {
	step, _ := u.Step(id, end.Step)
	flow := u.Job(id)
	if flow == nil || step.Child != end.Job || step.State != journal.Waiting {
		return
	}
	end.applyTo(&step)
	step.Took = u.Now().UTC().Sub(step.StartedAt)
	u.putStep(id, &step)
	u.tellFlow(flow)
}
