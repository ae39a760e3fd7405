package dashboard

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	succeed = queue.Kind[string]("succeed")
	fail    = queue.Kind[string]("fail")
)

// asOfAlways is the body of a bulk action that spares no job.
const asOfAlways = `{"as_of":"2999-01-01T00:00:00Z"}`

// fixture is a dashboard whose users name their role in a header.
type fixture struct {
	*testing.T
	store   *sqlitestore.Store
	queue   *queue.Queue
	handler *Handler
	log     bytes.Buffer
}

func byHeader(r *http.Request) (string, Role) {
	return "ada", map[string]Role{"": Operate, "read": Read, "none": None, "odd": 9}[r.Header.Get("Role")]
}

func newFixture(t *testing.T, cfg Config) *fixture {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	f := &fixture{T: t, store: store}
	f.use(queue.Config{}, cfg)
	return f
}

func (f *fixture) use(queueConfig queue.Config, cfg Config) {
	var err error
	queueConfig.Telemetry.Logger = slog.New(slog.DiscardHandler)
	f.queue, err = queue.New(f.store, queueConfig)
	require.NoError(f, err)
	cfg.Telemetry.Logger = slog.New(slog.NewTextHandler(&f.log, nil))
	f.handler, err = New(f.queue, byHeader, cfg)
	require.NoError(f, err)
}

// run enqueues jobs and works off those that can run. Each repeats its payload wherever it can.
func (f *fixture) run(specs ...queue.Spec) {
	_, err := f.queue.Enqueue(f.Context(), specs...)
	require.NoError(f, err)
	worker, err := queue.NewWorker(f.queue, queue.WorkerConfig{})
	require.NoError(f, err)
	succeed.Handle(worker, queue.SetResult[string])
	fail.Handle(worker, func(ctx context.Context, text string) error {
		queue.Log(ctx).Info(text)
		queue.SetProgress(ctx, 0.5, text)
		return work.Permanent(errors.Join(errors.New(text), queue.SaveCheckpoint(ctx, text)))
	})
	_, err = worker.RunUntilIdle(f.Context())
	require.NoError(f, err)
}

// failOnce leaves jobs that wait for their second attempt.
func (f *fixture) failOnce(jobs int, text string) {
	const flaky = queue.Kind[string]("flaky")
	_, err := flaky.EnqueueMany(f.Context(), f.queue, slices.Repeat([]string{text}, jobs))
	require.NoError(f, err)
	worker, err := queue.NewWorker(f.queue, queue.WorkerConfig{Backoff: work.Constant(time.Hour)})
	require.NoError(f, err)
	flaky.Handle(worker, func(_ context.Context, text string) error { return errors.New(text) })
	_, err = worker.RunUntilIdle(f.Context())
	require.NoError(f, err)
}

func request(method, target, body string, header ...string) *http.Request {
	r := httptest.NewRequest(method, target, strings.NewReader(body))
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	return r
}

func answer(handler http.Handler, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, r)
	return w
}

func (f *fixture) get(target string, header ...string) *httptest.ResponseRecorder {
	return answer(f.handler, request(http.MethodGet, target, "", header...))
}

func (f *fixture) post(target, body string, header ...string) *httptest.ResponseRecorder {
	return answer(f.handler, request(http.MethodPost, target, body, header...))
}

func (f *fixture) state(spec queue.Spec) queue.State {
	job, err := f.queue.Job(f.Context(), spec.ID())
	require.NoError(f, err)
	return job.State
}

func decode[T any](t testing.TB, w *httptest.ResponseRecorder) (value T) {
	t.Helper()
	require.Equal(t, http.StatusOK, w.Code, w.Body.String())
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &value))
	return value
}

// reads returns each page and API read.
func reads(jobs ...queue.Spec) []string {
	paths := []string{"/", "/api/overview", "/api/count"}
	for _, name := range []string{"jobs", "failures", "queues", "kinds", "keys", "recurring", "nodes", "settings"} {
		paths = append(paths, "/"+name, "/api/"+name)
	}
	for _, job := range jobs {
		paths = append(paths, "/job?id="+job.ID().String(), "/api/jobs/"+job.ID().String())
	}
	return paths
}
