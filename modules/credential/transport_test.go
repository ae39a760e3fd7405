package credential

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSilentServerIsRetriedAndGivenUpOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, dials := New(Config{}), 0
		transport := cache.plain.Transport.(*http.Transport)
		transport.Proxy = nil
		transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
			dials++
			client, server := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, server) }()
			return client, nil
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		request, err := runtime.NewRequest(ctx, http.MethodGet, "http://127.0.0.1/")
		require.NoError(t, err)

		pipeline := runtime.NewPipeline("test", "v1.0.0", runtime.PipelineOptions{}, new(cache.ClientOptions()))
		_, err = pipeline.Do(request) //nolint:bodyclose // There is no response.
		require.ErrorContains(t, err, "timeout awaiting response headers")
		assert.Equal(t, 4, dials)
	})
}
