package sqlitestore

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// txn is one transaction. It notes what its changes to jobs mean for counts and lanes,
// and writes that once per batch, in flush.
type txn struct {
	session
	now int64

	streams      map[int64]*stream
	streamByName map[[2]string]*stream
	lanes        map[lane]laneChange
}

func (s *Store) newTxn(r runner) *txn {
	return &txn{session: session{runner: r}, now: s.now().UnixMicro()}
}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

// until returns the wait from now to the given time, which is never zero and never overflows.
func (t *txn) until(micros int64) time.Duration {
	const longest = int64(24 * time.Hour / time.Microsecond)
	return time.Duration(min(max(micros-t.now, 1), longest)) * time.Microsecond
}

// stream is the jobs of one kind on one queue.
type stream struct {
	id          int64
	queue, kind string
	change      [queue.Expired + 1]int // By state.
}

func (t *txn) remember(s *stream) *stream {
	if known := t.streams[s.id]; known != nil {
		return known
	}
	if t.streams == nil {
		t.streams, t.streamByName = map[int64]*stream{}, map[[2]string]*stream{}
	}
	t.streams[s.id], t.streamByName[[2]string{s.queue, s.kind}] = s, s
	return s
}

// streamNamed creates the stream if need be.
func (t *txn) streamNamed(queueName, kind string) *stream {
	if known := t.streamByName[[2]string{queueName, kind}]; known != nil {
		return known
	}
	id, found := t.number(`SELECT id FROM jobmill_stream WHERE queue = ? AND kind = ?`, queueName, kind)
	if !found {
		id, _ = t.number(`INSERT INTO jobmill_stream (queue, kind) VALUES (?, ?) RETURNING id`, queueName, kind)
	}
	return t.remember(&stream{id: id, queue: queueName, kind: kind})
}

func (t *txn) stream(id int64) *stream {
	if known := t.streams[id]; known != nil {
		return known
	}
	s := &stream{id: id}
	for row := range t.rows(`SELECT queue, kind FROM jobmill_stream WHERE id = ?`, id) {
		s.queue, s.kind = row.ColumnText(0), row.ColumnText(1)
	}
	return t.remember(s)
}

// lane is a run of ready jobs that any claim can take either all of or none of.
type lane struct {
	stream   *stream
	priority int
	suspect  bool
}

type laneChange struct {
	shrunk bool
	head   int64 // The oldest time among the jobs added.
}

// enter notes that j is now in its state, and leave that it no longer is.
func (t *txn) enter(j *job) {
	j.stream.change[j.state]++
	if j.state == queue.Ready {
		if change, known := t.lanes[j.lane]; !known || j.at < change.head {
			t.noteLane(j.lane, laneChange{shrunk: change.shrunk, head: j.at})
		}
	}
}

func (t *txn) leave(j *job) {
	j.stream.change[j.state]--
	if j.state == queue.Ready {
		t.noteLane(j.lane, laneChange{shrunk: true})
	}
}

func (t *txn) noteLane(l lane, change laneChange) {
	if t.lanes == nil {
		t.lanes = map[lane]laneChange{}
	}
	t.lanes[l] = change
}

func (t *txn) flush() {
	t.flushLanes()
	for _, s := range t.streams {
		if c := s.change; c != [len(c)]int{} {
			t.exec(`UPDATE jobmill_stream SET waiting = waiting + ?, scheduled = scheduled + ?, ready = ready + ?, running = running + ?,
				succeeded = succeeded + ?, failed = failed + ?, cancelled = cancelled + ?, expired = expired + ? WHERE id = ?`,
				c[queue.Waiting], c[queue.Scheduled], c[queue.Ready], c[queue.Running],
				c[queue.Succeeded], c[queue.Failed], c[queue.Cancelled], c[queue.Expired], s.id)
			s.change = [len(c)]int{}
		}
	}
}

func (t *txn) flushLanes() {
	for l, change := range t.lanes {
		head, filled := change.head, true
		if change.shrunk {
			head, filled = t.number(`SELECT at FROM jobmill_job INDEXED BY jobmill_job_ready
				WHERE state = 3 AND stream = ? AND priority = ? AND suspect = ? ORDER BY at LIMIT 1`, l.stream.id, l.priority, l.suspect)
		}
		if !filled {
			t.exec(`DELETE FROM jobmill_lane WHERE stream = ? AND priority = ? AND suspect = ?`, l.stream.id, l.priority, l.suspect)
			continue
		}
		t.exec(`INSERT INTO jobmill_lane (stream, priority, suspect, queue, kind, head) VALUES (?, ?, ?, ?, ?, ?)
			ON CONFLICT DO UPDATE SET head = excluded.head WHERE ? OR excluded.head < head`,
			l.stream.id, l.priority, l.suspect, l.stream.queue, l.stream.kind, head, change.shrunk)
	}
	clear(t.lanes)
}
