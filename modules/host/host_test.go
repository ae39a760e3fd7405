package host_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/argparse"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/work/redact"
)

type outcome struct {
	code           int
	stdout, stderr string
}

// run runs a program named "demo". Words of line like A=B before the first argument are its environment.
func run(ctx context.Context, line string, newJob any, providers ...any) outcome {
	args, env := strings.Fields(line), map[string]string{}
	for len(args) > 0 && args[0][0] != '-' && strings.Contains(args[0], "=") {
		name, value, _ := strings.Cut(args[0], "=")
		env[name], args = value, args[1:]
	}
	var stdout, stderr strings.Builder
	code := host.New(newJob, append(providers, host.Name("demo"))...).Run(ctx, args,
		func(name string) string { return env[name] }, &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func returning(err error) loop.JobFunc { return func(context.Context) error { return err } }

func idleJob() loop.Job { return returning(nil) }

type (
	database struct{}
	mailer   struct{}
	options  struct {
		Directory string `arg:",required,literal" help:"the tree to read"`
		Slots     int    `min:"1"`
	}
)

func newMailer(*database) *mailer { return &mailer{} }

func exit(context.Context) error { runtime.Goexit(); return nil }

type panickingOptions struct{}

func (panickingOptions) Validate() error { panic("oh") }

func TestExitCodes(t *testing.T) {
	broken := errors.New("broken")
	for name, tc := range map[string]struct {
		newJob    any
		providers []any
		code      int
		stderr    string
	}{
		"success":     {idleJob, nil, 0, `msg="Job Succeeded"`},
		"run fails":   {func() loop.Job { return returning(broken) }, nil, 1, `msg="Job Failed to Run"`},
		"init fails":  {func() (loop.Job, error) { return nil, broken }, nil, 1, `msg="Job Failed to Initialize"`},
		"init panics": {func() loop.Job { panic("oh") }, nil, 1, `error="panic: oh" stack=`},
		"nil job":     {func() loop.JobFunc { return nil }, nil, 1, "returned a nil loop.JobFunc"},
		"a dependency fails": {
			func(*mailer) loop.Job { return idleJob() },
			[]any{newMailer, func() (*database, error) { return nil, broken }}, 1, " error=broken\n",
		},
		"a check fails":   {idleJob, []any{member(host.Checks, returning(broken))}, 1, `msg="Job Failed to Initialize"`},
		"a closer fails":  {idleJob, []any{member(host.Closers, returning(broken))}, 1, "stage=closers error=broken"},
		"a flusher fails": {idleJob, []any{member(host.Flushers, returning(broken))}, 0, "telemetry was not sent"},
		"a service cannot be built": {
			idleJob, []any{host.Add(host.Workers, func() (func(context.Context) error, error) { return nil, broken })},
			1, " error=broken\n",
		},
		"a check exits":   {idleJob, []any{member(host.Checks, exit)}, 1, "runtime.Goexit"},
		"a closer exits":  {idleJob, []any{member(host.Closers, exit)}, 1, "runtime.Goexit"},
		"a service exits": {idleJob, []any{member(host.Support, exit)}, 1, "runtime.Goexit"},
		"Validate panics": {idleJob, []any{argparse.Declare(panickingOptions{})}, 1, "panic: oh"},
		"a nil pointer as the error": {
			func(*database) loop.Job { return idleJob() },
			[]any{func() (*database, error) { return nil, (*os.PathError)(nil) }}, 1, "a nil *fs.PathError",
		},
		"no constructor":  {3, nil, 1, "demo: the job's constructor is a int"},
		"no Run method":   {func() *mailer { return nil }, nil, 1, "has no method Run"},
		"bad provider":    {idleJob, []any{"x"}, 1, "demo: a provider is a string"},
		"bad group":       {idleJob, []any{member("worker", nil)}, 1, "the group worker is unknown"},
		"bad member":      {idleJob, []any{host.Add(host.Workers, newMailer)}, 1, "must return a func"},
		"bad default":     {idleJob, []any{host.Defaults("-Slep", "1")}, 1, "host.Defaults: argument -Slep is unknown"},
		"a cycle of deps": {idleJob, []any{newMailer, func(*mailer) *database { return nil }}, 1, "cycle"},
	} {
		t.Run(name, func(t *testing.T) {
			got := run(t.Context(), "-Once", tc.newJob, tc.providers...)
			assert.Equal(t, tc.code, got.code)
			assert.Contains(t, got.stderr, tc.stderr)
			assert.Empty(t, got.stdout)
		})
	}
}

func TestMissingDependencyEndsEvenAContinuousJob(t *testing.T) {
	newJob := func(*mailer) loop.Job { return idleJob() }
	got := run(t.Context(), "", newJob, newMailer)
	assert.Equal(t, 1, got.code)
	assert.Regexp(t, `^demo: nothing provides \*host_test.database
  needed by \S+host_test.newMailer \(.*host_test.go:\d+\)
  pass its constructor, or its module's Provide, to host.Main
$`, got.stderr)

	require.ErrorContains(t, host.New(newJob).Check(), "nothing provides *host_test.mailer")
	require.NoError(t, host.New(newJob, newMailer, func() *database { panic("a dry run calls nothing") }).Check())
}

func TestHelp(t *testing.T) {
	got := run(t.Context(), "-Help -Slots x", func() loop.Job { panic("not built") },
		argparse.Declare(options{Slots: 10}), host.About("Reads a tree."), host.Defaults("-Sleep", "250"))
	assert.Equal(t, 0, got.code)
	assert.Empty(t, got.stderr)
	assert.Regexp(t, `(?s)^Reads a tree.\n\nUsage: demo .*Arguments:\n  -Directory text +the tree to read \(required\)\n`+
		`  -Slots integer +\(default 10\)\n.*-Once .*\(default 250\)`, got.stdout)
}

func TestBadCommandLines(t *testing.T) {
	for line, want := range map[string]string{
		"-Directory":             "demo: -Directory needs a value",
		"-Directory d hunter2":   "demo: word 3 of the command line is a value with no name",
		"-Directory d -Once yes": "demo: -Once must be true or false\ndemo: -Help lists the arguments\n",
		"-Directry hunter2": "demo: -Directory is required: the tree to read\ndemo: " +
			"argument -Directry is unknown; the nearest known one is -Directory\n",
	} {
		got := run(t.Context(), line, idleJob, argparse.Declare(options{}))
		assert.Equal(t, 1, got.code)
		assert.Contains(t, got.stderr, want)
		assert.NotContains(t, got.stderr, "hunter2")
	}
}

func TestConstructorsGetArgumentsAndTheEnvironment(t *testing.T) {
	got := run(t.Context(), "HOME=/h -Directory d -once -Slot 3",
		func(o options, l loop.Arguments, getenv argparse.Getenv) loop.Job {
			assert.Equal(t, options{"d", 10}, o)
			assert.True(t, l.Once)
			assert.Equal(t, "/h", getenv("HOME"))
			return idleJob()
		}, argparse.Declare(options{Slots: 10}), host.Defaults("-LogLevel", "warn"))
	assert.Equal(t, 0, got.code)
	assert.Regexp(t, `^time=\S+ level=WARN msg="argument -Slot is unknown; the nearest known one is -Slots".*\n$`,
		got.stderr)
}

func TestLogsHideSecretsAndControls(t *testing.T) {
	got := run(t.Context(), "-Once", func(log *slog.Logger, secrets *redact.Secrets) loop.Job {
		secrets.Add("hunter2")
		log.Info("got hunter2", "file", "a\x1b[2J\nb")
		return returning(errors.New("login as hunter2"))
	})
	assert.Contains(t, got.stderr, `msg="got ***"`)
	assert.Contains(t, got.stderr, `file="a\x1b[2J\nb"`)
	assert.NotContains(t, got.stderr, "hunter2")
}
