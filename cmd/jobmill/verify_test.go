package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestVerifyLeavesNothingBehind(t *testing.T) {
	s := newShell(t)
	assert.Regexp(t, `(?s)^SQLite.*\nok +Nodes that share a backlog.*The queue works on this database`, s.ok("verify"))
	left, err := os.ReadDir(filepath.Dir(s.env["JOBMILL_DB"]))
	require.NoError(t, err)
	assert.Empty(t, left)
}
