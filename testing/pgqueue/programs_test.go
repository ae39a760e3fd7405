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

func TestAShortSoak(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the soak needs Linux")
	}
	soak := exec.CommandContext(t.Context(), programtest.Build(t, "testing/soak"), "-postgres", newDatabase(t),
		"-jobs", "30000", "-kills", "100", "-pace", "100ms")
	soak.Stdout, soak.Stderr = t.Output(), t.Output()
	require.NoError(t, soak.Run())
}

func TestTheSoakCatchesJobsOutOfOrder(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the soak needs Linux")
	}
	args := []string{"-postgres", newDatabase(t), "-jobs", "1000", "-kills", "3", "-pace", "300ms", "-plant", "order"}
	output, err := exec.CommandContext(t.Context(), programtest.Build(t, "testing/soak"), args...).CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "the jobs of a key ran out of order")
}
