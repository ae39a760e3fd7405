// Package programtest builds and runs the project's programs, and runs workers, for the tests of each store.
package programtest

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Build returns the path of a program, given its directory in the repository.
func Build(t *testing.T, directory string) string {
	t.Helper()
	binary := filepath.Join(t.TempDir(), filepath.Base(directory)+".exe")
	output, err := exec.Command("go", "build", "-o", binary, "github.com/jobmill/jobmill/"+directory).CombinedOutput()
	require.NoError(t, err, "%s", output)
	return binary
}

// GoSource returns the src directory of the Go installation, as a large tree that nothing changes.
func GoSource(t *testing.T) string {
	t.Helper()
	root, err := exec.Command("go", "env", "GOROOT").Output()
	require.NoError(t, err)
	source, err := filepath.EvalSymlinks(filepath.Join(strings.TrimSpace(string(root)), "src"))
	require.NoError(t, err)
	return source
}

// FilehashConnections is the most connections that filehash has for its hashes and its pass.
const FilehashConnections = 9

// FilehashTogether runs several filehash processes on one tree and database, and checks each one's manifest.
func FilehashTogether(t *testing.T, processes int, database, tree string) {
	t.Helper()
	filehash, want := Build(t, "jobs/filehash"), manifestOf(t, tree)
	var running sync.WaitGroup
	for range processes {
		running.Go(func() {
			var messages bytes.Buffer
			cmd := exec.CommandContext(t.Context(), filehash, "-Directory", tree, "-Once", "-Database", database)
			cmd.Stderr = &messages
			manifest, err := cmd.Output()
			t.Log(strings.TrimSpace(messages.String()))
			if assert.NoError(t, err) {
				assert.Equal(t, want, slices.Collect(strings.Lines(string(manifest))))
			}
		})
	}
	running.Wait()
}

func manifestOf(t *testing.T, tree string) (lines []string) {
	var names []string
	require.NoError(t, fs.WalkDir(os.DirFS(tree), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			names = append(names, name)
		}
		return err
	}))
	slices.Sort(names)
	for _, name := range names {
		content, err := os.ReadFile(filepath.Join(tree, name))
		require.NoError(t, err)
		lines = append(lines, fmt.Sprintf("%x  %s\n", sha256.Sum256(content), name))
	}
	return lines
}
