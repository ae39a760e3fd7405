package testenv

import (
	"context"
	_ "embed"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"
)

// The shape of a broker's entities.
const (
	Subscription = "all" // Each topic has this one.
	Partitions   = 4     // Of each hub.
)

// How many entities a broker other than the peer has. Their names count from queue1, topic1 and hub1.
const queueCount, topicCount, hubCount = 30, 5, 10

//go:embed amqppeer.js
var peerScript []byte

// Broker is a Service Bus or an Event Hubs namespace.
type Broker struct {
	ConnectionString string
	LockDuration     time.Duration // Of queues and subscriptions. On the peer, the property shortLock makes it 2 s.
	// Address is where a broker that these tests started listens without TLS.
	Address string
	// SecureAddress is where the peer takes any identity's token, over TLS with the [Env.Certificate].
	SecureAddress string

	description          string
	queues, topics, hubs atomic.Int32
}

func (b *Broker) String() string { return b.description }

// ServiceBus returns a Service Bus namespace. Its name in [EnvLeaveOut] is servicebus.
func (e *Env) ServiceBus(t testing.TB) *Broker {
	t.Helper()
	return Need(t, "servicebus", e.serviceBus)
}

// EventHubs returns an Event Hubs namespace. Its name in [EnvLeaveOut] is eventhubs.
func (e *Env) EventHubs(t testing.TB) *Broker {
	t.Helper()
	return Need(t, "eventhubs", e.eventHubs)
}

// Queue returns the name of a queue that no other test has.
func (b *Broker) Queue(t testing.TB) string { return b.take(t, "queue", &b.queues, queueCount) }

// Topic returns the name of a topic that no other test has.
func (b *Broker) Topic(t testing.TB) string { return b.take(t, "topic", &b.topics, topicCount) }

// Hub returns the name of a hub that no other test has.
func (b *Broker) Hub(t testing.TB) string { return b.take(t, "hub", &b.hubs, hubCount) }

func (b *Broker) take(t testing.TB, kind string, taken *atomic.Int32, count int32) string {
	n := taken.Add(1)
	if n > count && b.SecureAddress == "" {
		t.Fatalf("all %d of the broker's %ss are used; run fewer tests at a time", count, kind)
	}
	return fmt.Sprint(kind, n)
}

// NeedPeer skips a test that needs what only the loopback peer does.
func (b *Broker) NeedPeer(t testing.TB, to string) {
	t.Helper()
	if b.SecureAddress == "" {
		t.Skip("it takes the AMQP peer to " + to)
	}
}

// EmulatorConnectionString returns the connection string of an emulator, or the peer, at address.
// The peer refuses the key name "revoked".
func EmulatorConnectionString(address, keyName string) string {
	return "Endpoint=sb://" + address + ";SharedAccessKeyName=" + keyName +
		";SharedAccessKey=SAS_KEY_VALUE;UseDevelopmentEmulator=true"
}

func (e *Env) findBroker(
	service, variable string, startEmulator func(context.Context, emulator) error,
) func(context.Context) (*Broker, error) {
	return func(ctx context.Context) (*Broker, error) {
		b := &Broker{
			ConnectionString: os.Getenv(variable), LockDuration: 5 * time.Second,
			description: service + ", from " + variable,
		}
		if b.ConnectionString != "" {
			return b, nil
		}
		ports, err := freePorts(2)
		if err != nil {
			return nil, err
		}
		b.Address = "127.0.0.1:" + ports[0]
		b.ConnectionString = EmulatorConnectionString(b.Address, "RootManageSharedAccessKey")
		rhea, err := exec.CommandContext(ctx,
			"node", "--print", "require('path').dirname(require.resolve('rhea/package.json'))").Output()
		switch {
		case err == nil:
			b.description, b.SecureAddress = service+", played by the AMQP peer", "127.0.0.1:"+ports[1]
			return b, e.startPeer(ctx, filepath.Dir(string(rhea)), ports)
		case !mayHaveDocker():
			return nil, fmt.Errorf("none was found; run npm install --global rhea and set NODE_PATH to $(npm root "+
				"--global), set %s, or start Docker", variable)
		case os.Getenv(EnvAcceptEULA) != "Y":
			return nil, fmt.Errorf("starting its emulator means accepting Microsoft's licence; "+
				"run make integration ACCEPT_EULA=Y, or set %s", variable)
		}
		b.description = service + " emulator, in a container"
		return b, startEmulator(ctx, emulator{amqpPort: ports[0], healthPort: ports[1]})
	}
}

func (e *Env) startPeer(ctx context.Context, modules string, ports []string) error {
	certificate, err := e.certificate()
	if err != nil {
		return err
	}
	dir, err := e.TempDir()
	if err != nil {
		return err
	}
	script := filepath.Join(dir, "amqppeer.js")
	if err := os.WriteFile(script, peerScript, 0o600); err != nil {
		return err
	}
	ctx, err = e.startProgram(ctx, "node", []string{"NODE_PATH=" + modules}, script, ports[0], ports[1],
		certificate.File, certificate.KeyFile)
	if err != nil {
		return err
	}
	return await(ctx, func(context.Context) error {
		connection, err := net.Dial("tcp", "127.0.0.1:"+ports[0])
		if err != nil {
			return err
		}
		return connection.Close()
	})
}
