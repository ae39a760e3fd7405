// Package flowtest shows whether a flow is safe against crashes.
package flowtest

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/jobmill/jobmill/modules/queue/durable"
	"github.com/jobmill/jobmill/modules/queuetest"
)

// CrashAfterEachStep runs a scenario once as it is, and then again with a crash after each step in turn.
// Each run is a subtest with a bench of its own. The scenario sets up its fakes and its handlers,
// drives the flow and checks what came of it.
//
// Every step, sleep, wait, child and compensation gets a crash just after it is stored. Those that run a function
// also get one just before, so that the function runs twice. The crash costs the job no attempt.
// To the handler it is an error after which no step runs, and whatever it returns counts for nothing.
func CrashAfterEachStep(t *testing.T, cfg queuetest.Config, scenario func(t *testing.T, b *queuetest.Bench)) {
	t.Helper()
	play := func(t *testing.T, crash point) *path {
		p := &path{crash: crash}
		scenario(t, queuetest.New(crashing{T: t, ctx: durable.WithCrashes(t.Context(), p.pass)}, cfg))
		return p
	}
	var whole *path
	if !t.Run("no crash", func(t *testing.T) { whole = play(t, point{}) }) {
		return
	}
	if whole == nil { // The test's -run pattern has left it out, but may want one of the others.
		whole = play(t, point{})
	}
	if len(whole.points) == 0 {
		t.Fatal("flowtest: the scenario ran no step; run its flow with the bench's RunUntilIdle or Advance")
	}
	for _, crash := range whole.points {
		t.Run(crash.String(), func(t *testing.T) {
			if !slices.Contains(play(t, crash).points, crash) {
				t.Errorf("flowtest: this run never came to the step %q; give steps the same names in every run", crash.step)
			}
		})
	}
}

// point is a moment at which a flow can crash.
type point struct {
	step   string
	stored bool
}

func (p point) String() string {
	if p.stored {
		return "crash after " + p.step
	}
	return "crash before storing " + p.step
}

// path is the points that one run has come to.
type path struct {
	crash point

	mu     sync.Mutex
	points []point
}

// pass notes a point, and reports whether this is the first time at the one that crashes.
func (p *path) pass(step string, stored bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	here := point{step: step, stored: stored}
	if slices.Contains(p.points, here) {
		return false
	}
	p.points = append(p.points, here)
	return here == p.crash
}

// crashing gives a bench's worker the context that makes its flows crash.
type crashing struct {
	*testing.T
	ctx context.Context
}

func (c crashing) Context() context.Context { return c.ctx }
