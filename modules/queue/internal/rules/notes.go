package rules

import (
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

const (
	// NoteGrace is how long a note is left to the process that wrote it. After that, upkeep applies it.
	NoteGrace = 2 * time.Second
	// NotesAtOnce is the most notes that one unit should apply.
	NotesAtOnce = 200
	// childrenAtOnce bounds the children that one unit tells, so that a cascade is many small transactions.
	childrenAtOnce = 1000
)

// note says that something has happened to a job that others wait for. It is written in the same
// transaction as that event. Its JSON is stored.
type note struct {
	Job driver.ID `json:"job"`

	// A note for a job's children has these fields.
	Gone  driver.State `json:"gone,omitempty"`  // The job's last state, if it has been deleted.
	After string       `json:"after,omitempty"` // The link of the last child that has been told.

	// Members is set in a note for a batch's follow-up.
	Members *batchNews `json:"members,omitempty"`
	// Orphaned means that the job is gone, and that its result can go once it has no children left.
	Orphaned bool `json:"orphaned,omitempty"`
	// Flow is set in a note about a flow and its children.
	Flow *flowNote `json:"flow,omitempty"`
}

// batchNews is what has happened to some members of a batch.
type batchNews struct {
	Ends batchEnds      `json:"ends"`
	Gone []driver.State `json:"gone,omitempty"` // The states in which members were deleted.
}

type batchEnds struct {
	Succeeded int `json:"succeeded,omitempty"`
	Failed    int `json:"failed,omitempty"`
	Cancelled int `json:"cancelled,omitempty"`
}

func (e *batchEnds) countEnds(state driver.State, members int) {
	var counted Batch
	counted.countEnds(state, members)
	e.Succeeded += counted.Succeeded
	e.Failed += counted.Failed
	e.Cancelled += counted.Cancelled
}

func (u *Unit) noteForChildren(job *Job) {
	if !u.notedJobs[job.ID] {
		set(&u.notedJobs, job.ID, true)
		u.notes = append(u.notes, note{Job: job.ID})
	}
}

// newsOf returns the one note that this unit leaves for a batch.
func (u *Unit) newsOf(batch driver.ID) *batchNews {
	if u.batchNews[batch] == nil {
		set(&u.batchNews, batch, &batchNews{})
		u.notes = append(u.notes, note{Job: batch, Members: u.batchNews[batch]})
	}
	return u.batchNews[batch]
}

// putNotes turns the unit's notes into records, and reports whether there are any.
func (u *Unit) putNotes() bool {
	if len(u.notes) > 0 && u.Cause == "" {
		u.Cause = NewCause()
	}
	for _, content := range u.notes {
		key := driver.RecordKey{Type: TypeNote, Name: u.Cause + "/" + driver.NewID().String()}
		u.Put(driver.Record{RecordKey: key, Due: driver.Now.Add(NoteGrace), Data: encode(content)})
	}
	return len(u.notes) > 0
}

// NewCause returns a fresh [Unit.Cause].
func NewCause() string { return driver.NewID().String() }

// CauseOf returns the [Unit.Cause] of the unit that left a note.
func CauseOf(note driver.Record) string {
	cause, _, _ := strings.Cut(note.Name, "/")
	return cause
}

// Notes is the notes of one cause, the oldest first.
func Notes(cause string) driver.RecordRange { return Starting(TypeNote, cause+"/") }

// ApplyNotes does a bounded share of what the notes ask for. A note that is not done yet goes to the
// back of the line, and so do the notes that follow from it.
func (u *Unit) ApplyNotes(records []driver.Record) {
	for _, record := range records {
		stored := u.Record(record.RecordKey)
		if stored == nil {
			continue // Another process has applied it.
		}
		var content note
		u.decode("note", stored.Data, &content)
		u.Drop(record.RecordKey)
		switch {
		case content.Members != nil:
			u.tellFollowUp(content.Job, content.Members)
		case content.Flow != nil:
			u.applyFlowNote(content, max(childrenAtOnce/len(records), 1))
		case content.Orphaned:
			u.dropOrphanedResult(content.Job)
		default:
			u.tellChildren(content, max(childrenAtOnce/len(records), 1))
		}
	}
}

func (u *Unit) tellFollowUp(id driver.ID, news *batchNews) {
	followUp := u.Job(id)
	if followUp == nil {
		return
	}
	batch := &u.editLinks(followUp).Batch
	batch.Succeeded += news.Ends.Succeeded
	batch.Failed += news.Ends.Failed
	batch.Cancelled += news.Ends.Cancelled
	for _, state := range news.Gone {
		batch.Sealed = batch.Sealed || !batch.When.MetBy(state)
	}
	u.obeyGate(followUp)
}

// tellChildren gives some of a job's children its present state. Telling a child twice does no harm.
func (u *Unit) tellChildren(content note, most int) {
	links := Children(content.Job)
	links.After = max(links.After, content.After)
	page := u.Range(links, most+1)

	state := content.Gone
	if state == 0 {
		parent := u.Job(content.Job)
		if parent == nil {
			return // Its deletion has left a note of its own.
		}
		state, parent.pinned = parent.State, true
	}
	for _, link := range page[:min(len(page), most)] {
		if child := u.Job(LastID(link)); child != nil {
			u.tellChild(child, content.Job, state, content.Gone != 0)
		}
	}
	if len(page) > most {
		content.After = page[most-1].Name
		u.notes = append(u.notes, content)
	} else if content.Gone == driver.Succeeded {
		u.notes = append(u.notes, note{Job: content.Job, Orphaned: true})
	}
}

func (u *Unit) tellChild(child *Job, parent driver.ID, state driver.State, gone bool) {
	for i, known := range u.links(child).Parents {
		if known.ID == parent && (known.see(state) || gone != known.Gone) {
			known.Gone = gone
			u.editLinks(child).Parents[i] = known
		}
	}
	u.obeyGate(child)
}

func (u *Unit) dropOrphanedResult(parent driver.ID) {
	if len(u.Range(Children(parent), 1)) == 0 && u.Job(parent) == nil {
		u.Drop(ResultKey(parent))
	}
}

// unlink takes a job that is being deleted out of the graph. While it has children, its result stays for them.
func (u *Unit) unlink(job *Job) {
	links := u.links(job)
	for _, parent := range links.Parents {
		u.Drop(LinkKey(parent.ID, job.ID))
		orphaned := note{Job: parent.ID, Orphaned: true}
		if parent.Gone && parent.State == driver.Succeeded && !slices.Contains(u.notes, orphaned) {
			u.notes = append(u.notes, orphaned)
		}
	}
	for _, batch := range links.Batches {
		if job.State == driver.Succeeded && u.followsSuccess(batch) {
			continue
		}
		if news := u.newsOf(batch); !slices.Contains(news.Gone, job.State) {
			news.Gone = append(news.Gone, job.State)
		}
	}
	if job.is(Watched) {
		u.notes = append(u.notes, note{Job: job.ID, Gone: job.State})
	} else if job.is(HasResult) {
		u.Drop(ResultKey(job.ID))
	}
}

// followsSuccess reports whether a batch loses nothing by the deletion of a member that succeeded.
func (u *Unit) followsSuccess(batch driver.ID) bool {
	followUp := u.Job(batch)
	return followUp == nil || u.links(followUp).Batch.When.MetBy(driver.Succeeded)
}
