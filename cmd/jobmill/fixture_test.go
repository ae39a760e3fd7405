package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const mail = queue.Kind[string]("mail")

// shell runs commands in this process.
type shell struct {
	*testing.T
	env      map[string]string
	stdin    io.Reader
	terminal bool
}

type result struct {
	code        int
	out, stderr string
}

// newShell names a database that does not exist yet.
func newShell(t *testing.T) *shell {
	return &shell{
		T: t, env: map[string]string{"JOBMILL_DB": filepath.Join(t.TempDir(), "jobs.db")}, stdin: strings.NewReader(""),
	}
}

func (s *shell) runTo(ctx context.Context, stdout, stderr io.Writer, args ...string) int {
	c := newConsole(s.stdin, stdout, stderr)
	c.stdinIsTerminal = s.terminal
	return newApp(func(name string) string { return s.env[name] }, c).run(ctx, args)
}

func (s *shell) run(args ...string) result {
	var stdout, stderr bytes.Buffer
	code := s.runTo(s.Context(), &stdout, &stderr, args...)
	return result{code, stdout.String(), stderr.String()}
}

// ok returns stdout.
func (s *shell) ok(args ...string) string {
	s.Helper()
	r := s.run(args...)
	require.Zero(s, r.code, "%v: %s", args, r.stderr)
	return r.out
}

// fails returns stderr.
func (s *shell) fails(args ...string) string {
	s.Helper()
	r := s.run(args...)
	require.Equal(s, 1, r.code, "%v: %s", args, r.out)
	return r.stderr
}

// start runs a command until stop, which returns its exit code.
func (s *shell) start(stderr io.Writer, args ...string) (stdout io.Reader, stop func() int) {
	ctx, cancel := context.WithCancel(s.Context())
	reader, writer := io.Pipe()
	code := make(chan int, 1)
	go func() {
		code <- s.runTo(ctx, writer, stderr, args...)
		writer.Close()
	}()
	return reader, func() int {
		cancel()
		_, _ = io.Copy(io.Discard, reader)
		return <-code
	}
}

func decode[T any](s *shell, args ...string) (value T) {
	s.Helper()
	require.NoError(s, json.Unmarshal([]byte(s.ok(append(args, "--json")...)), &value))
	return value
}

func (s *shell) queue(prefix string) *queue.Queue {
	store, err := sqlitestore.Open(s.Context(), s.env["JOBMILL_DB"])
	require.NoError(s, err)
	s.Cleanup(func() { require.NoError(s, store.Close()) })
	q, err := queue.New(store, queue.Config{
		Prefix: prefix, Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)},
	})
	require.NoError(s, err)
	return q
}

func (s *shell) add(q *queue.Queue, payload string, options ...queue.Option) string {
	receipt, err := mail.Enqueue(s.Context(), q, payload, options...)
	require.NoError(s, err)
	return receipt.ID.String()
}

// failAll fails each ready job, with its payload as its log, progress and error.
func (s *shell) failAll(q *queue.Queue) {
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(s, err)
	mail.Handle(worker, func(ctx context.Context, text string) error {
		queue.Log(ctx).Info(text)
		queue.SetProgress(ctx, 0.5, text)
		return work.Permanent(errors.New(text))
	})
	_, err = worker.RunUntilIdle(s.Context())
	require.NoError(s, err)
}

func (s *shell) counts() map[string]int { return decode[map[string]int](s, "stats") }

// readerFunc lets a test act at the moment that a command reads.
type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
