package scenarios_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/cron"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlfactory"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work"
)

// startReplica runs a program on a SQLite queue until stop is called.
func startReplica(t *testing.T, newJob, provider any, args ...string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		program := host.New(newJob, provider, sqlitestore.Provide, queue.Provide)
		assert.Zero(t, program.Run(ctx, args, nil, t.Output(), t.Output()))
	})
	t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
	}
}

func receive[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(time.Minute):
		require.FailNow(t, "nothing came")
	}
	return value
}

func TestAStandbyRunsItsServicesAndIsReadyButBuildsNoJob(t *testing.T) {
	t.Parallel()
	// With this lease, a takeover within the test can only come from a release.
	args := []string{
		"-Database", filepath.Join(t.TempDir(), "jobs.db"), "-OneRunner", "queue", "-OneRunnerLeaseSeconds", "3600",
	}
	built, statuses := make(chan string, 10), make(chan *telemetry.Status, 2)
	start := func(name string) (stop func()) {
		newJob := func() loop.JobFunc {
			built <- name
			return func(ctx context.Context) error { return work.Sleep(ctx, time.Hour) }
		}
		return startReplica(t, newJob, host.Add(host.Workers, func(p *telemetry.Pipeline) func(context.Context) error {
			return func(ctx context.Context) error {
				statuses <- p.Status()
				return work.Sleep(ctx, time.Hour)
			}
		}), args...)
	}
	stopRunner := start("runner")
	assert.Equal(t, "runner", receive(t, built))
	receive(t, statuses)
	start("standby")
	require.Eventually(t, receive(t, statuses).Ready, time.Minute, time.Millisecond)
	assert.Empty(t, built)
	stopRunner()
	assert.Equal(t, "standby", receive(t, built))
}

func TestAScheduleWithOneRunnerFiresOnOneReplica(t *testing.T) {
	t.Parallel()
	file, ticks := filepath.Join(t.TempDir(), "jobs.db"), make(chan string, 100)
	start := func(name string) (stop func()) {
		report := func() work.Handler[time.Time] {
			return func(context.Context, time.Time) error { ticks <- name; return nil }
		}
		schedule := cron.Provide("Report", cron.Config{Schedule: "@every 1s", OneRunner: "queue"}, report)
		return startReplica(t, nil, schedule, "-Database", file)
	}
	stopFirst := start("first")
	assert.Equal(t, "first", receive(t, ticks))
	start("second")
	for range 3 {
		assert.Equal(t, "first", receive(t, ticks))
	}
	stopFirst()
	for len(ticks) > 0 {
		<-ticks
	}
	assert.Equal(t, "second", receive(t, ticks))
}

func TestABadOneRunnerFailsAtStart(t *testing.T) {
	newJob := func() loop.JobFunc { panic("it must not be built") }
	getenv := func(name string) string { return map[string]string{"Storage__ConnectionString": "account"}[name] }
	for args, advice := range map[string]string{
		"queue":                                 "use queue with queue.Provide",
		"blob":                                  "as in blob:Storage",
		"sql:GalleryDb":                         "has a ConnectionString",
		"blob:Storage -OneRunnerLeaseSeconds 5": "from 15 to 60",
	} {
		var logs strings.Builder
		program := host.New(newJob, msistorage.Provide, sqlfactory.Provide)
		assert.Equal(t, 1, program.Run(t.Context(), strings.Fields(fmt.Sprint("-OneRunner ", args)), getenv, &logs, &logs))
		assert.Contains(t, logs.String(), advice)
	}
}
