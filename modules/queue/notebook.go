package queue

import (
	"sync"
	"time"
)

// noteDelay is how long progress and log lines may wait for an exchange to carry them.
const noteDelay = 250 * time.Millisecond

// noteBook holds what handlers have reported until an exchange confirms it.
type noteBook struct {
	mu      sync.Mutex
	open    map[Lease]*Note
	due     time.Time // Zero if there is nothing to send.
	waiters []chan<- bool
	closed  bool

	// Only the shift's goroutine touches what has been sent.
	sent        []Note
	sentWaiters []chan<- bool
}

// note edits an execution's unsent note. If stored is not nil, the note is sent at once,
// and stored is told whether an exchange carried it.
func (s *shift) note(e *execution, edit func(*Note), stored chan<- bool) {
	b := &s.notes
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		if stored != nil {
			stored <- false
		}
		return
	}
	if b.open == nil {
		b.open, b.due = map[Lease]*Note{}, time.Now().Add(noteDelay)
		signal(s.finished)
	}
	if b.open[e.claim.Lease] == nil {
		b.open[e.claim.Lease] = &Note{Lease: e.claim.Lease}
	}
	edit(b.open[e.claim.Lease])
	if stored != nil {
		b.waiters, b.due = append(b.waiters, stored), time.Now()
		signal(s.finished)
	}
}

func (b *noteBook) dueAt() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.due
}

// send returns the notes for the next exchange. After one that failed, it adds to that one's notes.
func (b *noteBook) send() []Note {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range b.sent {
		if newer := b.open[b.sent[i].Lease]; newer != nil {
			b.sent[i].absorb(newer)
			delete(b.open, newer.Lease)
		}
	}
	for _, note := range b.open {
		b.sent = append(b.sent, *note)
	}
	b.sentWaiters = append(b.sentWaiters, b.waiters...)
	b.open, b.waiters, b.due = nil, nil, time.Time{}
	return b.sent
}

func (n *Note) absorb(newer *Note) {
	if newer.Progress != nil {
		n.Progress = newer.Progress
	}
	if newer.Checkpoint != nil {
		n.Checkpoint = newer.Checkpoint
	}
	n.Logs = append(n.Logs, newer.Logs...)
	n.Logs = n.Logs[max(len(n.Logs)-MaxLogLines, 0):]
}

func (b *noteBook) confirm() { b.answer(true) }

func (b *noteBook) answer(stored bool) {
	for _, waiter := range b.sentWaiters {
		waiter <- stored
	}
	b.sent, b.sentWaiters = nil, nil
}

func (b *noteBook) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.sentWaiters = true, append(b.sentWaiters, b.waiters...)
	b.answer(false)
}
