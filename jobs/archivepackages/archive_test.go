package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/sqlretry/sqltest"
)

func TestWiring(t *testing.T) { require.NoError(t, program().Check()) }

// account plays a storage account whose copies take time, which Azurite's do not.
type account struct {
	mu       sync.Mutex
	cursor   string
	statuses []string // The backup's copy status at each look; "" is absent.
	events   []string
}

func (a *account) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	status := ""
	switch isCursor := strings.HasSuffix(r.URL.Path, cursorBlob); {
	case strings.HasPrefix(r.URL.Path, "/packages/"):
		return
	case isCursor && r.Method == http.MethodGet:
		_, _ = io.WriteString(w, a.cursor)
		return
	case isCursor:
		body, _ := io.ReadAll(r.Body)
		a.events = append(a.events, string(body))
		w.WriteHeader(http.StatusCreated)
		return
	case r.Method == http.MethodPut:
		a.events = append(a.events, "start")
		w.Header().Set("X-Ms-Copy-Status", "pending")
		w.WriteHeader(http.StatusAccepted)
		return
	}
	status, a.statuses = a.statuses[0], a.statuses[1:]
	if status == "" {
		w.Header().Set("X-Ms-Error-Code", "BlobNotFound")
		w.WriteHeader(http.StatusNotFound)
		return
	}
	a.events = append(a.events, status)
	w.Header().Set("X-Ms-Copy-Status", status)
}

func TestCursorWaitsForTheCopies(t *testing.T) {
	const old, moved = "\uFEFF" +
		`{"cursorDateTime": "2024-01-01T00:00:00.0000000"}`, `{"cursorDateTime":"2024-05-06T07:08:09Z"}`
	for name, tc := range map[string]struct {
		cursor           string
		statuses, events []string
		failure          string
	}{
		"slow":            {old, []string{"", "pending", "success"}, []string{"start", "pending", "success", moved}, ""},
		"failing":         {old, []string{"", "failed"}, []string{"start", "failed"}, "copy a.1.0.0.nupkg: it failed"},
		"failed before":   {old, []string{"failed", "success"}, []string{"failed", "start", "success", moved}, ""},
		"started before":  {old, []string{"pending", "success"}, []string{"pending", "success", moved}, ""},
		"in the overlap":  {`{"cursorDateTime":"2024-05-06T07:09:00Z"}`, []string{"success"}, []string{"success"}, ""},
		"a broken cursor": {`{"cursor":1}`, nil, nil, "cursorDateTime must be a date"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db, err := sqltest.Start(sqltest.Script{Request: func(sqltest.Request) sqltest.Reply {
				return sqltest.Reply{
					Columns: []string{"Key", "Id", "Version", "Hash", "Changed"},
					Rows:    [][]any{{1, "A", "1.0.0", "h", time.Date(2024, 5, 6, 7, 8, 9, 0, time.UTC)}},
				}
			}})
			require.NoError(t, err)
			defer db.Close()
			storage := &account{cursor: tc.cursor, statuses: tc.statuses}
			server := httptest.NewServer(storage)
			defer server.Close()
			env := map[string]string{
				"GalleryDb__ConnectionString": db.ConnectionString(), "Initialization__Source": server.URL,
				"Initialization__PrimaryDestination": server.URL,
			}

			file := filepath.Join(t.TempDir(), "settings.json")
			require.NoError(t, os.WriteFile(file, []byte("{}"), 0o600))

			var log strings.Builder
			code := program().Run(t.Context(), []string{"-Once", "-SkipSqlProbe", "-Configuration", file},
				func(name string) string { return env[name] }, io.Discard, &log)
			assert.Equal(t, tc.failure == "", code == 0, log.String())
			assert.Contains(t, log.String(), tc.failure)
			assert.Equal(t, tc.events, storage.events)
		})
	}
}
