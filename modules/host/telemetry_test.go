package host_test

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/telemetry"
)

func TestAFailedPassIsExportedBeforeExit(t *testing.T) {
	var mu sync.Mutex
	var items strings.Builder
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if body, err := gzip.NewReader(r.Body); assert.NoError(t, err) {
			_, _ = io.Copy(&items, body)
		}
	}))
	got := run(t.Context(), "APPLICATIONINSIGHTS_CONNECTION_STRING=IngestionEndpoint="+server.URL+
		" -InstrumentationKey k1 -InstanceName east -TelemetryFlushSeconds 20 -ShutdownTimeoutSeconds 60 -Once",
		func() loop.Job { return returning(errors.New("Password=hunter2")) },
		func() telemetry.Dimensions { return telemetry.Dimensions{"Ring": "0"} })
	server.Close()

	assert.Equal(t, 1, got.code)
	for _, want := range []string{
		`"message":"Job Failed to Run".*"InstanceName":"east","JobName":"demo".*"Ring":"0"`,
		`"name":"init demo".*"success":true`, `"name":"loop demo".*"success":false`,
		`"name":"HeartbeatState".*"JobLoopExitCode":"1"`, `"name":"jobmill.handler.duration".*"jobmill.trigger":"loop"`,
	} {
		assert.Regexp(t, want, items.String())
	}
	assert.NotContains(t, items.String(), "hunter2")
}
