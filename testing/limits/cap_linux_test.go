package limits

import (
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const childVariable = "JOBMILL_TEST_CAPPED"

// allowance is how much memory a child may take beyond what it starts with.
func allowance() uint64 {
	if build, ok := debug.ReadBuildInfo(); ok &&
		slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return 1024 << 20 // The race detector keeps a larger shadow of the heap.
	}
	return 256 << 20
}

func dataSize(t *testing.T) uint64 {
	status, err := os.ReadFile("/proc/self/status")
	require.NoError(t, err)
	size, err := strconv.ParseUint(string(regexp.MustCompile(`VmData:\s*(\d+) kB`).FindSubmatch(status)[1]), 10, 64)
	require.NoError(t, err)
	return size << 10
}

// inChild runs the calling test again in a capped process, where it calls body.
func inChild(t *testing.T, body func(*testing.T)) (output string, err error) {
	if os.Getenv(childVariable) == "" {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.v", "-test.timeout=2m")
		child.Env = append(os.Environ(), childVariable+"=1", "GOMAXPROCS=2", "GORACE=atexit_sleep_ms=0")
		text, err := child.CombinedOutput()
		return string(text), err
	}
	limit := dataSize(t) + allowance()
	require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: limit, Max: limit}))
	body(t)
	// Linux refuses Go's heap only the step after the one that crosses the limit. The heap's mapping never shrinks.
	require.LessOrEqual(t, dataSize(t), limit, "out of memory")
	return "--- PASS: " + t.Name(), nil
}

func capped(t *testing.T, body func(*testing.T)) {
	output, err := inChild(t, body)
	require.NoError(t, err, "%.4000s", output)
	require.Contains(t, output, "--- PASS: "+t.Name())
}

func TestTheCapEndsAGreedyProcess(t *testing.T) {
	output, err := inChild(t, func(*testing.T) {
		debug.SetGCPercent(-1) // A collector that is refused memory may crash without saying why.
		runtime.KeepAlive(make([]byte, allowance()+64<<20))
	})
	require.Error(t, err)
	require.Regexp(t, "out of memory|cannot allocate|failed to allocate|pthread_create failed", output)
}
