package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Stream is the jobs of one kind on one queue, as users see them.
type Stream struct {
	Queue, Kind string
	Counts      [driver.Expired + 1]int // By state.
	OldestAge   time.Duration           // How long its oldest Ready job has been ready.

	unkeyed int // Its jobs in lanes of the class ClassReady.
	holds   int
}

type streamName struct{ queue, kind string }

// census works out the streams from the tallies, which know neither of running jobs nor of due ones.
type census struct {
	streams map[streamName]*Stream
	holds   rules.Holds
	now     driver.Time

	query  driver.Query
	heads  []*Stream // The stream of each of the query's Places,
	counts []*Stream // and of each of its Counts.
}

// Streams returns each queue and kind that has had a job, sorted by both. It reads no jobs but the running ones.
func (e *Engine) Streams(ctx context.Context, reader driver.Reader) ([]*Stream, error) {
	rows, err := e.Read(ctx, reader, &driver.Query{
		Workers: true,
		Waking:  []driver.WakeQuery{{Until: driver.Now, Limit: everything}},
		Classes: []driver.ClassQuery{{Class: rules.ClassReady, Limit: everything}},
		Tallies: []driver.TallyQuery{jobTallies},
	})
	if err != nil {
		return nil, err
	}
	c := &census{streams: map[streamName]*Stream{}, holds: rules.HoldsOf(rows.Workers), now: rows.Now}
	for _, tally := range rows.Tallies[0] {
		c.stream(tally.Queue, tally.Kind).Counts[tally.Item] = int(max(tally.Amount, 0))
	}
	c.ask(e.Prefix, rows)
	firstTry, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	rows, err = reader.Read(firstTry, e.Prefix, &c.query)
	if errors.Is(err, driver.ErrLocked) { // An open transaction holds a running job, and counts must not wait for it.
		c.query.Jobs = nil
	}
	if Transient(err) {
		rows, err = e.Read(ctx, reader, &c.query)
	}
	if err != nil {
		return nil, err
	}
	c.correct(rows)
	return slices.SortedFunc(maps.Values(c.streams), func(a, b *Stream) int {
		return cmp.Or(cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Kind, b.Kind))
	}), nil
}

func (c *census) stream(queue, kind string) *Stream {
	name := streamName{queue, kind}
	if c.streams[name] == nil {
		c.streams[name] = &Stream{Queue: queue, Kind: kind}
	}
	return c.streams[name]
}

// ask makes the query for the held jobs, the heads of the lanes with ready jobs, and the numbers of due jobs.
func (c *census) ask(prefix string, rows *driver.Rows) {
	askHeads := func(stream *Stream, query driver.PlaceQuery, lane driver.LaneID, limit int) {
		query.Lane, query.Limit = lane, limit
		c.query.Places = append(c.query.Places, query)
		c.heads = append(c.heads, stream)
	}
	for id, holds := range c.holds {
		c.query.Jobs = append(c.query.Jobs, id)
		c.stream(holds[0].Queue, holds[0].Kind).holds++
	}
	for _, lane := range rows.Classes[0] {
		stream := c.stream(lane.Queue, lane.Kind)
		stream.unkeyed += lane.Jobs
		askHeads(stream, wholeLane, lane.ID, 1)
	}
	for _, stream := range c.streams {
		if stream.Counts[driver.Ready] > stream.unkeyed { // That lane also lists running jobs, which may come first.
			askHeads(stream, wholeLane, rules.LaneID(prefix, rules.StateLane(stream.Queue, stream.Kind, driver.Ready)), stream.holds+1)
		}
	}
	seen := map[driver.LaneID]bool{}
	for _, lane := range rows.Waking[0] {
		if lane.Class != rules.ClassScheduled || seen[lane.ID] {
			continue
		}
		seen[lane.ID] = true
		stream := c.stream(lane.Queue, lane.Kind)
		due := driver.PlaceQuery{Lane: lane.ID, Before: driver.Position{At: c.now + 1}, Limit: everything}
		askHeads(stream, due, lane.ID, 1)
		c.query.Counts = append(c.query.Counts, due)
		c.counts = append(c.counts, stream)
	}
}

func (c *census) correct(rows *driver.Rows) {
	for i, due := range rows.Counts {
		c.counts[i].shift(driver.Scheduled, driver.Ready, due)
	}
	running := map[driver.ID]bool{}
	if c.query.Jobs == nil { // Without their rows, every held job counts as running.
		for id, holds := range c.holds {
			running[id] = true
			c.stream(holds[0].Queue, holds[0].Kind).shift(driver.Ready, driver.Running, 1)
		}
	}
	for _, job := range rows.Jobs {
		_, running[job.ID] = c.holds.Of(job)
		if running[job.ID] {
			c.stream(job.Queue, job.Kind).shift(driver.Ready, driver.Running, 1)
		}
	}
	for i, positions := range rows.Places {
		for _, position := range positions {
			if !running[position.Job] {
				c.heads[i].OldestAge = max(c.heads[i].OldestAge, c.now.Sub(position.At))
			}
		}
	}
}

// shift counts jobs in another state. The reads are apart in time, so it keeps every count at zero or more.
func (s *Stream) shift(from, to driver.State, jobs int) {
	jobs = min(jobs, s.Counts[from])
	s.Counts[from] -= jobs
	s.Counts[to] += jobs
}

// Node is a worker, with the number of jobs that it runs.
type Node struct {
	*rules.Worker
	Running int
	Live    bool
}

// Nodes returns the workers that have neither left nor been rescued, the oldest first.
func (e *Engine) Nodes(ctx context.Context, reader driver.Reader) ([]Node, error) {
	rows, err := e.Read(ctx, reader, &driver.Query{Workers: true})
	if err != nil {
		return nil, err
	}
	var nodes []Node
	var held []driver.ID
	for _, row := range rows.Workers {
		worker := rules.DecodeWorker(row)
		nodes = append(nodes, Node{Worker: worker, Live: worker.Expires() > rows.Now})
		for _, hold := range worker.Holds {
			held = append(held, hold.Job)
		}
	}
	rows, err = e.Read(ctx, reader, &driver.Query{Jobs: distinct(held)})
	if err != nil {
		return nil, err
	}
	jobs := jobsByID(rows)
	for i := range nodes {
		for _, hold := range nodes[i].Holds {
			if hold.Covers(jobs[hold.Job]) {
				nodes[i].Running++
			}
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(a.StartedAt, b.StartedAt), cmp.Compare(a.ID, b.ID)) })
	return nodes, nil
}
