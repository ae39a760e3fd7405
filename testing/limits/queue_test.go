package limits

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const kind = queue.Kind[string]("text")

// text returns a string whose JSON has size bytes.
func text(size int) string { return strings.Repeat("x", size-len(`""`)) }

func openQueue(t *testing.T) *queue.Queue {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	q, err := queue.New(store, queue.Config{Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}})
	require.NoError(t, err)
	return q
}

// runJob runs one attempt of a job, and returns the job as it is then stored.
func runJob(t *testing.T, handler func(context.Context) error) *queue.Job {
	q := openQueue(t)
	receipt, err := kind.Enqueue(t.Context(), q, "")
	require.NoError(t, err)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	kind.Handle(worker, func(ctx context.Context, _ string) error { return handler(ctx) })
	_, err = worker.RunUntilIdle(t.Context())
	require.NoError(t, err)
	job, err := q.Job(t.Context(), receipt.ID)
	require.NoError(t, err)
	return job
}

func requireRefused(t *testing.T, q *queue.Queue, err error, limit string) {
	t.Helper()
	require.ErrorIs(t, err, queue.ErrTooLarge)
	require.ErrorContains(t, err, limit)
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	require.Zero(t, counts.Unfinished())
}

func TestPayload(t *testing.T) {
	capped(t, func(t *testing.T) {
		q := openQueue(t)
		for _, size := range []int{1<<20 + 1, 16 << 20} {
			_, err := kind.EnqueueMany(t.Context(), q, []string{"small", text(size)})
			requireRefused(t, q, err, "1048576")
		}
		_, err := kind.Enqueue(t.Context(), q, text(1<<20))
		require.NoError(t, err)
	})
}

func TestJobsInACall(t *testing.T) {
	capped(t, func(t *testing.T) {
		q := openQueue(t)
		_, err := queue.Kind[struct{}]("empty").EnqueueMany(t.Context(), q, make([]struct{}, 1_000_001))
		requireRefused(t, q, err, "1000000")
	})
}

func TestBytesInACall(t *testing.T) {
	capped(t, func(t *testing.T) {
		q := openQueue(t)
		large := queue.Kind[string]("large").Job(strings.Repeat("x", 1_000_000))
		_, err := q.Enqueue(t.Context(), slices.Repeat([]queue.Spec{large}, 10_000)...)
		requireRefused(t, q, err, "256 MiB")
	})
}

func TestParents(t *testing.T) {
	capped(t, func(t *testing.T) {
		q := openQueue(t)
		for _, parents := range []int{1001, 1_000_000} {
			_, err := kind.Enqueue(t.Context(), q, "", queue.WaitFor(queue.OnSuccess, make([]queue.ID, parents)...))
			requireRefused(t, q, err, "1000 parents")
		}
	})
}

func TestResultAndCheckpoint(t *testing.T) {
	capped(t, func(t *testing.T) {
		for _, store := range []func(context.Context, string) error{queue.SetResult[string], queue.SaveCheckpoint[string]} {
			job := runJob(t, func(ctx context.Context) error { return store(ctx, text(1<<20+1)) })
			assert.Equal(t, queue.Failed, job.State)
			assert.Contains(t, job.LastError(), "1048576")
			assert.Empty(t, job.Result)
			assert.Empty(t, job.Checkpoint)
		}
	})
}

func TestLogAndError(t *testing.T) {
	capped(t, func(t *testing.T) {
		long := text(600 << 10) // The 500 lines that are kept would pass the cap if they were kept whole.
		job := runJob(t, func(ctx context.Context) error {
			for i := range 600 {
				queue.Log(ctx).Info(fmt.Sprint(i, " ", long))
			}
			return work.Permanent(fmt.Errorf("failed: %s", long))
		})
		require.Len(t, job.Logs, 500)
		for i, line := range job.Logs {
			require.Len(t, line.Text, 2<<10)
			require.True(t, strings.HasPrefix(line.Text, fmt.Sprint(100+i, " ")))
		}
		assert.Len(t, job.LastError(), 16<<10)
	})
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestDashboardRequest(t *testing.T) {
	capped(t, func(t *testing.T) {
		handler, err := dashboard.New(openQueue(t),
			func(*http.Request) (string, dashboard.Role) { return "test", dashboard.Operate }, dashboard.Config{})
		require.NoError(t, err)
		refuses := func(method, target string, body io.Reader, status int, limit string) {
			request, answer := httptest.NewRequestWithContext(t.Context(), method, target, body), httptest.NewRecorder()
			request.Header.Set("Content-Type", "application/json")
			handler.ServeHTTP(answer, request)
			assert.Equal(t, status, answer.Code)
			assert.Contains(t, answer.Body.String(), limit)
		}
		refuses(http.MethodPost, "/api/queues/pause", endless{}, http.StatusRequestEntityTooLarge, "16384")
		refuses(http.MethodGet, "/api/jobs?q="+text(16<<10+1), nil, http.StatusRequestURITooLong, "16384")
		refuses(http.MethodGet, "/api/jobs?size=201", nil, http.StatusBadRequest, "200")
	})
}
