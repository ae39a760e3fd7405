package work_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work"
)

// panicsIn is an error whose method of that name panics.
type panicsIn string

func (p panicsIn) check(method string) bool {
	if string(p) == method {
		panic(p)
	}
	return false
}

func (p panicsIn) Error() string { p.check("Error"); return "its own words" }
func (p panicsIn) Unwrap() error { p.check("Unwrap"); return nil }
func (p panicsIn) Is(error) bool { return p.check("Is") }
func (p panicsIn) As(any) bool   { return p.check("As") }

type circularError struct{}

func (e *circularError) Error() string   { return "round" }
func (e *circularError) Unwrap() []error { return []error{e, e} }

type detailError struct{ detail any }

func (detailError) Error() string { return "with a detail" }

type exitingError struct{}

func (exitingError) Error() string { runtime.Goexit(); return "" }

type unprintable struct{}

func (u unprintable) String() string { panic(u) }

func TestWhateverACallbackDoesFailsOnlyThatCall(t *testing.T) {
	var nilPointer *os.PathError
	returns := func(err error) func() error { return func() error { return err } }
	for name, c := range map[string]struct {
		fn   func() error
		says string
	}{
		"a nil pointer":         {returns(nilPointer), "a nil *fs.PathError was returned as an error"},
		"a wrapped nil pointer": {returns(fmt.Errorf("open it: %w", nilPointer)), "open it: <nil>; a nil *fs.PathError"},
		"Error panics": {
			returns(panicsIn("Error")), "work_test.panicsIn cannot be used, because its Error method panics",
		},
		"Unwrap panics":            {returns(panicsIn("Unwrap")), "its own words; an error of type"},
		"Is panics":                {returns(panicsIn("Is")), "comparing it panics"},
		"As panics":                {returns(errors.Join(errBoom, panicsIn("As"))), "comparing it panics"},
		"== panics":                {returns(detailError{[]int{1}}), "with a detail"},
		"it wraps itself":          {returns(&circularError{}), "wraps itself"},
		"Error exits":              {returns(exitingError{}), "runtime.Goexit"},
		"Goexit":                   {func() error { runtime.Goexit(); return nil }, "runtime.Goexit"},
		"a panic of a nil pointer": {func() error { panic(nilPointer) }, "panic: a nil *fs.PathError"},
		"an unprintable panic": {
			func() error { panic(unprintable{}) }, "panic: a work_test.unprintable that cannot be printed",
		},
	} {
		t.Run(name, func(t *testing.T) {
			runner := newRunner(t, work.Policy{MaxAttempts: 2}, func(context.Context, int) error { return c.fn() })
			result := runner.Attempt(t.Context(), 0, 1)
			assert.Equal(t, work.Retry, result.Verdict)
			for _, err := range []error{result.Err, work.Isolate(c.fn)} {
				require.ErrorContains(t, err, c.says)
				require.ErrorIs(t, errors.Join(err), err)
				require.NotErrorIs(t, err, io.EOF)
				assert.NotErrorAs(t, err, new(*os.PathError))
			}
		})
	}
}

func TestASoundErrorIsReturnedAsItIs(t *testing.T) {
	err := &os.PathError{Op: "open", Path: "x", Err: syscall.ENOENT}
	assert.Same(t, err, work.Isolate(func() error { return err }))
	assert.NoError(t, work.Isolate(func() error { return nil }))
}

func TestAnUnsoundErrorKeepsItsMeaning(t *testing.T) {
	require.ErrorAs(t, work.Safe(detailError{[]int{1}}), new(detailError))

	var nilPointer *os.PathError
	assert.True(t, work.IsPermanent(work.Recover(func() error { return work.Permanent(nilPointer) })))

	err := work.Safe(errors.Join(nilPointer, work.Snooze(time.Hour), io.EOF))
	require.ErrorIs(t, err, io.EOF)
	delay, _ := work.SnoozeDelay(err)
	assert.Equal(t, time.Hour, delay)
}

func TestAttemptInlineReportsAGoexitWithItsStack(t *testing.T) {
	runner := newRunner(t, work.Policy{}, func(context.Context, int) error { runtime.Goexit(); return nil })
	results := make(chan work.Result)
	go runner.AttemptInline(t.Context(), 0, 1, func(result work.Result) { results <- result })
	result := <-results
	assert.Equal(t, work.Failed, result.Verdict)
	require.ErrorIs(t, result.Err, work.ErrGoexit)
	assert.Contains(t, work.Stack(result.Err), "guard_test.go")
}

func TestTheShortestAndLongestDurationsAreHonoured(t *testing.T) {
	const forever = time.Duration(math.MaxInt64)
	assert.Less(t, work.Constant(0).Delay(5), time.Microsecond)
	require.ErrorContains(t, work.Constant(-1).Validate(), "Backoff.Initial")
	assert.Equal(t, forever, work.Constant(forever).Delay(3))
	assert.Greater(t, work.Backoff{Max: forever, Factor: math.Inf(1)}.Delay(math.MaxInt), forever/2)

	synctest.Test(t, func(t *testing.T) {
		runner := newRunner(t, work.Policy{Timeout: forever}, func(ctx context.Context, _ int) error {
			return errors.Join(work.Sleep(ctx, 1000*time.Hour), work.Snooze(forever))
		})
		ctx, cancel := context.WithTimeout(t.Context(), 5000*time.Hour)
		defer cancel()
		result := runner.Do(ctx, 0)
		assert.Equal(t, work.Interrupted, result.Verdict)
		assert.NotErrorIs(t, result.Err, work.ErrTimeout)
	})
}
