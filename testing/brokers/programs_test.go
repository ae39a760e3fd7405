//go:build integration

package brokers

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/eventhub"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/servicebus"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

const ship = queue.Kind[order]("order")

func openQueue(t testing.TB) *queue.Queue {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	return q
}

func TestBridgeMakesOneJobOfEachMessageAndEvent(t *testing.T) {
	t.Parallel()
	b, h, q := newBus(t), newHub(t), openQueue(t)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	ship.Handle(worker, func(context.Context, order) error { return nil })
	background(t, worker)
	h.sendToAll(0, 250)
	b.cfg.Concurrency, b.cfg.DeduplicateByID = 8, true

	for range 2 { // The second round comes after every job has finished.
		b.send(orders(50)...)
		stored, store := &transcript{}, bridge.New(q, ship)
		stopBus := b.consume(func(ctx context.Context, o order) error {
			err := store(ctx, o)
			if err == nil {
				fmt.Fprintln(stored, o.ID)
			}
			return err
		})
		h.newContainer()
		consumer, err := eventhub.NewBatch(bridge.NewBatch(q, ship), h.cfg)
		require.NoError(t, err)
		stopHub := background(t, consumer)
		eventually(t, "all messages are stored", func() bool { return len(stored.distinct("")) == 50 })
		eventually(t, "all events are stored", func() bool {
			return assert.ObjectsAreEqual(map[string]int64{"0": 249, "1": 249, "2": 249, "3": 249}, h.checkpointed())
		})
		stopBus()
		stopHub()
		var counts map[queue.State]int
		eventually(t, "the queue is drained", func() bool {
			counts, err = q.Counts(t.Context())
			return err == nil && counts[queue.Ready]+counts[queue.Running] == 0
		})
		assert.Equal(t, 1050, counts[queue.Succeeded])
	}
}

func TestBridgeKeepsMessagesThatShareAnIDAndDropsARedelivery(t *testing.T) {
	t.Parallel()
	b, q := newBus(t), openQueue(t)
	b.send(&azservicebus.Message{MessageID: new("order-42"), Body: body(1)})
	b.send(&azservicebus.Message{MessageID: new("order-42"), Body: body(2)})
	b.cfg.Policy.Backoff = work.Constant(0)
	store, done := bridge.New(q, ship), make(chan error, 10)
	b.consume(func(ctx context.Context, o order) error {
		err := store(ctx, o)
		if work.Attempt(ctx) == 1 {
			return errors.New("stored, and not completed")
		}
		done <- err
		return err
	})
	require.NoError(t, errors.Join(next(t, done), next(t, done)))
	counts, err := q.Counts(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 2, counts[queue.Ready])
	assert.Equal(t, 2, strings.Count(b.log.String(), "duplicates were dropped"))
}

func TestOrdersServesAllFiveTriggers(t *testing.T) {
	t.Parallel()
	b, h, dir, shipped := newBus(t), newHub(t), t.TempDir(), &transcript{}
	build := exec.Command("go", "build", "-o", dir, "./orders")
	build.Dir = "../../jobs"
	out, err := build.CombinedOutput()
	require.NoError(t, err, string(out))
	b.send(&azservicebus.Message{Body: []byte(`{"Id":"bus-1","Product":"tea","Quantity":1}`)})
	h.send(2, []byte(`{"id":"hub-1","product":"jam","quantity":3}`))

	job := exec.CommandContext(t.Context(), filepath.Join(dir, "orders"),
		"-Listen", "127.0.0.1:0", "-CACertificatePath", h.azurite.CertificateFile)
	job.Env = append(h.environ(), "ServiceBus__ConnectionString="+b.ConnectionString,
		"ServiceBus__QueueName="+b.cfg.QueueName)
	job.Dir, job.Stdout, job.Stderr = dir, shipped, h.log
	require.NoError(t, job.Start())
	for _, id := range []string{"bus-1", "hub-1", "cron-", "channel-", "queue-"} {
		shipped.await(t, `shipped "`+id)
	}
	if err := job.Process.Signal(os.Interrupt); err != nil {
		t.Skip("the job cannot be interrupted here: ", err)
	}
	require.NoError(t, job.Wait())
	assert.Equal(t, map[string]int64{"2": 0}, h.checkpointed())
}

type serviceFunc func(context.Context) error

func (f serviceFunc) Run(ctx context.Context) error { return f(ctx) }

// runProgram runs a consumer of each broker under a host, and returns the triggers that handled something.
func runProgram(t *testing.T, h *hub, variables map[string]string, args ...string) <-chan string {
	handled := make(chan string, 10)
	saying := func(name string) func() work.Handler[order] {
		return func() work.Handler[order] { return func(context.Context, order) error { handled <- name; return nil } }
	}
	program := host.New(nil, credential.Provide, msistorage.Provide,
		servicebus.Provide[order]("Bus", servicebus.Config{}, saying("bus")),
		eventhub.Provide[order]("Hub",
			eventhub.Config{EventHubName: h.cfg.EventHubName, Checkpoints: h.cfg.Checkpoints}, saying("hub")),
	)
	background(t, serviceFunc(func(ctx context.Context) error {
		assert.Zero(t, program.Run(ctx, args, func(name string) string { return variables[name] }, h.log, h.log))
		return nil
	}))
	return handled
}

func TestANamespaceSignsInWithAManagedIdentity(t *testing.T) {
	b, h, identity := newPeerBus(t), newPeerHub(t), testenv.StartIdentity(t)
	identity.Setenv(t)
	b.send(orders(1)...)
	h.send(0, body(0))
	busID, hubID := testenv.UniqueName("bus"), testenv.UniqueName("hub")
	handled := runProgram(t, h, map[string]string{
		"Bus__Namespace": b.SecureAddress, "Bus__QueueName": b.cfg.QueueName, "Bus__ManagedIdentityClientId": busID,
		"Hub__Namespace": h.SecureAddress, "ManagedIdentityClientId": hubID,
	}, "-CACertificatePath", env.Certificate(t).File)
	assert.ElementsMatch(t, []string{"bus", "hub"}, []string{next(t, handled), next(t, handled)})
	asked := map[string]string{}
	for _, grant := range identity.Grants() {
		asked[grant.ClientID] = strings.TrimRight(grant.Audience, "/")
	}
	assert.Equal(t, map[string]string{busID: "https://servicebus.azure.net", hubID: "https://eventhubs.azure.net"}, asked)
}

func TestARotatedKeyNeedsNoRestart(t *testing.T) {
	t.Parallel()
	b, h, dir := newPeerBus(t), newPeerHub(t), t.TempDir()
	b.send(orders(1)...)
	h.send(0, body(0))
	file := filepath.Join(dir, "settings.json")
	useKey := func(name string) {
		text := `{"Bus":{"ConnectionString":"` + testenv.EmulatorConnectionString(b.Address, name) +
			`"},"Hub":{"ConnectionString":"` + testenv.EmulatorConnectionString(h.Address, name) + `"}}`
		require.NoError(t, os.WriteFile(file+".new", []byte(text), 0o600))
		require.NoError(t, os.Rename(file+".new", file))
	}
	useKey("revoked")
	handled := runProgram(t, h, map[string]string{"Bus__QueueName": b.cfg.QueueName},
		"-Configuration", file, "-Sleep", "100")
	h.log.await(t, "cannot receive from Service Bus")
	h.log.await(t, "cannot list the hub's partitions")
	useKey("fresh")
	assert.ElementsMatch(t, []string{"bus", "hub"}, []string{next(t, handled), next(t, handled)})
}

func TestABrokerThatNeverAnswersDoesNotHoldUpShutdown(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	b, h := newBus(t), newHub(t)
	silent := testenv.EmulatorConnectionString(listener.Addr().String(), "any")
	b.cfg.ConnectionString, h.cfg.ConnectionString = silent, silent
	stopBus := b.consume(noting(nil, 0))
	_, stopHub := h.consume(noting(nil, 0))
	for range 2 {
		connection, err := listener.Accept()
		require.NoError(t, err)
		defer connection.Close()
	}
	stopped := make(chan bool)
	go func() { stopBus(); stopHub(); close(stopped) }()
	select {
	case <-stopped:
	case <-time.After(15 * time.Second):
		t.Error("the consumers did not stop")
	}
}
