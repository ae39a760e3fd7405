//go:build unix

package docs_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestUseDoesNotAdviseWhatItDoesItself(t *testing.T) {
	script, err := filepath.Abs("../../scripts/use.sh")
	require.NoError(t, err)
	use := exec.CommandContext(t.Context(), "bash", script)
	use.Dir = t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(use.Dir, "main.go"), []byte("package main\n\nfunc main() {}\n"), 0o600))
	output, err := use.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Contains(t, string(output), "creating new go.mod")
	assert.NotContains(t, string(output), "go mod tidy")
}
