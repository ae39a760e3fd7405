//go:build integration

package pgqueue

import (
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/testing/programtest"
)

func TestFourFilehashProcessesShareATree(t *testing.T) {
	wire, proxied := proxy(t, newDatabase(t))
	programtest.FilehashTogether(t, 4, proxied, programtest.GoSource(t))
	assert.LessOrEqual(t, wire.Peak.Load(), int64(4*(pgstore.MaxConnections+programtest.FilehashConnections)))
}

func TestTheCommandTakesAURL(t *testing.T) {
	address, jobmill := newDatabase(t), programtest.Build(t, "cmd/jobmill")
	run := func(args ...string) string {
		output, err := exec.CommandContext(t.Context(), jobmill, append(args, "--db", address)...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		return string(output)
	}
	assert.Regexp(t, `(?s)server_version.*The queue works on this database`, run("verify"))
	db := plainPool(t, address)
	assert.Zero(t, number(t, db, "SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'jobmill%'"))

	execute(t, db, run("migrate", "--print", "--schema", "jobs"))
	assert.Contains(t, run("migrate", "--schema", "jobs"), "the PostgreSQL schema jobs already has format 3")
	run("enqueue", "mail", `"hello"`, "--schema", "jobs")
	assert.Contains(t, run("jobs", "list", "--schema", "jobs"), "ready  mail")
}

func TestTheRecipeForMovingToAServer(t *testing.T) {
	programtest.FollowRecipe(t, "../../docs/recipes/server.md", "DATABASE_URL="+newDatabase(t))
}

// soak runs the soak, and returns all that it has printed.
func soak(t *testing.T, args ...string) (string, error) {
	if runtime.GOOS != "linux" {
		t.Skip("the soak needs Linux")
	}
	output, err := exec.CommandContext(t.Context(), programtest.Build(t, "testing/soak"), args...).CombinedOutput()
	t.Logf("%s", output)
	return string(output), err
}

func TestAShortSoak(t *testing.T) {
	env.Cluster(t) // It skips the test on a machine that cannot start a server.
	output, err := soak(t, "-crashes", "3", "-jobs", "30000", "-kills", "100", "-pace", "100ms")
	require.NoError(t, err)
	assert.Contains(t, output, "crashes:3")
}

func TestTheSoakCatchesPlantedBugs(t *testing.T) {
	for bug, want := range map[string]string{
		"order":       "the jobs of a key ran out of order",
		"step":        "a stored step ran again",
		"signal":      "a signal was lost",
		"transaction": "a transactional step did not happen once",
		"undo":        "compensations did not run in order",
	} {
		t.Run(bug, func(t *testing.T) {
			output, err := soak(t, "-postgres", newDatabase(t), "-jobs", "1000", "-kills", "0", "-pace", "300ms", "-plant", bug)
			require.Error(t, err)
			assert.Contains(t, output, want)
		})
	}
}
