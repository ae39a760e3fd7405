package settings_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/settings"
)

type Common struct{ Port int }

type cleanup struct {
	Common
	WhatIf  bool
	KeepFor time.Duration
	Regions []struct{ Name string }
	Labels  map[string]string
}

// warningsOf binds the section Initialization of text twice, and returns the warnings.
func warningsOf(t *testing.T, text string) string {
	var logs strings.Builder
	logger := slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelWarn}))
	source, err := settings.Open(write(t, filepath.Join(t.TempDir(), "job.json"), text), settings.Config{Logger: logger})
	require.NoError(t, err)
	for range 2 {
		_, err := settings.SectionOf[cleanup](settings.New(source, nil)).Get(t.Context())
		require.NoError(t, err)
	}
	return logs.String()
}

func TestALikelyMistakeIsLoggedOnce(t *testing.T) {
	for section, want := range map[string]string{
		`{"WhatIff": true}`: "Initialization:WhatIff (line 1) is unknown, and is ignored; " +
			"the nearest known key is WhatIf",
		`{"what_if": true}`:             "known key is WhatIf",
		`{"Prot": 1}`:                   "known key is Port",
		`{"Regions": [{"Naem": "x"}]}`:  "Initialization:Regions:0:Naem",
		`{"Regoins": [{"Name": "x"}]}`:  "known key is Regions",
		`{"KeepFor": 30}`:               "KeepFor (line 1) starts with a number of days",
		`{"KeepFor": "24:00:00"}`:       "number of days",
		`{}, "Initialisation": {"A":1}`: "known key is Initialization",
	} {
		logs := warningsOf(t, `{"Initialization": `+section+`}`)
		assert.Contains(t, logs, want)
		assert.Equal(t, 1, strings.Count(logs, "\n"), logs)
	}
}

func TestAMisspeltVariableIsLogged(t *testing.T) {
	t.Setenv("Initialization__WhatIff", "true")
	assert.Contains(t, warningsOf(t, `{}`), "from the environment variable Initialization__WhatIff")
}

func TestOtherKeysPassInSilence(t *testing.T) {
	assert.Empty(t, warningsOf(t, `{"Initialization": {
		"whatif": true, "Host": "x", "Port2": 1, "KeepFor": "1.00:00:00", "Labels": {"WhatIff": "x"}, "Colour": "red"}}`))
}

type exitingSection struct{ Name string }

func (exitingSection) Validate() error { runtime.Goexit(); return nil }

func TestACallbackThatGoesWrongFailsOnlyThatBind(t *testing.T) {
	file, err := settings.Parse([]byte(`{"Job": {"Name": "x"}}`))
	require.NoError(t, err)
	for says, resolve := range map[string]settings.Resolver{
		"Job cannot be read: the goroutine exited":      nil,
		"Job:Name (line 1) cannot be read: panic: boom": func(context.Context, string) (string, error) { panic("boom") },
		"a nil *fs.PathError": func(context.Context, string) (string, error) {
			return "", (*os.PathError)(nil)
		},
	} {
		require.ErrorContains(t, file.Bind(t.Context(), "Job", new(exitingSection), resolve), says)
	}
}
