package durable

import "context"

// Crashes is asked after each step whether the attempt is to crash there. It is asked once the step is stored,
// and for a function also before that.
type Crashes func(step string, stored bool) bool

type crashesKey struct{}

// WithCrashes returns a context under which a worker's flows crash where crashes says. It is for tests.
func WithCrashes(ctx context.Context, crashes Crashes) context.Context {
	return context.WithValue(ctx, crashesKey{}, crashes)
}

// crashAt returns [ErrCrashed] if the attempt crashes here, or has crashed. Nothing more is stored of it.
func (r *Run) crashAt(step string, stored bool) error {
	if r.crashes == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.crashed = r.crashed || r.crashes(step, stored)
	if !r.crashed {
		return nil
	}
	r.halt = ErrCrashed
	return ErrCrashed
}
