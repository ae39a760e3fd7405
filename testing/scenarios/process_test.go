//go:build unix

// Package scenarios_test puts the queue through what only real processes can: kills, races at
// start-up, a full disk, and a second SQLite driver.
package scenarios_test

import (
	"bufio"
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const task = queue.Kind[string]("task")

const roleVariable, pathVariable = "SCENARIO_ROLE", "SCENARIO_DATABASE"

// TestMain lets the test binary play a child process.
func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		os.Exit(m.Run())
	}
	if err := play(context.Background(), role); err != nil {
		log.Fatal(err)
	}
}

func play(ctx context.Context, role string) error {
	store, err := sqlitestore.Open(ctx, os.Getenv(pathVariable))
	if err != nil {
		return err
	}
	defer store.Close()
	q, err := queue.New(store, queue.Config{})
	if err != nil {
		return err
	}
	switch role {
	case "enqueue one":
		_, err := task.Enqueue(ctx, q, "")
		return err
	case "fill the disk":
		signal.Ignore(syscall.SIGXFSZ)
		if err := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: 1 << 20}); err != nil {
			return err
		}
		fallthrough
	case "enqueue":
		produce(ctx, q)
		return nil
	}
	return drain(ctx, q)
}

// produce prints the id of each job that it is told is stored, until an error.
func produce(ctx context.Context, q *queue.Queue) {
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() {
			for {
				receipt, err := task.Enqueue(ctx, q, strings.Repeat("x", 2000))
				if err != nil {
					fmt.Println("error:", err)
					return
				}
				fmt.Println(receipt.ID)
			}
		})
	}
	callers.Wait()
}

// drain works until no job is unfinished. The job "kill" kills the process, and "freeze" stops it.
// Its lease is so long that only the operating system can tell others of its death.
func drain(ctx context.Context, q *queue.Queue) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Lease: time.Hour})
	if err != nil {
		return err
	}
	task.Handle(worker, func(ctx context.Context, payload string) error {
		if payload == "freeze" {
			fmt.Println("frozen")
			_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		}
		if payload == "kill" {
			_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
			select {}
		}
		return queue.Complete(ctx, func(tx *sql.Tx) error {
			_, err := tx.Exec(`INSERT INTO effect VALUES (?)`, payload)
			return err
		})
	})
	go func() {
		for work.Sleep(ctx, 20*time.Millisecond) == nil {
			if counts, err := q.Counts(ctx); err == nil && counts.Unfinished() == 0 {
				stop()
			}
		}
	}()
	return worker.Run(ctx)
}

type database struct {
	t    *testing.T
	path string
}

func newDatabase(t *testing.T) database {
	t.Parallel()
	return database{t, filepath.Join(t.TempDir(), "jobs.db")}
}

func (d database) child(role string) *exec.Cmd {
	cmd := exec.CommandContext(d.t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), roleVariable+"="+role, pathVariable+"="+d.path, "GORACE=atexit_sleep_ms=0")
	return cmd
}

func (d database) together(count int, role string) {
	var children sync.WaitGroup
	for range count {
		children.Go(func() {
			output, err := d.child(role).CombinedOutput()
			assert.NoError(d.t, err, "%s", output)
		})
	}
	children.Wait()
}

func (d database) open() (*sqlitestore.Store, *queue.Queue) {
	store, err := sqlitestore.Open(d.t.Context(), d.path)
	require.NoError(d.t, err)
	d.t.Cleanup(func() { require.NoError(d.t, store.Close()) })
	_, err = store.DB().Exec(`CREATE TABLE IF NOT EXISTS effect (payload TEXT)`)
	require.NoError(d.t, err)
	q, err := queue.New(store, queue.Config{})
	require.NoError(d.t, err)
	return store, q
}

func (d database) count(q *queue.Queue, state queue.State) int {
	counts, err := q.Counts(d.t.Context())
	require.NoError(d.t, err)
	return counts[state]
}

func (d database) requireStored(q *queue.Queue, ids []string) {
	require.NotEmpty(d.t, ids)
	for _, text := range ids {
		id, err := queue.ParseID(text)
		require.NoError(d.t, err)
		_, err = q.Job(d.t.Context(), id)
		require.NoError(d.t, err)
	}
}

func (d database) requireEffects(store *sqlitestore.Store, want int) {
	var rows, distinct int
	var integrity string
	require.NoError(d.t,
		store.DB().QueryRow(`SELECT count(*), count(DISTINCT payload), (SELECT * FROM pragma_integrity_check) FROM effect`).
			Scan(&rows, &distinct, &integrity))
	assert.Equal(d.t, []any{want, want, "ok"}, []any{rows, distinct, integrity})
}

func numbered(count int) (payloads []string) {
	for i := range count {
		payloads = append(payloads, fmt.Sprint(i))
	}
	return payloads
}

func TestProcessesCanCreateOneFileTogether(t *testing.T) {
	d := newDatabase(t)
	d.together(8, "enqueue one")
	_, q := d.open()
	assert.Equal(t, 8, d.count(q, queue.Ready))
}

func TestAcceptedJobsSurviveAKill(t *testing.T) {
	d := newDatabase(t)
	producer := d.child("enqueue")
	output, err := producer.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, producer.Start())
	var accepted []string
	for lines := bufio.NewScanner(output); lines.Scan(); {
		accepted = append(accepted, lines.Text())
		if len(accepted) == 300 {
			require.NoError(t, producer.Process.Kill())
		}
	}
	require.ErrorContains(t, producer.Wait(), "killed")
	_, q := d.open()
	d.requireStored(q, accepted)
}

func TestAFullDiskIsAnErrorAndLosesNothing(t *testing.T) {
	d := newDatabase(t)
	output, err := d.child("fill the disk").Output()
	require.NoError(t, err)
	var accepted []string
	for line := range strings.Lines(string(output)) {
		if strings.HasPrefix(line, "error:") {
			assert.Contains(t, line, "nothing was enqueued: the disk is full")
		} else {
			accepted = append(accepted, strings.TrimSpace(line))
		}
	}
	_, q := d.open()
	d.requireStored(q, accepted)
	assert.Equal(t, len(accepted), d.count(q, queue.Ready))
}

func TestProcessesShareOneFileWithExactlyOnceEffects(t *testing.T) {
	d := newDatabase(t)
	store, q := d.open()
	_, err := task.EnqueueMany(t.Context(), q, numbered(600))
	require.NoError(t, err)
	d.together(3, "drain")
	assert.Equal(t, 600, d.count(q, queue.Succeeded))
	d.requireEffects(store, 600)
}

func TestAJobThatKillsItsProcessFailsAlone(t *testing.T) {
	d := newDatabase(t)
	store, q := d.open()
	killer, err := task.Enqueue(t.Context(), q, "kill", queue.MaxAttempts(3))
	require.NoError(t, err)
	_, err = task.EnqueueMany(t.Context(), q, numbered(5), queue.MaxAttempts(3))
	require.NoError(t, err)

	deaths := 0
	for ; d.child("drain").Run() != nil; deaths++ {
		require.Less(t, deaths, 10)
	}
	job, err := q.Job(t.Context(), killer.ID)
	require.NoError(t, err)
	assert.Equal(t, []any{queue.Failed, 3}, []any{job.State, deaths})
	d.requireEffects(store, 5)
}

func TestAFrozenProcessKeepsItsLeaseUntilItDies(t *testing.T) {
	d := newDatabase(t)
	store, q := d.open()
	receipt, err := task.Enqueue(t.Context(), q, "freeze")
	require.NoError(t, err)
	child := d.child("drain")
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	require.True(t, bufio.NewScanner(output).Scan())
	// The child may have frozen inside a write, so nothing here writes until it is dead.
	running, err := q.Job(t.Context(), receipt.ID)
	require.NoError(t, err)
	assert.Equal(t, []any{queue.Running, false}, []any{running.State, store.Dead(running.Node)})

	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	assert.True(t, store.Dead(running.Node))
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	task.Handle(worker, func(context.Context, string) error { return nil })
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)
	job, err := q.Job(t.Context(), receipt.ID)
	require.NoError(t, err)
	assert.Equal(t, []any{queue.Succeeded, 1}, []any{job.State, job.Crashes})
	lockFiles, err := filepath.Glob(d.path + sqlitestore.WorkerFileInfix + "*")
	require.NoError(t, err)
	assert.Empty(t, lockFiles)
}
