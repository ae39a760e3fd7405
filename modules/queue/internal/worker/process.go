package worker

import (
	"sync/atomic"
	"time"
)

// process is what all the workers of this process share, whatever their queues and stores.
// A job that crashes the process takes them all down, so blame for a crash belongs here.
var process struct {
	workers atomic.Int64
	// unaware counts the workers that may hold jobs while their rows say that they are alone in the process.
	unaware atomic.Int64
	// suspectRunning is set while a suspect runs, or may be about to. A process runs one at a time.
	suspectRunning atomic.Bool
}

func takeSuspectSlot() bool { return process.suspectRunning.CompareAndSwap(false, true) }
func returnSuspectSlot()    { process.suspectRunning.Store(false) }

const (
	// seatWait is how long a new worker waits, at most, for the others to store that they are no longer alone.
	seatWait = 2 * time.Second
	// seatRecheck is how often it looks whether they have.
	seatRecheck = 10 * time.Millisecond
)

// seat is one worker's place in the process. Only its shift's goroutine uses it.
type seat struct {
	since        time.Time
	cleared      bool // No job of another worker can be blamed for this one's, so it may take jobs.
	counted      bool // It counts among the unaware.
	storedShared bool // Its row says that it is not alone.
}

func (s *seat) take() {
	process.workers.Add(1)
	s.since = time.Now()
}

func (s *seat) leave() {
	s.count(false)
	process.workers.Add(-1)
}

func (s *seat) count(unaware bool) {
	if unaware && !s.counted {
		process.unaware.Add(1)
	} else if !unaware && s.counted {
		process.unaware.Add(-1)
	}
	s.counted = unaware
}

// beginExchange reports whether the worker shares its process, and whether its row has to learn that now.
func (s *seat) beginExchange() (shared, news bool) {
	wasUnaware := s.counted
	s.count(true) // This comes first, so that a worker which starts just now either is seen or sees it.
	shared = process.workers.Load() > 1
	if shared && !wasUnaware {
		s.count(false)
	}
	s.storedShared = s.storedShared && shared
	return shared, shared && wasUnaware
}

func (s *seat) endExchange(storedShared, holding bool) {
	s.storedShared = s.storedShared || storedShared
	s.count(s.counted && holding && !s.storedShared)
}

func (s *seat) mayTake() bool {
	if !s.cleared {
		others := process.unaware.Load()
		if s.counted {
			others--
		}
		s.cleared = others == 0 || time.Since(s.since) >= seatWait
	}
	return s.cleared
}
