package dashboard_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func openQueue() (q *queue.Queue, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	store, err := sqlitestore.Open(context.Background(), filepath.Join(dir, "jobs.db"))
	check(err)
	q, err = queue.New(store, queue.Config{})
	check(err)
	return q, func() { store.Close(); os.RemoveAll(dir) }
}

type account struct {
	Name   string
	OnCall bool
}

// signedIn stands for the program's own sessions.
func signedIn(*http.Request) (account, bool) { return account{Name: "ada"}, true }

func Example() {
	q, remove := openQueue()
	defer remove()
	mux := http.NewServeMux()

	authorize := func(r *http.Request) (string, dashboard.Role) {
		switch user, ok := signedIn(r); {
		case !ok:
			return dashboard.SignInAt(r, "/login")
		case user.OnCall:
			return user.Name, dashboard.Operate
		default:
			return user.Name, dashboard.Read
		}
	}
	handler, err := dashboard.New(q, authorize, dashboard.Config{Title: "Shop"})
	check(err)
	mux.Handle("/admin/jobs/", http.StripPrefix("/admin/jobs", handler))

	page := httptest.NewRecorder()
	mux.ServeHTTP(page, httptest.NewRequest("GET", "/admin/jobs/api/nodes", nil))
	fmt.Print(page.Body)
	// Output: {"nodes":[]}
}

func ExampleConfig_redact() {
	q, remove := openQueue()
	defer remove()
	receipt, err := queue.Kind[string]("charge").Enqueue(context.Background(), q, "4111 1111 1111 1111")
	check(err)

	cfg := dashboard.Config{Redact: func(job *queue.Job) {
		if job.Kind == "charge" {
			job.Payload, job.Result = []byte(`"hidden"`), nil
		}
	}}

	handler, err := dashboard.New(q, func(*http.Request) (string, dashboard.Role) { return "ada", dashboard.Read }, cfg)
	check(err)
	page := httptest.NewRecorder()
	handler.ServeHTTP(page, httptest.NewRequest("GET", "/api/jobs/"+receipt.ID.String(), nil))
	var job queue.Job
	check(json.Unmarshal(page.Body.Bytes(), &job))
	fmt.Println(string(job.Payload))
	// Output: "hidden"
}

func ExampleServer() {
	q, remove := openQueue()
	defer remove()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	announce := func(string) { fmt.Println("listening"); stop() }

	server, err := dashboard.NewServer(dashboard.ServerConfig{Address: "127.0.0.1:0"})
	check(err)
	handler, err := dashboard.New(q, server.Authorizer(), dashboard.Config{})
	check(err)
	check(server.Serve(ctx, handler, announce))
	// Output: listening
}
