package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// NewJob is a checked job on its way into the queue.
type NewJob struct {
	ID          driver.ID
	Kind, Queue string
	Payload     []byte
	Meta        []byte // JSON that comes back with each claim. Most jobs have none.
	Priority    int
	MaxAttempts int
	Due         Moment // The zero value means now.
	Deadline    Moment // The zero value means none.
	LimitKey    string // "group:key", or empty.
	Order       Order  // If it is set, the job stands in the line of its LimitKey.

	UniqueKey   string
	OnDuplicate DuplicatePolicy
	Replace     bool

	// Parents and Batch name jobs that are stored or come earlier in the call. If one of those proves
	// a duplicate, they stand for its holder. A duplicate's own Parents are dropped, and its holder joins Batch.
	Parents []Wait
	Batch   driver.ID
	Follows Condition // If it is set, the job is the follow-up of a new batch, which has its id.
}

// Linked reports whether the job names another.
func (n *NewJob) Linked() bool { return len(n.Parents) > 0 || !n.Batch.IsZero() }

// Wait names a parent.
type Wait struct {
	ID   driver.ID
	When Condition
}

// Moment is a time on the database's clock: At if that is set, or else In from now.
type Moment struct {
	At time.Time
	In time.Duration
}

// IsZero reports whether m is the zero value.
func (m Moment) IsZero() bool { return m.At.IsZero() && m.In == 0 }

func (m Moment) time() driver.Time {
	if m.At.IsZero() {
		return driver.Now.Add(m.In)
	}
	return max(driver.TimeOf(m.At), 1)
}

// Receipt is the fate of one new job.
type Receipt struct {
	ID        driver.ID
	Duplicate bool
	Replaced  bool
}

// Insert adds the jobs of one call, in order. A job whose id is stored already is left as it is.
// After an error, the edits that it has made must not be written.
func (u *Unit) Insert(jobs []NewJob) ([]Receipt, error) {
	c := call{Unit: u}
	receipts := make([]Receipt, len(jobs))
	var refusal error
	for i := range jobs {
		receipt, err := c.add(&jobs[i])
		if err != nil && !u.wanting {
			return nil, err
		}
		// The error may only be due to a row that has not been read. Going on finds all such rows in one run.
		receipts[i], refusal = receipt, cmp.Or(refusal, err)
	}
	if u.closesCycle(c.grown) {
		return nil, ErrCycle
	}
	for _, followUp := range c.newBatches {
		u.obeyGate(followUp)
	}
	return receipts, refusal
}

// call is what the jobs of one call know of each other.
type call struct {
	*Unit
	holders    map[driver.ID]driver.ID // What the id of each duplicate stands for.
	open       map[driver.ID]bool      // The batches that the call has made, or has found open.
	newBatches []*Job
	grown      []*Job // The follow-ups that got a member which itself waits.
}

func (c *call) add(n *NewJob) (Receipt, error) {
	if c.isRepeat(n.ID) {
		return Receipt{ID: n.ID}, nil
	}
	var predecessor *Job
	if n.UniqueKey != "" {
		verdict, err := c.judgeKey(n)
		if err != nil {
			return Receipt{}, err
		}
		if verdict.receipt.Duplicate {
			set(&c.holders, n.ID, verdict.receipt.ID)
			return verdict.receipt, c.addToBatch(c.Job(verdict.receipt.ID), n.Batch)
		}
		predecessor = verdict.predecessor
	}

	job := c.addNew(n)
	if n.UniqueKey != "" {
		c.takeKey(job)
	}
	if n.Order != 0 {
		c.addToLine(job, n.Order)
	}
	if len(n.Parents) > 0 || n.Follows != 0 || predecessor != nil {
		if err := c.addGate(job, n, predecessor); err != nil {
			return Receipt{}, err
		}
	}
	return Receipt{ID: n.ID}, c.addToBatch(job, n.Batch)
}

func (u *Unit) isRepeat(id driver.ID) bool {
	if u.AssumeNew && u.snapshot.jobs[id] == nil {
		return u.jobs[id] != nil
	}
	return u.Job(id) != nil
}

func (u *Unit) addNew(n *NewJob) *Job {
	row := u.newRow(n)
	return u.edit(u.track(&row, nil))
}

// newRow returns the row of a job that waits for no other.
func (u *Unit) newRow(n *NewJob) driver.Job {
	row := driver.Job{
		ID: n.ID, Queue: n.Queue, Kind: n.Kind, Priority: n.Priority, MaxAttempts: n.MaxAttempts,
		UniqueKey: n.UniqueKey, LimitKey: n.LimitKey, Meta: n.Meta, Payload: n.Payload,
		State: driver.Ready, At: driver.Now, CreatedAt: driver.Now, EnteredAt: driver.Now, Ticket: u.version,
	}
	if !n.Deadline.IsZero() {
		row.Deadline = n.Deadline.time()
	}
	if u.isAhead(n.Due) {
		row.State, row.At = driver.Scheduled, n.Due.time()
		if !n.Due.At.IsZero() {
			row.Flags = FixedDue
		}
	}
	return row
}

// isAhead reports whether a due time has yet to come. It reads the database's clock only for a time that
// has passed by ours. To be wrong the other way does no harm, since a Scheduled job that is due counts as Ready.
func (u *Unit) isAhead(due Moment) bool {
	if due.At.IsZero() {
		return due.In >= time.Microsecond
	}
	if u.snapshot.Now == 0 && due.At.After(time.Now()) {
		return true
	}
	return due.time() > u.Now()
}

// dueOf returns when a job that waits for others may start. A delay counts from the enqueue.
func (u *Unit) dueOf(due Moment) Due {
	if due.IsZero() {
		return Due{}
	}
	return Due{At: due.time().Resolve(u.Now()), Delay: due.In.Microseconds()}
}

func (c *call) addGate(job *Job, n *NewJob, predecessor *Job) (err error) {
	job.State, job.At, job.Flags = driver.Waiting, driver.Now, job.Flags&^FixedDue
	links := c.editLinks(job)
	links.Gated, links.Due, links.Batch.When = true, c.dueOf(n.Due), n.Follows
	if predecessor != nil {
		c.link(predecessor, job, OnEnd)
	}
	for _, wait := range n.Parents {
		parent := c.Job(cmp.Or(c.holders[wait.ID], wait.ID))
		if parent == nil || parent == job {
			err = cmp.Or[error](err, &MissingError{ID: wait.ID})
			continue
		}
		c.link(parent, job, wait.When)
	}
	if n.Follows == 0 {
		c.obeyGate(job)
	} else { // Its members come later in the call.
		set(&c.open, job.ID, true)
		c.newBatches = append(c.newBatches, job)
	}
	return err
}

func (c *call) addToBatch(member *Job, batch driver.ID) error {
	if batch.IsZero() || member == nil || slices.Contains(c.links(member).Batches, batch) {
		return nil
	}
	followUp := c.Job(batch)
	if followUp == nil || c.links(followUp).Batch.When == 0 {
		return &MissingError{ID: batch}
	}
	if !c.open[batch] && c.links(followUp).Batch.Unfinished() == 0 {
		return ErrBatchClosed
	}
	if member.is(Ordered) && followUp.is(Ordered) && member.LimitKey == followUp.LimitKey && c.comesBefore(followUp, member) {
		return ErrCycle // Each would wait for the other.
	}
	set(&c.open, batch, true)
	c.join(member, followUp)

	// Every other link leads from an older job to a newer one, so only such a member can close a cycle.
	links := c.links(member)
	if (len(links.Parents) > 0 || links.Batch.When != 0) && !slices.Contains(c.grown, followUp) {
		c.grown = append(c.grown, followUp)
	}
	return nil
}
