package dashboard

import (
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// crashes returns the ways in which a callback can end without returning.
func crashes() map[string]func() {
	return map[string]func(){
		"panic":     func() { panic("4111 1111") },
		"typed nil": func() { panic((*os.PathError)(nil)) },
		"Goexit":    runtime.Goexit,
	}
}

func TestARedactHookThatCrashesFailsOnlyItsRequest(t *testing.T) {
	for name, crash := range crashes() {
		t.Run(name, func(t *testing.T) {
			hook := crash
			f := newFixture(t, Config{Redact: func(*queue.Job) { hook() }})
			job := fail.Job("4111 1111")
			f.run(job)
			page := "/job?id=" + job.ID().String()
			for _, path := range []string{page, "/jobs", "/api/jobs?text=a", "/api/jobs?text=b", "/api/count?text=c"} {
				w := f.get(path)
				assert.Equal(t, 500, w.Code, path)
				assert.Contains(t, w.Body.String(), "Redact hook")
				assert.NotContains(t, w.Body.String(), "4111")
			}
			assert.Equal(t, 500, f.post("/api/bulk/delete?state=failed&text=4111", `{"as_of":"2999-01-01T00:00:00Z"}`).Code)
			assert.Contains(t, f.log.String(), `WARN msg="dashboard action"`)
			assert.Contains(t, f.log.String(), "hooks_test.go", "the log has the stack")

			hook = func() {}
			assert.Len(t, decode[queue.JobPage](t, f.get("/api/jobs?text=4111")).Jobs, 1, "no search has kept its turn")
		})
	}
}

func TestOtherCallbacksThatCrashEndInAnError(t *testing.T) {
	for name, crash := range crashes() {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Config{})
			authorize := Authorizer(func(*http.Request) (string, Role) {
				crash()
				return "ada", Operate
			})
			handler, err := New(f.queue, authorize, f.handler.cfg)
			require.NoError(t, err)
			assert.Equal(t, 500, answer(handler, request("GET", "/", "")).Code)
			assert.Equal(t, 500, answer(authorize.guard(http.NotFoundHandler(), f.handler.cfg.Telemetry), request("GET", "/", "")).Code)

			server, err := NewServer(ServerConfig{Address: "127.0.0.1:0"})
			require.NoError(t, err)
			require.ErrorContains(t, server.Serve(t.Context(), handler, func(string) { crash() }), "ready function")

			_, err = newService(dependencies{
				Queue: f.queue, Getenv: func(string) string { return "" },
				Routes: []func(*http.ServeMux){func(*http.ServeMux) { crash() }},
			})
			require.ErrorContains(t, err, "ProvideRoutes")
		})
	}
}

func TestTheServerMasksThePanicOfAProgramsOwnEndpoint(t *testing.T) {
	log := make(lines, 10)
	link := serve(t, work.Telemetry{Logger: slog.New(slog.NewTextHandler(log, nil))}, func(http.ResponseWriter, *http.Request) {
		panic("cannot open Server=db;Password=hunter2")
	})
	response, err := newBrowser(t).Get(link)
	if err == nil {
		response.Body.Close()
	}
	require.Error(t, err)
	assert.Contains(t, <-log, "cannot open Server=db;Password=***")
}

func TestExtremeTimesAreRefusedOrHonoured(t *testing.T) {
	f := newFixture(t, Config{})
	f.run(fail.Job("no"))
	count := func(bound, value string) int {
		return decode[tally](t, f.get("/api/count?"+bound+"="+url.QueryEscape(value))).Count
	}
	for _, past := range []string{"36500d", "1970-01-01T00:00:00Z", "0001-01-01T00:00:01Z"} {
		assert.Equal(t, []int{1, 0}, []int{count("since", past), count("until", past)}, past)
	}
	for _, future := range []string{"-876000h", "9999-12-31T23:59:59Z"} {
		assert.Equal(t, []int{0, 1}, []int{count("since", future), count("until", future)}, future)
	}
	for _, beyond := range []string{"-2562047h47m16.854775808s", "2562048h", "999999d", "0001-01-01T00:00:00Z"} {
		assert.Equal(t, 400, f.get("/api/count?since="+beyond).Code, beyond)
	}
	for _, duration := range []string{"-1", "9223372036854775807", "1e30"} {
		for path, body := range map[string]string{
			"retention":                `{"state":"failed","keep_ns":%s}`,
			"limits":                   `{"scope":{"queue":"default"},"limit":{"rate":1,"per_ns":%s}}`,
			"bulk/delete?state=failed": `{"as_of":"2999-01-01T00:00:00Z","within_ns":%s}`,
		} {
			assert.Equal(t, 400, f.post("/api/"+path, fmt.Sprintf(body, duration)).Code, "%s with %s", path, duration)
		}
	}
	// JavaScript writes a number that has overflowed as null.
	assert.Equal(t, 400, f.post("/api/retention", `{"state":"succeeded","keep_ns":null}`).Code)
}
