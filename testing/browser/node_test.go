//go:build integration

package browser

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

// envNodeDatabase makes the test binary a node on the database that it names.
const envNodeDatabase = "JOBMILL_TEST_BROWSER_NODE"

// shortLease lets a case see a lease run out.
const shortLease = 3 * time.Second

// runNode is the node "web-2", whose charges never end. It stops when its parent closes its input.
func runNode(database string) (exitCode int) {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	if err := serveCharges(ctx, database); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func serveCharges(ctx context.Context, database string) (err error) {
	var opened store
	if pgstore.IsConnectionString(database) {
		opened, err = pgstore.Open(ctx, database, pgstore.Config{})
	} else {
		opened, err = sqlitestore.Open(ctx, database)
	}
	if err != nil {
		return err
	}
	defer opened.Close()
	q, err := queue.New(opened, queue.Config{})
	if err != nil {
		return err
	}
	worker, err := queue.NewWorker(q, queue.WorkerConfig{Name: "web-2", Lease: shortLease})
	if err != nil {
		return err
	}
	charge.Handle(worker, untilStopped)
	return worker.Run(ctx)
}

func untilStopped(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func succeed(context.Context, string) error { return nil }

// startNode runs [runNode] in a process of its own, until the case ends.
func (s *site) startNode() *os.Process {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(), envNodeDatabase+"="+s.database)
	_, err := cmd.StdinPipe()
	require.NoError(s.t, err)
	require.NoError(s.t, cmd.Start())
	s.t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may be dead already.
		_ = cmd.Wait()
	})
	return cmd.Process
}

// freeze stops a process at a moment when it holds no lock of the database.
func (s *site) freeze(process *os.Process) {
	unlock := s.lockDatabase()
	defer unlock()
	require.NoError(s.t, exec.Command("kill", "-STOP", strconv.Itoa(process.Pid)).Run())
}

// lockDatabase holds up every worker's writes, as another program's open transaction would.
func (s *site) lockDatabase() (unlock func()) {
	tx, err := s.t.openStore(s.database, time.Now).DB().Begin()
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = tx.Rollback() })
	if s.t.postgres {
		_, err = tx.Exec("LOCK " + pgstore.DefaultSchema + ".worker IN SHARE MODE")
		require.NoError(s.t, err)
	}
	return func() { require.NoError(s.t, tx.Rollback()) }
}

// serve runs a worker for charges in this process, until the case ends.
func (s *site) serve(cfg queue.WorkerConfig, handler func(context.Context, string) error) {
	cfg.Grace = time.Millisecond
	worker, err := queue.NewWorker(s.queue, cfg)
	require.NoError(s.t, err)
	charge.Handle(worker, handler)
	ended := make(chan error, 1)
	go func() { ended <- worker.Run(s.t.Context()) }()
	s.t.Cleanup(func() { assert.NoError(s.t, <-ended) })
}
