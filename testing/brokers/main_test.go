//go:build integration

package brokers

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

var env = testenv.New()

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		os.Exit(childConsumer())
	}
	os.Exit(env.Run(m))
}

type order struct {
	ID     int
	Note   string
	Placed time.Time
}

// body is about 200 bytes.
func body(id int) []byte {
	return fmt.Appendf(nil, `{"ID":%d,"Note":%q}`, id, strings.Repeat("n", 180))
}

type service interface{ Run(context.Context) error }

// background runs s until stop is called or the test ends.
func background(t testing.TB, s service) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, s.Run(ctx)) })
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, 20*time.Millisecond, what)
}

func next[T any](t testing.TB, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(time.Minute):
		require.FailNow(t, "nothing came")
	}
	return value
}

// transcript is output that is read while it is written.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *transcript) String() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.String()
}

func (s *transcript) await(t testing.TB, text string) {
	t.Helper()
	eventually(t, text, func() bool { return strings.Contains(s.String(), text) })
}

// distinct returns the different lines that start with prefix.
func (s *transcript) distinct(prefix string) []string {
	lines := slices.DeleteFunc(slices.Sorted(strings.Lines(s.String())), func(line string) bool {
		return !strings.HasPrefix(line, prefix)
	})
	return slices.Compact(lines)
}

// logged returns telemetry whose log is shown if the test fails, and must not hold the key.
func logged(t testing.TB) (work.Telemetry, *transcript) {
	log := &transcript{}
	t.Cleanup(func() {
		assert.NotContains(t, log.String(), "SAS_KEY_VALUE")
		if t.Failed() {
			t.Log(log)
		}
	})
	return work.Telemetry{Logger: slog.New(slog.NewTextHandler(log, nil))}, log
}

// relay passes connections on to a broker that the tests started, and can drop them.
type relay struct {
	connectionString string
	mu               sync.Mutex
	open             []net.Conn
}

func startRelay(t *testing.T, b *testenv.Broker) *relay {
	if b.Address == "" {
		t.Skip("connections to a broker that was given cannot be cut")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &relay{connectionString: testenv.EmulatorConnectionString(listener.Addr().String(), "RootManageSharedAccessKey")}
	t.Cleanup(func() { listener.Close(); r.cut() })
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", b.Address)
			if !assert.NoError(t, err) {
				return
			}
			r.mu.Lock()
			r.open = append(r.open, client, server)
			r.mu.Unlock()
			go func() { _, _ = io.Copy(client, server); client.Close() }()
			go func() { _, _ = io.Copy(server, client); server.Close() }()
		}
	}()
	return r
}

func (r *relay) cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, connection := range r.open {
		connection.Close()
	}
	r.open = nil
}

// control tells the peer to change an entity. The commands are listed in amqppeer.js.
func control(t testing.TB, b *testenv.Broker, command, entity string) {
	t.Helper()
	b.NeedPeer(t, "obey the command "+command)
	client, err := azservicebus.NewClientFromConnectionString(b.ConnectionString, nil)
	require.NoError(t, err)
	defer client.Close(t.Context())
	sender, err := client.NewSender("control", nil)
	require.NoError(t, err)
	require.NoError(t, sender.SendMessage(t.Context(), &azservicebus.Message{Subject: &command, Body: []byte(entity)}, nil))
}

// newPeerHub is newHub for a test that skips on any other broker. It skips first, as an emulator has only ten hubs.
func newPeerHub(t *testing.T) *hub {
	env.EventHubs(t).NeedPeer(t, "run this test")
	return newHub(t)
}

// newPeerBus is the same for newBus.
func newPeerBus(t *testing.T) *bus {
	env.ServiceBus(t).NeedPeer(t, "run this test")
	return newBus(t)
}
