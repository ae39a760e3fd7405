// Package testenv finds or starts the servers that the integration tests need.
//
// A server is looked for in this order: an address in an environment variable; a program on the PATH,
// started on loopback; a container. If there is none the test fails, unless [EnvLeaveOut] names the
// server. The token server and the vault are small stand-ins that always run in this process.
package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The environment variables that this package reads.
const (
	EnvLeaveOut  = "JOBMILL_TEST_LEAVE_OUT" // Server names, separated by commas.
	EnvSQLServer = "JOBMILL_TEST_SQLSERVER" // A connection string whose login may create databases.
	// Y accepts the licences of SQL Server and the broker emulators, so that they may be started.
	EnvAcceptEULA = "JOBMILL_TEST_ACCEPT_EULA"
	EnvAzurite    = "JOBMILL_TEST_AZURITE" // The blob URL, the table URL and the certificate's file, separated by commas.
	// The connection string of a namespace with the entities that [Broker] hands out, empty.
	EnvServiceBus = "JOBMILL_TEST_SERVICEBUS"
	EnvEventHubs  = "JOBMILL_TEST_EVENTHUBS" // Likewise.
)

const startTimeout = 5 * time.Minute // An image may have to be pulled.

// Env holds the servers of one test binary. Each starts when it is first asked for.
// Make it once, and close it in TestMain.
type Env struct {
	sqlServer   func() (*SQLServer, error)
	postgres    func() (*Postgres, error)
	pgBouncer   func() (*PgBouncer, error)
	azurite     func() (*Azurite, error)
	certificate func() (*Certificate, error)
	serviceBus  func() (*Broker, error)
	eventHubs   func() (*Broker, error)

	mu    sync.Mutex
	stops []func() error
}

// New returns an Env that has started nothing.
func New() *Env {
	e := &Env{}
	e.sqlServer, e.azurite, e.certificate = once(e.findSQLServer), once(e.findAzurite), sync.OnceValues(e.newCertificate)
	e.postgres, e.pgBouncer = once(e.findPostgres), once(e.startPgBouncer)
	e.serviceBus = once(e.findBroker("Service Bus", EnvServiceBus, e.startServiceBusEmulator))
	e.eventHubs = once(e.findBroker("Event Hubs", EnvEventHubs, e.startEventHubsEmulator))
	return e
}

func once[T any](find func(context.Context) (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) {
		ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
		defer cancel()
		return find(ctx)
	})
}

// Run runs the tests, stops the servers and returns the exit code. Call it from TestMain.
func (e *Env) Run(m *testing.M) int {
	code := m.Run()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, stop := range slices.Backward(e.stops) {
		if err := stop(); err != nil {
			fmt.Fprintln(os.Stderr, "testenv:", err)
			code = 1
		}
	}
	return code
}

func (e *Env) onExit(stop func() error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.stops = append(e.stops, stop)
}

// TempDir returns a new directory that lasts until the tests end.
func (e *Env) TempDir() (string, error) {
	dir, err := os.MkdirTemp("", "jobmill-testenv-")
	e.onExit(func() error { return os.RemoveAll(dir) })
	return dir, err
}

// UsingPrefix starts the log line that says which server a test got. The suite's summary collects them.
const UsingPrefix = "using server: "

// Need returns the server that find gives. It skips the test if name is left out, and fails it if find does.
func Need[T fmt.Stringer](t testing.TB, name string, find func() (T, error)) T {
	t.Helper()
	if slices.Contains(strings.FieldsFunc(strings.ToLower(os.Getenv(EnvLeaveOut)), func(r rune) bool {
		return r == ',' || r == ' '
	}), name) {
		t.Skipf("%s was left out by name", name)
	}
	server, err := find()
	if err != nil {
		t.Fatalf("%s: %v\nTo go without it: make integration LEAVE_OUT=%s", name, err, name)
	}
	t.Log(UsingPrefix + server.String())
	return server
}

// Certificate returns the certificate of the servers that e starts.
func (e *Env) Certificate(t testing.TB) *Certificate {
	certificate, err := e.certificate()
	require.NoError(t, err)
	return certificate
}

// await calls ready until it succeeds or ctx ends.
func await(ctx context.Context, ready func(context.Context) error) error {
	for {
		err := ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return errors.Join(fmt.Errorf("it did not become ready: %w", err), context.Cause(ctx))
		case <-time.After(200 * time.Millisecond):
		}
	}
}
