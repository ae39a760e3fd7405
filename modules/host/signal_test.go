//go:build unix

package host_test

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
)

const drainVariable = "HOST_TEST_DRAIN"

// TestMain doubles as the program under test: a job that takes as long to drain as it is told.
func TestMain(m *testing.M) {
	if drain, err := time.ParseDuration(os.Getenv(drainVariable)); err == nil {
		host.Main(func() loop.JobFunc {
			return func(ctx context.Context) error {
				fmt.Println("running")
				<-ctx.Done()
				fmt.Println("draining")
				time.Sleep(drain)
				return nil
			}
		})
	}
	m.Run()
}

func TestTheFirstSignalDrainsAndTheSecondExits(t *testing.T) {
	for drain, want := range map[string]int{"0s": host.ExitSuccess, "1h": host.ExitFailure} {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-ShutdownTimeoutSeconds", "7200")
		cmd.Env = []string{drainVariable + "=" + drain, "GORACE=atexit_sleep_ms=0"}
		stdout, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		lines := bufio.NewScanner(stdout)

		require.True(t, lines.Scan())
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.True(t, lines.Scan())
		assert.Equal(t, "draining", lines.Text())
		if want == host.ExitFailure {
			require.NoError(t, cmd.Process.Signal(os.Interrupt))
		}
		_ = cmd.Wait() // The exit code says it all.
		assert.Equal(t, want, cmd.ProcessState.ExitCode())
	}
}
