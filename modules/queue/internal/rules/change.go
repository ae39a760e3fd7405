package rules

import (
	"slices"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// The measures of tallies. They are stored, so they never change.
const (
	// MeasureJobs counts stored jobs by queue, kind and, as the item, state. Running jobs count as Ready.
	MeasureJobs = "jobs"
	// MeasureKeyed counts those among them that have a limit key, so that a search for a key can pass over the rest.
	MeasureKeyed = "keyed"

	// The others are history, and their item is a minute.
	MeasureWrites    = "writes" // The changes that stored a time by which work waits. It shows if the clock was ever ahead.
	MeasureStarted   = "started"
	MeasureWaited    = "waited" // In microseconds.
	MeasureSucceeded = "succeeded"
	MeasureRetried   = "retried"
	MeasureFailed    = "failed"
)

// HistoryMeasures returns the measures whose items are minutes.
func HistoryMeasures() []string {
	return []string{MeasureWrites, MeasureStarted, MeasureWaited, MeasureSucceeded, MeasureRetried, MeasureFailed}
}

// Effects is what a change means to the process that makes it.
type Effects struct {
	Claimable bool        // Workers may find something new to do.
	Noted     bool        // It leaves notes, which want applying.
	Finished  []driver.ID // The jobs that it ends or deletes.
}

// Change returns the unit's edits as one guarded write. Call it once, when [Unit.Wants] is nil.
func (u *Unit) Change() (*driver.Change, Effects) {
	w := writer{Unit: u}
	w.change.Version, w.change.Worker, w.change.Clears, w.change.DropTallies = u.version, u.evicted, u.clears, u.droppedTallies
	w.effects.Noted = u.putNotes()
	for _, job := range u.jobOrder {
		w.addJob(job)
	}
	// A store writes rows fastest in the order in which it keeps them, and one order for all prevents deadlocks.
	slices.SortFunc(w.change.Leaving, driver.Place.Compare)
	slices.SortFunc(w.change.Joining, driver.Place.Compare)
	slices.SortFunc(u.recordOrder, func(a, b *record) int { return a.Compare(b.RecordKey) })
	for _, record := range u.recordOrder {
		if record.Action != 0 {
			w.change.Records = append(w.change.Records, record.RecordWrite)
		}
	}
	w.change.Lanes = u.lanes.changes
	for _, lane := range w.change.Lanes {
		if lane.Take == 0 && (lane.Wake == driver.Open || lane.Wake == driver.AtHead && lane.Added >= 0) {
			w.effects.Claimable = true
		}
	}
	w.change.Tallies = slices.DeleteFunc(w.change.Tallies, func(tally driver.Tally) bool { return tally.Amount == 0 })
	if w.storesWaitingTime() {
		u.count(MeasureWrites, 1)
	}
	for name, amount := range u.history {
		if amount != 0 {
			tally := driver.Tally{Measure: name.measure, Kind: name.kind, Item: driver.ThisMinute, Amount: amount}
			w.change.Tallies = append(w.change.Tallies, tally)
		}
	}
	return &w.change, w.effects
}

// storesWaitingTime reports whether the change has a time that would hold up work if the clock were ahead.
func (w *writer) storesWaitingTime() bool {
	return w.effects.Claimable || slices.ContainsFunc(w.change.Records, func(record driver.RecordWrite) bool {
		return record.Action == driver.Put && record.Due != 0 && record.RecordKey != NextPurge
	})
}

// writer turns each job's rows before and after into writes, so that no rule has to keep lanes or counts.
type writer struct {
	*Unit
	effects Effects
}

func (w *writer) addJob(job *Job) {
	if !job.changed {
		if job.pinned && job.stored != nil {
			w.change.Pins = append(w.change.Pins, driver.JobVersion{ID: job.ID, Version: job.Version})
		}
		return
	}
	if job.edited != nil {
		job.Links = job.edited.Encode()
	}
	w.addRow(job)

	w.before, w.after = w.before[:0], w.after[:0]
	if job.stored != nil {
		w.before = appendPlaces(w.before, job.stored, w.decodeLinks(job.stored.Links).Batches, job.taken)
		w.tally(job.stored, -1)
	}
	if !job.deleted {
		w.after = appendPlaces(w.after, &job.Job, w.links(job).Batches, false)
		w.tally(&job.Job, +1)
	}
	// A rewritten job leaves even a place that it takes again, which proves that no worker has taken it.
	for _, where := range w.before {
		if job.rewritten || !slices.Contains(w.after, where) {
			w.change.Leaving = append(w.change.Leaving, w.lanes.add(job.ID, where, -1))
		}
	}
	for _, where := range w.after {
		if job.rewritten || !slices.Contains(w.before, where) {
			w.change.Joining = append(w.change.Joining, w.lanes.add(job.ID, where, +1))
		}
	}
	if job.stored != nil && (job.deleted || job.State.Finished()) {
		w.effects.Finished = append(slices.Grow(w.effects.Finished, len(w.jobOrder)-len(w.effects.Finished)), job.ID)
	}
}

func (w *writer) addRow(job *Job) {
	if job.stored != nil && (job.deleted || job.rewritten) {
		w.change.Deletes = append(w.change.Deletes, driver.JobVersion{ID: job.ID, Version: job.stored.Version})
	}
	switch {
	case job.deleted:
	case job.stored == nil || job.rewritten:
		w.change.Inserts = append(w.change.Inserts, &job.Job)
	default:
		w.change.Updates = append(w.change.Updates, &job.Job)
	}
}

func (w *writer) tally(job *driver.Job, amount int64) {
	name := driver.Tally{Measure: MeasureJobs, Queue: job.Queue, Kind: job.Kind, Item: int64(job.State)}
	w.addTo(name, amount)
	if job.LimitKey != "" {
		name.Measure = MeasureKeyed
		w.addTo(name, amount)
	}
}

func (w *writer) addTo(name driver.Tally, amount int64) {
	index, known := w.tallies[name]
	if !known {
		index = len(w.change.Tallies)
		set(&w.tallies, name, index)
		w.change.Tallies = append(w.change.Tallies, name)
	}
	w.change.Tallies[index].Amount += amount
}
