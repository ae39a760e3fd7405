package programtest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// FollowRecipe does what a page of docs/recipes tells its reader to do, in an empty directory, and compares the
// program's output with the page's. Any variables, each written NAME=VALUE, take the place of the page's own.
func FollowRecipe(t *testing.T, page string, variables ...string) {
	t.Helper()
	text, err := os.ReadFile(page)
	require.NoError(t, err)
	name, directory := strings.TrimSuffix(filepath.Base(page), ".md"), t.TempDir()
	if settings := block(string(text), "json"); settings != "" {
		require.NoError(t, os.WriteFile(filepath.Join(directory, "job.json"), []byte(settings), 0o600))
	}
	command, want, _ := strings.Cut(block(string(text), "console"), "\n")
	environment, arguments, found := strings.Cut(strings.TrimPrefix(command, "$ "), "go run .")
	require.True(t, found, "%s does not show how to run its program", page)

	var logs bytes.Buffer
	cmd := exec.CommandContext(t.Context(), Build(t, "jobs/recipes/"+name), strings.Fields(arguments)...)
	cmd.Dir, cmd.Stderr = directory, &logs
	cmd.Env = append(append(os.Environ(), strings.Fields(environment)...), variables...)
	output, err := cmd.Output()
	require.NoError(t, err, logs.String())
	assert.Equal(t, want, string(output), logs.String())
	for _, variable := range strings.Fields(environment) {
		if name, value, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "SECRET_") {
			assert.NotContains(t, logs.String(), value)
		}
	}
}

// block returns the first block of code that a page has in the given language, or "".
func block(page, language string) string {
	match := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)
	if match == nil {
		return ""
	}
	return match[1]
}
