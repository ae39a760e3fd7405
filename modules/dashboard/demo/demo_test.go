package demo_test

import (
	"log/slog"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/dashboard/demo"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

func TestSeedPlaysOutAnHour(t *testing.T) {
	var clock demo.Clock
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"), sqlitestore.Clock(clock.Now))
	require.NoError(t, err)
	defer store.Close()
	q, err := queue.New(store, queue.Config{Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}})
	require.NoError(t, err)
	require.NoError(t, demo.Seed(t.Context(), q, demo.Config{Clock: &clock}))

	assert.False(t, time.Now().After(clock.Now()), "the clock is put right")
	groups, err := q.Failures(t.Context(), 10)
	require.NoError(t, err)
	assert.Len(t, groups, 7)
	keys, err := operate.Keys(t.Context(), q, queue.Scope{})
	require.NoError(t, err)
	standing := map[string][3]bool{}
	for _, key := range keys.Keys {
		standing[key.Name()] = [3]bool{key.Blocked(), key.Paused, key.BreakerOpen}
	}
	assert.Equal(t, [3]bool{true, false, false}, standing["account:globex"])
	assert.Equal(t, [3]bool{false, true, false}, standing["account:hooli"])
	assert.Equal(t, [3]bool{false, false, true}, standing["carrier:pigeon"])

	history, err := q.History(t.Context(), 2*time.Hour)
	require.NoError(t, err)
	busy := 0
	for _, minute := range history {
		busy += min(minute.Succeeded, 1)
	}
	assert.Greater(t, busy, 50)
}
