package settings_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/settings"
)

func parse(t *testing.T, text string) *settings.File {
	t.Helper()
	file, err := settings.Parse([]byte(text))
	require.NoError(t, err)
	return file
}

func TestLookup(t *testing.T) {
	file := parse(t, "\uFEFF"+`{"A": {"B": [{"C": "$$x$$"}, 1.50], "On": true, "None": null}, "a:Extra": "\u00e9", "Empty": {},}`)
	for key, want := range map[string]string{
		"a:b:0:c": "$$x$$", "A:B:1": "1.50", "A:ON": "true", "A:None": "", "A:Extra": "é",
	} {
		got, ok := file.Lookup(key)
		assert.True(t, ok, key)
		assert.Equal(t, want, got, key)
	}
	for _, key := range []string{"A", "A:B:2", "Empty", "B"} {
		_, ok := file.Lookup(key)
		assert.False(t, ok, key)
	}
	assert.Equal(t, []string{"B", "On", "None", "Extra"}, file.Names("a"))
	assert.Equal(t, []string{"A"}, file.Names(""))
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		`[1]`:                              "line 1: settings must be one JSON object",
		"{\"A\": {\"B\": 1},\n\"a:b\": 2}": `line 2: the key "a:b" is already set on line 1`,
		`{"` + strings.Repeat("k", 2000) + `":1}`: "longer than the limit of 1024",
	} {
		_, err := settings.Parse([]byte(text))
		require.ErrorContains(t, err, want)
	}
}

func TestEnvironmentOverridesAndAdds(t *testing.T) {
	t.Setenv("JOBDB__CONNECTIONSTRING", "from-env")
	t.Setenv("JobDb__Hosts__1", "second")
	t.Setenv("JobDb__Name", "")
	t.Setenv("JOBVAULT_NAME", "vault")
	t.Setenv("JobRetries", "many")
	original := parse(t,
		`{"JobDb": {"ConnectionString": "from-file", "Name": "kept", "Hosts": ["first"]}, "JobRetries": 1}`)
	file := original.WithEnvironment(os.Getenv)

	type database struct {
		ConnectionString, Name string
		Hosts                  []string
	}
	var got database
	require.NoError(t, file.Bind(t.Context(), "JobDb", &got, nil))
	assert.Equal(t, database{"from-env", "kept", []string{"first", "second"}}, got)
	assert.Len(t, original.Names("JobDb:Hosts"), 1)
	vault, _ := file.Lookup("JobVault_Name")
	assert.Equal(t, "vault", vault)
	require.EqualError(t, file.Bind(t.Context(), "JobRetries", new(0), nil),
		"settings: JobRetries (from the environment variable JobRetries) must be a whole number")

	own := original.WithEnvironment(func(name string) string {
		return map[string]string{"JobDb__Name": "own", "PATH": "/bin"}[name]
	})
	require.NoError(t, own.Bind(t.Context(), "JobDb", &got, nil))
	assert.Equal(t, database{"from-file", "own", []string{"first"}}, got)
	assert.False(t, own.Has("Path"))
}
