package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnePassSendsOneMail(t *testing.T) {
	require.NoError(t, program().Check())
	var stdout, stderr strings.Builder
	args := []string{"-Once", "-Database", filepath.Join(t.TempDir(), "jobs.db")}
	code := program().Run(t.Context(), args, nil, &stdout, &stderr)
	require.Zero(t, code, stderr.String())
	assert.Equal(t, "welcome, ada@example.com\n", stdout.String())
}
