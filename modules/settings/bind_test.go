package settings_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

type common struct{ Enabled bool }

type trigger struct {
	common
	Queue     string `settings:"QueueName,required"`
	Wait      time.Duration
	Prefetch  *int
	Policy    work.Policy
	Weights   map[string]int
	Regions   []struct{ Name string }
	Tags      []string
	Backup    *trigger
	Open      any
	Ignored   string `settings:"-"`
	OnError   func(error)
	Telemetry work.Telemetry
}

func resolve(_ context.Context, text string) (string, error) {
	if text == "$$gone$$" {
		return "", errors.New("no such secret")
	}
	return strings.ReplaceAll(text, "$$n$$", "7"), nil
}

func TestBind(t *testing.T) {
	file := parse(t, `{"Orders": {
		"enabled": "True", "queuename": "q$$n$$", "Wait": "", "Prefetch": "$$n$$", "Tags": [],
		"Policy": {"Timeout": "00:10:00", "Backoff": {"Initial": "2s", "Factor": "1.5"}},
		"Weights": {"High": 9}, "Regions": [{"Name": "east"}, {"Name": "west"}], "Backup": {"QueueName": "b"}, "Open": {"A": 1},
		"Ignored": "x", "OnError": "x", "Telemetry": {"Logger": {"A": 1}}, "Unknown": "$$gone$$"}}`)
	weights, logger := map[string]int{"Low": 1}, slog.New(slog.DiscardHandler)
	got := trigger{
		Wait: time.Second, Policy: work.Policy{MaxAttempts: 3}, Weights: weights, Tags: []string{"a"},
		Telemetry: work.Telemetry{Logger: logger},
	}
	require.NoError(t, file.Bind(t.Context(), "orders", &got, resolve))
	assert.Equal(t, trigger{
		common: common{true}, Queue: "q7", Wait: time.Second, Prefetch: new(7),
		Policy: work.Policy{
			Timeout: 10 * time.Minute, MaxAttempts: 3, Backoff: work.Backoff{Initial: 2 * time.Second, Factor: 1.5},
		},
		Weights: map[string]int{"Low": 1, "High": 9}, Regions: []struct{ Name string }{{"east"}, {"west"}},
		Backup: &trigger{Queue: "b"}, Open: map[string]any{"A": "1"}, Telemetry: work.Telemetry{Logger: logger},
	}, got)
	assert.Len(t, weights, 1, "the defaults are not written to")
}

func TestBindErrorsNameTheKeyAndNotTheValue(t *testing.T) {
	for section, want := range map[string]string{
		`{}`: "settings: T:QueueName is required; set it in the file, " +
			"or in the environment variable T__QueueName",
		`"hunter2"`:                 "settings: T (line 1) must be a section, in braces",
		`{"QueueName": ["q"]}`:      "settings: T:QueueName must be a single value, not a section or an array",
		`{"QueueName": "$$gone$$"}`: "settings: T:QueueName (line 1) cannot be read: no such secret",

		`{"QueueName": "q", "Tags": "hunter2"}`:        "settings: T:Tags (line 1) must be an array, in brackets",
		`{"QueueName": "q", "Tags": {"a": "hunter2"}}`: "settings: T:Tags must be an array, in brackets",
		`{"QueueName": "q", "Policy": {"MaxAttempts": -1}}`: "settings: T:Policy is not valid: " +
			"field MaxAttempts is -1; set it to 1 or more, or omit it for the default",
		"{\"QueueName\": \"q\", \"Enabled\": \"hunter2\",\n\"Prefetch\": 1.5}": "settings: T:Enabled (line 1) must " +
			"be true or false\n" +
			"settings: T:Prefetch (line 2) must be a whole number",
	} {
		var got trigger
		require.EqualError(t, parse(t, `{"T": `+section+`}`).Bind(t.Context(), "T", &got, resolve), want)
		assert.Zero(t, got)
	}
	require.ErrorContains(t, parse(t, `{}`).Bind(t.Context(), "T", trigger{}, nil), "needs a pointer")
}

func TestNilSettingsKeepTheDefaults(t *testing.T) {
	got := trigger{Queue: "q"}
	require.NoError(t, (*settings.Settings)(nil).Bind(t.Context(), "T", &got))
	assert.Equal(t, trigger{Queue: "q"}, got)
}
