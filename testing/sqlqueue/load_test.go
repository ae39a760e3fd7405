//go:build integration

package sqlqueue

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlserverstore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/programtest"
)

// logs collects the warnings of several nodes.
type logs struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (l *logs) telemetry() work.Telemetry {
	return work.Telemetry{Logger: slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelWarn}))}
}

// ledger counts the runs of each job.
type ledger []atomic.Int32

func (l ledger) handle(_ context.Context, n int) error {
	l[n].Add(1)
	return nil
}

func (l ledger) requireEachOnce(t *testing.T) {
	for n := range l {
		require.EqualValues(t, 1, l[n].Load(), "the runs of job %d", n)
	}
}

func TestEightNodesRunEachJobOnceWithoutADeadlock(t *testing.T) {
	withAndWithoutSnapshots(t, func(t *testing.T, snapshotReads bool) {
		const nodes, jobs = 8, 100_000
		d := newDatabase(t, snapshotReads)
		observer, err := sqlserverstore.New(t.Context(), d.SQL(), sqlserverstore.Config{Telemetry: quiet()})
		require.NoError(t, err)
		defer observer.Close()
		q := newQueue(t, observer, quiet())
		for first := 0; first < jobs; first += 5000 {
			specs := make([]queue.Spec, 5000)
			for i := range specs {
				specs[i] = task.Job(first + i)
			}
			_, err := q.Enqueue(t.Context(), specs...)
			require.NoError(t, err)
		}

		var warnings logs
		runs, began := make(ledger, jobs), time.Now()
		for range nodes {
			node := newQueue(t, d.open(sqlserverstore.Config{Telemetry: warnings.telemetry()}), warnings.telemetry())
			programtest.Serve(t, node, queue.WorkerConfig{Slots: 100, Lease: time.Minute}, runs.handle)
		}
		awaitCount(t, q, queue.Succeeded, jobs)
		tripsPerJob := float64(d.proxy.RoundTrips.Load()) / jobs
		t.Logf("%.4f round trips a job, %d connections at most, %v", tripsPerJob, d.proxy.Peak.Load(),
			time.Since(began).Round(time.Second))
		runs.requireEachOnce(t)
		assert.Empty(t, warnings.String(), "a deadlock is logged when it is retried")
		assert.LessOrEqual(t, tripsPerJob, .05)
		assert.LessOrEqual(t, d.proxy.Peak.Load(), int64(nodes*sqlserverstore.MaxConnections))
	})
}

func TestTheClaimSeeksPastAMillionRowsOfHistory(t *testing.T) {
	env.SQLServer(t).SkipOnBabelfish(t, "SQL Server's plans")
	d := newDatabase(t, true)
	q := d.node()
	drain := func(total int) {
		enqueue(t, q, 500)
		stop := programtest.Serve(t, q, queue.WorkerConfig{Slots: 100}, nothing)
		awaitCount(t, q, queue.Succeeded, total)
		require.NoError(t, stop())
	}
	drain(500) // The plans are made while the table is small.
	d.exec(`INSERT INTO jobmill.job (id, prefix, version, queue, kind, priority, max_attempts, unique_key, limit_key, created_at,
		state, at, entered_at, ticket, attempt, crashes, errors, worker, started_at, deadline, failure, flags)
		SELECT TOP (1000000) LOWER(NEWID()), '', 1, 'default', 'task', 0, 1, '', '', 1, 5, 1, 1, 0, 1, 0, 0, 0, 0, 0, 0, 0
		FROM sys.all_columns a CROSS JOIN sys.all_columns b`,
		`INSERT INTO jobmill.place (lane, at, job) SELECT REPLICATE('0', 32), at, id FROM jobmill.job`)
	drain(1000)

	rows, err := d.SQL().Query(`SELECT CAST(p.query_plan AS nvarchar(max)), s.max_logical_reads FROM sys.dm_exec_query_stats s
		CROSS APPLY sys.dm_exec_sql_text(s.sql_handle) t
		CROSS APPLY sys.dm_exec_text_query_plan(s.plan_handle, s.statement_start_offset, s.statement_end_offset) p
		WHERE p.dbid = DB_ID() AND t.text LIKE '%/* take ' + 'places */%'`)
	require.NoError(t, err)
	defer rows.Close()
	claims := 0
	for rows.Next() {
		var plan sql.NullString
		var reads int
		require.NoError(t, rows.Scan(&plan, &reads))
		assert.Less(t, reads, 10_000, plan.String)
		for _, operator := range strings.Split(plan.String, "<RelOp ") {
			if strings.Contains(operator, "<IndexScan") && strings.Contains(operator, `Table="[place]"`) {
				claims++
				assert.Contains(t, operator, `PhysicalOp="Clustered Index Seek"`)
			}
		}
	}
	require.NoError(t, rows.Err())
	assert.Positive(t, claims, "no plan uses the table of places")
}
