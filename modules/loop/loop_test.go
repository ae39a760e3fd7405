package loop_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/dig"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/work"
)

var errBroken = errors.New("broken: Password=hunter2")

// script is a job whose Inits and Runs follow lists, and succeed at once beyond them.
type script struct {
	inits   []error
	runs    []func(context.Context) error
	started time.Time
	events  []string
	logs    strings.Builder
}

func (s *script) note(event string) {
	s.events = append(s.events, fmt.Sprint(event, "@", time.Since(s.started).Seconds()))
}

func (s *script) init(context.Context) (_ loop.Job, err error) {
	s.note("init")
	if len(s.inits) > 0 {
		err, s.inits = s.inits[0], s.inits[1:]
	}
	return s, err
}

func (s *script) Run(ctx context.Context) error {
	s.note("run")
	if len(s.runs) == 0 {
		return nil
	}
	run := s.runs[0]
	s.runs = s.runs[1:]
	return run(ctx)
}

func (s *script) Close() { s.note("close") }

func takes(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return work.Sleep(ctx, d) }
}

func returns(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func TestPasses(t *testing.T) {
	type runs = []func(context.Context) error
	for name, tc := range map[string]struct {
		cfg    loop.Config
		inits  []error
		runs   runs
		events string // Until the stop at 12.5 s.
		logged string
		want   loop.Outcome // Of the error; empty for none.
	}{
		"inits at every pass and sleeps the whole pause": {
			runs: runs{takes(3 * time.Second)}, events: "init@0 run@0 close@8 init@8 run@8 close@12.5",
			logged: `msg="Job Succeeded" duration=3s`,
		},
		"inits again only when more than the period has passed": {
			cfg:    loop.Config{Pause: 4 * time.Second, ReinitializeAfter: 4 * time.Second},
			events: "init@0 run@0 run@4 close@8 init@8 run@8 run@12 close@12.5",
		},
		"a failed init skips the run and is retried": {
			cfg: loop.Config{ReinitializeAfter: time.Hour}, inits: []error{errBroken},
			events: "init@0 init@5 run@5 run@10 close@12.5", logged: `ERROR msg="Job Failed to Initialize"`,
		},
		"failures never end a continuous loop": {
			cfg:    loop.Config{ReinitializeAfter: time.Hour},
			runs:   runs{returns(work.Permanent(errBroken)), func(context.Context) error { panic("oh") }},
			events: "init@0 run@0 run@5 run@10 close@12.5", logged: `error="panic: oh" stack=`,
		},
		"once": {cfg: loop.Config{Once: true}, events: "init@0 run@0 close@0"},
		"once, failed init": {
			cfg: loop.Config{Once: true}, inits: []error{errBroken}, events: "init@0", want: loop.FailedToInitialize,
		},
		"once, failed run": {
			cfg: loop.Config{Once: true}, runs: runs{returns(errBroken)}, events: "init@0 run@0 close@0",
			want: loop.FailedToRun,
		},
		"once, interrupted": {
			cfg: loop.Config{Once: true}, runs: runs{takes(time.Hour)}, events: "init@0 run@0 close@12.5",
			want: loop.Interrupted,
		},
		"once, timed out": {
			cfg: loop.Config{Once: true, Timeout: time.Second}, runs: runs{takes(time.Hour)},
			events: "init@0 run@0 close@1", want: loop.FailedToRun,
		},
		"once, snoozed": {
			cfg: loop.Config{Once: true}, runs: runs{returns(work.Snooze(time.Second))},
			events: "init@0 run@0 close@1 init@1 run@1 close@1",
		},
		"once, snoozed away": {
			cfg: loop.Config{Once: true}, runs: runs{returns(work.Snooze(time.Hour))},
			events: "init@0 run@0 close@12.5", want: loop.Interrupted,
		},
		"grace lets the pass finish": {
			cfg: loop.Config{Once: true, Grace: 5 * time.Second}, runs: runs{takes(15 * time.Second)},
			events: "init@0 run@0 close@15",
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := &script{inits: tc.inits, runs: tc.runs, started: time.Now()}
				tc.cfg.Telemetry.Logger = slog.New(slog.NewTextHandler(&s.logs, nil))
				l, err := loop.New(s.init, tc.cfg)
				require.NoError(t, err)
				ctx, cancel := context.WithTimeout(t.Context(), 12500*time.Millisecond)
				defer cancel()

				var got loop.Outcome
				if err := l.Run(ctx); err != nil {
					failed, ok := errors.AsType[*loop.PassError](err)
					require.True(t, ok)
					got = failed.Outcome
				}
				assert.Equal(t, tc.want, got)
				assert.Equal(t, tc.events, strings.Join(s.events, " "))
				assert.Contains(t, s.logs.String(), tc.logged+string(tc.want))
				assert.NotContains(t, s.logs.String(), "hunter2")
			})
		})
	}
}

func TestInitContextLastsAsLongAsItsJob(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var contexts []context.Context
	l, err := loop.New(func(initCtx context.Context) (loop.Job, error) {
		contexts = append(contexts, initCtx)
		return loop.JobFunc(func(context.Context) error {
			require.NoError(t, initCtx.Err())
			if len(contexts) == 2 {
				require.Error(t, contexts[0].Err())
				stop()
			}
			return nil
		}), nil
	}, loop.Config{Pause: 1, Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}})
	require.NoError(t, err)
	require.NoError(t, l.Run(ctx))
	assert.Error(t, contexts[1].Err())
}

func TestNewNamesTheBadField(t *testing.T) {
	_, err := loop.New((&script{}).init, loop.Config{Pause: -1})
	require.ErrorContains(t, err, "Pause is -1ns")
	_, err = loop.New(nil, loop.Config{})
	require.ErrorContains(t, err, "init is nil")
}

func parse(t *testing.T, line string) *argparse.Args {
	t.Helper()
	args, err := argparse.Parse(strings.Fields(line))
	require.NoError(t, err)
	return args
}

func TestPauseFromArguments(t *testing.T) {
	for _, tc := range []struct {
		given, defaults string
		want            time.Duration
	}{
		{"", "", 5 * time.Second},
		{"-Sleep 0", "", 1},
		{"-Interval 600", "", 10 * time.Minute},
		{"-Interval 600 -Sleep 30", "", 30 * time.Millisecond},
		{"", "-Interval 60", time.Minute},
		{"-Sleep 30", "-Interval 60", 30 * time.Millisecond},
		{"-Interval 2", "-Sleep 30", 2 * time.Second},
	} {
		cfg, err := loop.ConfigFromArgs(parse(t, tc.given).WithDefaults(parse(t, tc.defaults)))
		require.NoError(t, err)
		assert.Equal(t, tc.want, cfg.Pause, tc)
	}
	for line, want := range map[string]string{
		"-Once yes": "-Once must be true or false", "-Sleep -1": "-Sleep needs a value",
		"-Interval 1.5": "-Interval must be",
	} {
		_, err := loop.ConfigFromArgs(parse(t, line))
		require.ErrorContains(t, err, want)
	}
}

func TestProvide(t *testing.T) {
	s, c := &script{}, dig.New()
	require.NoError(t, c.Provide(func() (*argparse.Args, loop.Init, work.Telemetry) {
		return parse(t, "-Once -ReinitializeAfterSeconds 7200"), s.init, work.Telemetry{
			Logger: slog.New(slog.DiscardHandler),
		}
	}))
	require.NoError(t, loop.Provide(c))
	require.NoError(t, c.Invoke(func(l *loop.Loop, cfg loop.Config) error {
		assert.Equal(t, 2*time.Hour, cfg.ReinitializeAfter)
		return l.Run(t.Context())
	}))
	assert.Len(t, s.events, 3)
}

// exitingJob ends its goroutine in each method.
type exitingJob struct{}

func (exitingJob) Run(context.Context) error { runtime.Goexit(); return nil }
func (exitingJob) Close()                    { runtime.Goexit() }

func TestNoCallbackEndsTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var logs strings.Builder
		l, err := loop.New(func(context.Context) (loop.Job, error) { return exitingJob{}, nil }, loop.Config{
			Telemetry: work.Telemetry{Logger: slog.New(slog.NewTextHandler(&logs, nil))},
			OnInit:    func(error) { panic("oh") },
			OnPass:    func(loop.Pass) { runtime.Goexit() },
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
		defer cancel()
		require.NoError(t, l.Run(ctx))
		for _, message := range []string{"Job Failed to Run", "OnInit failed", "OnPass failed", "did not close cleanly"} {
			assert.Equal(t, 3, strings.Count(logs.String(), message), message)
		}
	})
}
