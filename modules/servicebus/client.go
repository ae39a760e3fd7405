package servicebus

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/jobmill/jobmill/modules/broker"
)

// This package does the waiting and retrying, so that failures are logged and new keys are read.
var (
	noRetry = azservicebus.RetryOptions{MaxRetries: -1}
	// The SDK replaces a dead connection only between two tries of one call. It takes a delay of none for 2 min.
	reconnectOnce = azservicebus.RetryOptions{MaxRetries: 1, RetryDelay: 10 * time.Millisecond}
)

// newClient returns a client of the SDK, which does not connect until its first call.
func newClient(endpoint broker.Endpoint, retry azservicebus.RetryOptions) (*azservicebus.Client, error) {
	options := &azservicebus.ClientOptions{TLSConfig: endpoint.TLS, RetryOptions: retry}
	if endpoint.WebSockets {
		options.NewWebSocketConn = func(ctx context.Context, args azservicebus.NewWebSocketConnArgs) (net.Conn, error) {
			return endpoint.DialWebSocket(ctx, args.Host)
		}
	}
	if endpoint.ConnectionString != "" {
		return azservicebus.NewClientFromConnectionString(endpoint.ConnectionString, options)
	}
	return azservicebus.NewClient(endpoint.Host, endpoint.Credential, options)
}

// closeTimeout is how long a client, a link or a session may take to close.
const closeTimeout = 5 * time.Second

func closeClient(ctx context.Context, client *azservicebus.Client) {
	ctx, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	_ = client.Close(ctx) // The broker clears up after a connection that ends badly.
}

// hasCode reports whether err is one of the SDK's, with that code.
func hasCode(err error, code azservicebus.Code) bool {
	failure, ok := errors.AsType[*azservicebus.Error](err)
	return ok && failure.Code == code
}
