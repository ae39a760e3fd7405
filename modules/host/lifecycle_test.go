package host_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/work"
)

func member(group host.Group, run func(context.Context) error) any {
	return host.Add(group, func() func(context.Context) error { return run })
}

// timeline records events with their fake time.
type timeline struct {
	start  time.Time
	mu     sync.Mutex
	events []string
}

// inBubble runs test with a context that ends after stopAfter.
func inBubble(t *testing.T, stopAfter time.Duration, test func(context.Context, *testing.T, *timeline)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), stopAfter)
		defer cancel()
		test(ctx, t, &timeline{start: time.Now()})
	})
}

func (l *timeline) note(event string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, fmt.Sprint(event, "@", time.Since(l.start).Seconds()))
}

func (l *timeline) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.events, " ")
}

func (l *timeline) step(event string) loop.JobFunc {
	return func(ctx context.Context) error {
		l.note(event)
		return ctx.Err()
	}
}

// service takes a second to drain.
func (l *timeline) service(event string) loop.JobFunc {
	return func(ctx context.Context) error {
		<-ctx.Done()
		time.Sleep(time.Second)
		return l.step(event)(ctx)
	}
}

type closer struct {
	loop.JobFunc
	close func()
}

func (c *closer) Close() error {
	c.close()
	return nil
}

func TestShutdownGoesStageByStage(t *testing.T) {
	inBubble(t, time.Second, func(ctx context.Context, t *testing.T, l *timeline) {
		got := run(ctx, "", func() loop.Job { return l.service("loop") },
			member(host.Flushers, l.step("flusher")), member(host.Closers, l.step("closer")), member(host.Support,
				l.service("support")),
			member(host.Workers, l.service("worker")), member(host.Channels, l.service("channel")),
			member(host.Sources, nil))
		assert.Equal(t, 0, got.code, got.stderr)
		assert.Equal(t, "loop@2 channel@3 worker@4 support@5 closer@5 flusher@5", l.String())
	})
}

func TestWorkersReleaseTheirJobsThoughEarlierStagesHang(t *testing.T) {
	inBubble(t, time.Second, func(ctx context.Context, t *testing.T, l *timeline) {
		hang := func(context.Context) error { return work.Sleep(t.Context(), time.Hour) }
		got := run(ctx, "", func() loop.JobFunc { return hang }, member(host.Channels, hang),
			member(host.Flushers, l.step("flushed")),
			member(host.Workers, func(ctx context.Context) error {
				handlers, release := work.WithGrace(ctx, time.Hour)
				defer release()
				<-handlers.Done()
				l.note("cancelled")
				time.Sleep(1900 * time.Millisecond)
				l.note("released")
				return nil
			}))
		assert.Equal(t, 1, got.code)
		assert.Equal(t, "cancelled@22 released@23.9 flushed@23.9", l.String())
		assert.Contains(t, got.stderr, `stage=sources error="it did not stop in time`)
		assert.NotContains(t, got.stderr, "stage=workers")
	})
}

func TestNothingOutlastsTheDeadline(t *testing.T) {
	inBubble(t, time.Second, func(ctx context.Context, t *testing.T, l *timeline) {
		hang := func(context.Context) error { return work.Sleep(t.Context(), time.Hour) }
		got := run(ctx, "-ShutdownTimeoutSeconds 2", idleJob, member(host.Workers, hang), member(host.Closers, hang),
			member(host.Flushers, hang))
		assert.Equal(t, 1, got.code)
		assert.Equal(t, 3*time.Second, time.Since(l.start))
	})
}

func TestAFailedServiceEndsTheProcess(t *testing.T) {
	inBubble(t, time.Hour, func(ctx context.Context, t *testing.T, l *timeline) {
		got := run(ctx, "", idleJob, member(host.Workers, l.service("worker")),
			member(host.Sources, func(context.Context) error { panic("oh") }))
		assert.Equal(t, 1, got.code)
		assert.Equal(t, "worker@1", l.String())
		assert.Contains(t, got.stderr, `stage=sources error="panic: oh"`)
	})
}

func TestInitRebuildsTheJobAndNothingElse(t *testing.T) {
	type pool struct{ closer }
	type client struct{ closer }
	inBubble(t, 7*time.Second, func(ctx context.Context, t *testing.T, l *timeline) {
		got := run(ctx, "",
			func(context.Context, *client, io.Closer) *closer {
				l.note("init")
				return &closer{l.step("run"), func() { l.note("close") }}
			},
			func(context.Context) *pool { return &pool{closer{close: func() { l.note("close-pool") }}} },
			func(p *pool) io.Closer { return p },
			func(*pool) *client { return &client{closer{close: func() { l.note("close-client") }}} },
			member(host.Checks, l.step("check")))
		assert.Equal(t, 0, got.code, got.stderr)
		assert.Equal(t, "check@0 init@0 run@0 close@5 check@5 init@5 run@5 close@7 close-client@7 close-pool@7", l.String())
	})
}

func TestOnlySupportStartsBeforeTheFirstGoodInit(t *testing.T) {
	inBubble(t, 12*time.Second, func(ctx context.Context, t *testing.T, l *timeline) {
		check := member(host.Checks, func(context.Context) error {
			if time.Since(l.start) == 0 {
				return errors.New("not yet")
			}
			return nil
		})
		got := run(ctx, "", nil, check, member(host.Support, l.step("support")),
			func() loop.JobFunc { return l.step("worker") }, host.Serve[loop.JobFunc](host.Workers))
		assert.Equal(t, 0, got.code)
		assert.Equal(t, "support@0 worker@5", l.String())
		assert.NotContains(t, got.stderr, "Job Succeeded")
	})
}

func TestOnceWithoutAJobRunsTheChecksAlone(t *testing.T) {
	inBubble(t, time.Hour, func(ctx context.Context, t *testing.T, l *timeline) {
		got := run(ctx, "-Once", nil, member(host.Checks, l.step("check")), member(host.Workers, l.step("worker")))
		assert.Equal(t, 0, got.code)
		assert.Equal(t, "check@0", l.String())

		got = run(ctx, "", nil)
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.stderr, "there is nothing to run")
	})
}

func TestAnInterruptedOnceIsAFailure(t *testing.T) {
	inBubble(t, time.Second, func(ctx context.Context, t *testing.T, l *timeline) {
		got := run(ctx, "-Once", func() loop.Job { return l.service("loop") })
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.stderr, "Job Interrupted")
	})
}
