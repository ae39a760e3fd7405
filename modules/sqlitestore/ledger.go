package sqlitestore

import (
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// txn is one transaction for one prefix. It notes what its changes to jobs mean for counts, lanes,
// limit keys and gates, and writes that once per batch, in flush.
type txn struct {
	session
	prefix string
	now    int64
	ledger
}

type ledger struct {
	streams      map[int64]*stream
	streamByName map[[2]string]*stream
	lanes        map[lane]laneChange
	keys         map[limitKey]int // The change in running handlers.
	gates        map[int64]*gate  // Those that have changed.
	history      queue.Minute
}

func (s *Store) newTxn(r runner, prefix string) *txn {
	return &txn{session: session{runner: r}, prefix: prefix, now: s.now().UnixMicro()}
}

func timeOf(micros int64) time.Time { return time.UnixMicro(micros).UTC() }

func (t *txn) resolve(m queue.Moment) int64 { return m.Resolve(timeOf(t.now)).UnixMicro() }

// until returns the wait from now to the given time, which is never zero and never overflows.
func (t *txn) until(micros int64) time.Duration {
	return time.Duration(min(max(micros-t.now, 1), queue.Forever.Microseconds())) * time.Microsecond
}

// since returns the time that has passed, which is never negative.
func (t *txn) since(micros int64) time.Duration {
	return time.Duration(max(t.now-micros, 0)) * time.Microsecond
}

// set writes to a map that it makes on first use, since most transactions need few of them.
func set[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

// stream is the jobs of one kind on one queue.
type stream struct {
	id                  int64
	prefix, queue, kind string                 // The queue is without its prefix.
	change              [queue.Expired + 1]int // By state.
}

func (s *stream) storedQueue() string { return queue.StoredQueue(s.prefix, s.queue) }

func (t *txn) remember(s *stream) *stream {
	if known := t.streams[s.id]; known != nil {
		return known
	}
	set(&t.streams, s.id, s)
	return s
}

// streamNamed creates the stream if need be.
func (t *txn) streamNamed(queueName, kind string) *stream {
	name := [2]string{queueName, kind}
	if known := t.streamByName[name]; known != nil {
		return known
	}
	s, found := &stream{prefix: t.prefix, queue: queueName, kind: kind}, false
	if s.id, found = t.number(`SELECT id FROM jobmill_stream WHERE queue = ? AND kind = ?`, s.storedQueue(), kind); !found {
		s.id, _ = t.number(`INSERT INTO jobmill_stream (prefix, queue, kind) VALUES (?, ?, ?) RETURNING id`, t.prefix, s.storedQueue(), kind)
	}
	s = t.remember(s)
	set(&t.streamByName, name, s)
	return s
}

func (t *txn) stream(id int64) *stream {
	if known := t.streams[id]; known != nil {
		return known
	}
	s := &stream{id: id}
	for row := range t.rows(`SELECT prefix, queue, kind FROM jobmill_stream WHERE id = ?`, id) {
		s.prefix, s.queue, s.kind = row.ColumnText(0), queue.WithoutPrefix(row.ColumnText(1)), row.ColumnText(2)
	}
	return t.remember(s)
}

// enter notes that j is now in its state, and leave that it no longer is.
func (t *txn) enter(j *job) {
	j.stream.change[j.state]++
	switch j.state {
	case queue.Ready:
		if change, known := t.lanes[j.lane]; !known || j.at < change.head {
			set(&t.lanes, j.lane, laneChange{shrunk: change.shrunk, head: j.at})
		}
	case queue.Running:
		t.useKey(j.stream, j.key, +1)
	}
}

func (t *txn) leave(j *job) {
	j.stream.change[j.state]--
	switch j.state {
	case queue.Ready:
		set(&t.lanes, j.lane, laneChange{shrunk: true})
	case queue.Running:
		t.useKey(j.stream, j.key, -1)
	case queue.Failed:
		t.leaveFailureGroup(j)
	}
}

func (t *txn) flush() {
	t.settleGates()
	t.flushKeys()
	t.flushLanes()
	t.flushCounts()
	t.flushHistory()
}

func (t *txn) flushCounts() {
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

func (t *txn) flushHistory() {
	if h := t.history; h != (queue.Minute{}) {
		t.exec(`INSERT INTO jobmill_history VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
			SET started = started + ?3, waited = waited + ?4, succeeded = succeeded + ?5, retried = retried + ?6, failed = failed + ?7`,
			t.prefix, t.now-t.now%time.Minute.Microseconds(), h.Started, h.Waited.Seconds(), h.Succeeded, h.Retried, h.Failed)
		t.history = queue.Minute{}
	}
}
