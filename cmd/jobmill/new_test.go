package main

import (
	"go/format"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/mod/modfile"
)

// The job is built and run by scripts/outside.sh, since that needs modules fetched.
func TestNewWritesAModule(t *testing.T) {
	s, root := newShell(t), t.TempDir()
	write := func(name string, flags ...string) *modfile.File {
		assert.Contains(t, s.ok(append([]string{"new", filepath.Join(root, name), "--no-fetch"}, flags...)...),
			"go mod tidy")
		source, err := os.ReadFile(filepath.Join(root, name, "main.go"))
		require.NoError(t, err)
		formatted, err := format.Source(source)
		require.NoError(t, err)
		assert.Equal(t, string(formatted), string(source))
		text, err := os.ReadFile(filepath.Join(root, name, "go.mod"))
		require.NoError(t, err)
		parsed, err := modfile.Parse("go.mod", text, nil)
		require.NoError(t, err)
		return parsed
	}
	cloned := write("mailer", "--clone", "../..")
	assert.Equal(t, "example.com/mailer", cloned.Module.Mod.Path)
	assert.FileExists(t, filepath.Join(cloned.Replace[0].New.Path, "go.mod"))
	assert.NoFileExists(t, filepath.Join(root, "mailer", "go.work"))

	require.NoError(t, os.WriteFile(filepath.Join(root, "go.work"), nil, 0o600))
	untagged := write("my job", "--clone", "", "--module", "shop.example/job")
	assert.Empty(t, untagged.Replace)
	assert.NotEmpty(t, untagged.Exclude)
	assert.FileExists(t, filepath.Join(root, "my job", "go.work"))

	assert.Contains(t, s.fails("new", filepath.Join(root, "mailer")), "not empty")
	assert.Contains(t, s.fails("new", filepath.Join(root, "a b")), "--module")
	assert.Contains(t, s.fails("new", filepath.Join(root, "x"), "--clone", root), "not a clone")
	assert.NoDirExists(t, filepath.Join(root, "x"))
}
