package sqlserverstore

import (
	"strings"

	"github.com/jobmill/jobmill/modules/queue/driver"
)

// hotSamples returns batches that between them have the statements of looks, exchanges and enqueues, in each form.
func (s *Store) hotSamples() []*batch {
	inTx := &driver.Query{Records: []driver.RecordKey{{}}, Ranges: []driver.RangeQuery{{}}, Workers: true, Jobs: []driver.ID{{}}}
	all := *inTx
	all.Urgent = true
	all.Due = []driver.DueQuery{{}}
	all.Places = []driver.PlaceQuery{{}, {Descending: true}}
	all.Counts = []driver.PlaceQuery{{}}
	all.Open = &driver.OpenQuery{Queues: []string{""}}
	all.Waking = []driver.WakeQuery{{}}

	long := sampleChange()
	long.Inserts[0].Payload = []byte(strings.Repeat("1", longestShortText+1))
	long.Worker = &driver.WorkerWrite{Data: []byte("{}")}
	exchange := sampleChange()
	exchange.Worker = &driver.WorkerWrite{Expect: 1, Data: []byte("{}")}
	return []*batch{
		newRead(s.newBatch("", false), &all).batch,
		newRead(s.newBatch("", true), inTx).batch,
		newWrite(s.newBatch("", false), exchange).batch,
		newWrite(s.newBatch("", false), long).batch,
		newWrite(s.newBatch("", true), sampleChange()).batch,
		newWrite(s.newBatch("", false), &driver.Change{Worker: &driver.WorkerWrite{Expect: 1}}).batch,
		newWrite(s.newBatch("", false), &driver.Change{Worker: &driver.WorkerWrite{}}).batch,
	}
}

// otherSamples returns batches with the rest of the statements, for which a scan of a small table is a fair plan.
func (s *Store) otherSamples() []*batch {
	overview := &driver.Query{Classes: []driver.ClassQuery{{}}, Tallies: []driver.TallyQuery{{}}, Prefixes: true}
	return []*batch{
		newRead(s.newBatch("", false), overview).batch,
		newWrite(s.newBatch("", false), &driver.Change{DropTallies: []driver.TallyQuery{{}}}).batch,
	}
}

func sampleChange() *driver.Change {
	return &driver.Change{
		Pins: []driver.JobVersion{{}}, Deletes: []driver.JobVersion{{}}, Updates: []*driver.Job{{}}, Inserts: []*driver.Job{{}},
		Clears: []driver.RecordRange{{}},
		Records: []driver.RecordWrite{
			{Action: driver.Check},
			{Action: driver.Put, Record: driver.Record{Version: 1}},
			{Action: driver.Delete, Record: driver.Record{Version: driver.AnyVersion}},
		},
		Leaving: []driver.Place{{}}, Joining: []driver.Place{{}},
		Lanes:   []driver.LaneChange{{Take: 1}, {Wake: driver.AtHead}},
		Tallies: []driver.Tally{{}},
	}
}
