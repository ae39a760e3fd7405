package main

import (
	"bytes"
	"context"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// watcher keeps the output, and stops the program at the first order from the schedule.
type watcher struct {
	text strings.Builder
	stop func()
}

func (w *watcher) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("cron-")) {
		w.stop()
	}
	return w.text.Write(line)
}

func run(t *testing.T, env map[string]string, logs io.Writer, args ...string) (output string, code int) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	out := &watcher{stop: stop}
	args = append(args, "-Database", filepath.Join(t.TempDir(), "orders.db"), "-Listen", "127.0.0.1:0")
	code = program().Run(ctx, args, func(name string) string { return env[name] }, out, logs)
	return out.text.String(), code
}

func TestGraph(t *testing.T) { require.NoError(t, program().Check()) }

func TestOnceShipsFromTheChannelAndTheQueue(t *testing.T) {
	output, code := run(t, nil, t.Output(), "-Once", "-Configuration", "settings.json")
	assert.Zero(t, code)
	assert.Regexp(t, `shipped "channel-.*": 2 of "coffee"`, output)
	assert.Regexp(t, `shipped "queue-.*": 10 of "flour"`, output)
}

func TestTheScheduleShipsWithoutSettings(t *testing.T) {
	output, code := run(t, map[string]string{"Cron__Schedule": "@every 1s"}, t.Output())
	assert.Zero(t, code)
	assert.Regexp(t, `shipped "cron-.*": 1 of "milk"`, output)
}

func TestABadSectionFailsAtStart(t *testing.T) {
	const keyed = "Endpoint=sb://shop.invalid/;SharedAccessKeyName=k;SharedAccessKey=hunter2"
	for cause, env := range map[string]map[string]string{
		"can never fire":    {"Cron__Schedule": "0 0 31 2 *"},
		"Webhooks:URL":      {"Webhooks__URL": "hunter2"},
		"Workers":           {"Channel__Workers": "-1"},
		"set QueueName":     {"ServiceBus__ConnectionString": keyed},
		"Storage:Container": {"EventHub__ConnectionString": keyed + ";EntityPath=orders"},
	} {
		var logs bytes.Buffer
		output, code := run(t, env, &logs, "-Once")
		assert.Equal(t, 1, code)
		assert.Empty(t, output)
		assert.Contains(t, logs.String(), cause)
		assert.NotContains(t, logs.String(), "hunter2")
	}
}
