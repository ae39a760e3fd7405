//go:build integration

package sqlqueue

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/testing/programtest"
)

func TestFourFilehashProcessesShareATree(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d, tree := newDatabase(t, snapshotReads), t.TempDir()
		write := func(name, content string) {
			require.NoError(t, os.WriteFile(filepath.Join(tree, name), []byte(content), 0o600))
		}
		for _, name := range []string{"a", "A", "a b", "é'", "gone"} {
			write(name, name)
		}
		for i := range 1000 {
			write(fmt.Sprint(i), fmt.Sprint(i))
		}
		programtest.FilehashTogether(t, 4, d.proxied, tree)
		write("a", "changed")
		require.NoError(t, os.Remove(filepath.Join(tree, "gone")))
		programtest.FilehashTogether(t, 4, d.proxied, tree)
		assert.LessOrEqual(t, d.proxy.Peak.Load(), int64(4*(sqlserverstore.MaxConnections+programtest.FilehashConnections)))
	})
}

func TestVerifyPassesAndLeavesNothingBehind(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		d := newDatabase(t, snapshotReads)
		output, err := exec.CommandContext(t.Context(), programtest.Build(t, "cmd/jobmill"),
			"verify", "--db", d.proxied).CombinedOutput()
		t.Logf("%s", output)
		require.NoError(t, err)
		assert.Contains(t, string(output), "The queue works on this database.")
		var schemas int
		require.NoError(t, d.SQL().QueryRow(`SELECT COUNT(*) FROM sys.schemas WHERE name LIKE 'jobmill%'`).Scan(&schemas))
		assert.Zero(t, schemas)
	})
}
