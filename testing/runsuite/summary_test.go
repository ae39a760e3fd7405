package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSummary(t *testing.T) {
	const skipped = `{"Action":"output","Package":"x/p","Test":"TestB","Output":"    b_test.go:1: sqlserver was left out by name\n"}
{"Action":"output","Package":"x/p","Test":"TestB","Output":"--- SKIP: TestB\n"}
{"Action":"skip","Package":"x/p","Test":"TestB"}
{"Action":"pass","Package":"x/p"}`
	const passed = `{"Action":"output","Package":"x/p","Test":"TestA","Output":"    a_test.go:1: using server: Azurite\n"}
{"Action":"pass","Package":"x/p","Test":"TestA"}`

	var out strings.Builder
	require.NoError(t, summarize(strings.NewReader(passed+skipped), &out))
	assert.Equal(t, "Servers (1)\n    Azurite\nPassed (1)\n    p TestA\nNot run (1)\n    p TestB: "+
		"sqlserver was left out by name\nFailed (0)\n", out.String())
	require.ErrorContains(t, summarize(strings.NewReader(skipped), &out), "no test ran")
	const hollow = `{"Action":"skip","Package":"x/p","Test":"TestC/one"} {"Action":"pass","Package":"x/p","Test":"TestC"}`
	require.ErrorContains(t, summarize(strings.NewReader(hollow), &out), "no test ran")
	require.ErrorContains(t, summarize(strings.NewReader(passed+`{"Action":"fail","Package":"x/q"}`), &out), "tests failed")
}
