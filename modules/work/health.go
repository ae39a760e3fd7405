package work

import "sync/atomic"

// Health counts the parts of a process that run but cannot do their work, such as a consumer that the broker
// refuses. A host fails its readiness check and its heartbeat while there are any.
// It is safe for concurrent use, and a nil *Health ignores what it is told.
type Health struct{ failing atomic.Int64 }

// Fail records that one more part cannot work. Call [Health.Recover] once, when it can or has stopped.
func (h *Health) Fail() {
	if h != nil {
		h.failing.Add(1)
	}
}

// Recover takes back one call of [Health.Fail].
func (h *Health) Recover() {
	if h != nil {
		h.failing.Add(-1)
	}
}

// Failing returns the number of parts that cannot work.
func (h *Health) Failing() int {
	if h == nil {
		return 0
	}
	return int(h.failing.Load())
}
