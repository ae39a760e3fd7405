//go:build integration

package brokers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2/checkpoints"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/eventhub"
	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/msistorage"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

// hub is a hub and a container of a test's own, and the config of a consumer for them.
type hub struct {
	*testenv.Broker
	t         testing.TB
	azurite   *testenv.Azurite
	namespace string
	producer  *azeventhubs.ProducerClient
	cfg       eventhub.Config
	log       *transcript
}

func quickly() eventhub.Config {
	return eventhub.Config{
		BalanceInterval: 500 * time.Millisecond, OwnershipExpiry: 4 * time.Second,
		CheckpointInterval: 200 * time.Millisecond,
	}
}

func newHub(t testing.TB) *hub {
	h := &hub{Broker: env.EventHubs(t), t: t, azurite: env.Azurite(t), cfg: quickly()}
	h.cfg.ConnectionString, h.cfg.EventHubName = h.ConnectionString, h.Hub(t)
	h.cfg.Telemetry, h.log = logged(t)
	h.cfg.Storage.ConnectionString = h.azurite.ConnectionString(testenv.FirstAccount, msistorage.EmulatorKey)
	h.newContainer()

	properties, err := azeventhubs.ParseConnectionString(h.ConnectionString)
	require.NoError(t, err)
	h.namespace = (&url.URL{Host: properties.FullyQualifiedNamespace}).Hostname()
	h.producer, err = azeventhubs.NewProducerClientFromConnectionString(h.ConnectionString, h.cfg.EventHubName, nil)
	require.NoError(t, err)
	t.Cleanup(func() { h.producer.Close(context.WithoutCancel(t.Context())) })
	return h
}

func (h *hub) newContainer() {
	h.cfg.Storage.Container = testenv.UniqueName("checkpoints")
	h.cfg.Checkpoints = h.container(new(atomic.Bool))
	_, err := h.cfg.Checkpoints.Create(h.t.Context(), nil)
	require.NoError(h.t, err)
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) Do(r *http.Request) (*http.Response, error) { return t(r) }

// container returns a client whose calls fail while cut is set.
func (h *hub) container(cut *atomic.Bool) *container.Client {
	options := h.azurite.Cache.ClientOptions()
	options.Transport = transport(func(r *http.Request) (*http.Response, error) {
		if cut.Load() {
			return nil, errors.New("the network is down")
		}
		return h.azurite.Cache.HTTPClient().Do(r)
	})
	return h.containerWith(options)
}

func (h *hub) containerWith(options azcore.ClientOptions) *container.Client {
	clients, err := msistorage.New(msistorage.Config{Options: options})
	require.NoError(h.t, err)
	blobs, err := clients.Blobs(h.cfg.Storage.ConnectionString)
	require.NoError(h.t, err)
	return blobs.Container(h.cfg.Storage.Container)
}

func (h *hub) send(partition int, bodies ...[]byte) {
	for len(bodies) > 0 {
		batch, err := h.producer.NewEventDataBatch(h.t.Context(), &azeventhubs.EventDataBatchOptions{
			PartitionID: new(strconv.Itoa(partition)),
		})
		require.NoError(h.t, err)
		for len(bodies) > 0 && batch.NumEvents() < 1000 {
			require.NoError(h.t, batch.AddEventData(&azeventhubs.EventData{
				Body: bodies[0], Properties: map[string]any{"tenant": "north"},
			}, nil))
			bodies = bodies[1:]
		}
		require.NoError(h.t, h.producer.SendEventDataBatch(h.t.Context(), batch, nil))
	}
}

func bodies(from, to int) (all [][]byte) {
	for id := from; id < to; id++ {
		all = append(all, body(id))
	}
	return all
}

func (h *hub) sendToAll(from, to int) {
	for partition := range testenv.Partitions {
		h.send(partition, bodies(from, to)...)
	}
}

func (h *hub) consume(handler work.Handler[order]) (_ *eventhub.Consumer, stop func()) {
	consumer, err := eventhub.New(handler, h.cfg)
	require.NoError(h.t, err)
	return consumer, background(h.t, consumer)
}

// environ returns the hub's settings as a host reads them.
func (h *hub) environ() []string {
	return []string{
		"EventHub__ConnectionString=" + h.ConnectionString + ";EntityPath=" + h.cfg.EventHubName,
		"EventHub__Storage__ConnectionString=" + h.cfg.Storage.ConnectionString,
		"EventHub__Storage__Container=" + h.cfg.Storage.Container,
	}
}

// checkpointed returns each partition's sequence number, as the SDK's store reads it from .NET's paths.
func (h *hub) checkpointed() map[string]int64 {
	store, err := checkpoints.NewBlobStore(h.container(new(atomic.Bool)), nil)
	require.NoError(h.t, err)
	all, err := store.ListCheckpoints(h.t.Context(), h.namespace, h.cfg.EventHubName, "$default", nil)
	require.NoError(h.t, err)
	sequences := map[string]int64{}
	for _, c := range all {
		sequences[c.PartitionID] = *c.SequenceNumber
	}
	return sequences
}

// noting writes "partition/id" for each order, after pause.
func noting(handled *transcript, pause time.Duration) work.Handler[order] {
	return func(ctx context.Context, o order) error {
		if err := work.Sleep(ctx, pause); err != nil {
			fmt.Fprintln(handled, "cancelled:", err)
			return err
		}
		_, err := fmt.Fprintf(handled, "order %s/%d\n", eventhub.EventFrom(ctx).Partition, o.ID)
		return err
	}
}

func TestEventHubResumesFromOtherConsumersCheckpoints(t *testing.T) {
	t.Parallel()
	h, handled := newHub(t), &transcript{}
	h.sendToAll(0, 2)
	write := func(group string, partition int, offset, sequence string) {
		if offset == "" {
			properties, err := h.producer.GetPartitionProperties(t.Context(), strconv.Itoa(partition), nil)
			require.NoError(t, err)
			offset = properties.LastEnqueuedOffset
		}
		name := fmt.Sprintf("%s/%s/%s/checkpoint/%d", h.namespace, h.cfg.EventHubName, group, partition)
		_, err := h.cfg.Checkpoints.NewBlockBlobClient(name).UploadBuffer(t.Context(), nil,
			&azblob.UploadBufferOptions{Metadata: map[string]*string{"offset": &offset, "sequencenumber": &sequence}})
		require.NoError(t, err)
	}
	write("$default", 0, "", "-9223372036854775808") // .NET, given only an offset.
	write("$default", 1, "no offset", "1")           // .NET, given only a sequence number.
	write("$Default", 2, "", "1")                    // The Go SDK.
	h.sendToAll(2, 3)

	h.cfg.CheckpointInterval = time.Hour
	_, stop := h.consume(noting(handled, 0))
	eventually(t, "six are handled", func() bool { return len(handled.distinct("order")) >= 6 })
	stop()
	assert.Equal(t, "order 0/2\norder 1/2\norder 2/2\norder 3/0\norder 3/1\norder 3/2\n",
		strings.Join(handled.distinct(""), ""))
	assert.Equal(t, map[string]int64{"0": 2, "1": 2, "2": 2, "3": 2}, h.checkpointed())
}

func TestEventHubHoldsABadEventAndKeepsOrderAcrossAReconnection(t *testing.T) {
	t.Parallel()
	h, handled := newHub(t), make(chan int, 2000)
	relay := startRelay(t, h.Broker)
	h.send(0, append(append(bodies(0, 10), []byte("<order/>")), bodies(10, 1000)...)...)
	var skip atomic.Bool
	h.cfg.ConnectionString, h.cfg.Policy.Backoff = relay.connectionString, work.Constant(50*time.Millisecond)
	h.cfg.OnError = func(context.Context, *eventhub.Event, error) error {
		return map[bool]error{true: eventhub.Skip}[skip.Load()]
	}
	consumer, err := eventhub.NewBatch(func(ctx context.Context, orders []order) error {
		assert.Equal(t, "north", eventhub.EventFrom(ctx).Properties["tenant"])
		for _, o := range orders {
			handled <- o.ID
		}
		return nil
	}, h.cfg)
	require.NoError(t, err)
	background(t, consumer)
	eventually(t, "it reports itself stuck", func() bool {
		all := consumer.Partitions()
		return len(all) == 4 && all[0] == eventhub.PartitionStatus{ID: "0", Lag: 991, Stuck: true} &&
			h.checkpointed()["0"] == 9
	})
	relay.cut()
	skip.Store(true)
	h.send(0, bodies(1000, 1010)...)
	for id := range 1010 {
		require.Equal(t, id, next(t, handled))
	}
}

func TestS13AConsumerCutOffFromItsStoreGivesWay(t *testing.T) {
	t.Parallel()
	h, handled := newHub(t), &transcript{}
	h.sendToAll(0, 200)
	var cut atomic.Bool
	healthy := h.cfg.Checkpoints
	h.cfg.Checkpoints = h.container(&cut)
	first, stopFirst := h.consume(func(ctx context.Context, o order) error {
		if o.ID == 50 {
			return noting(handled, time.Hour)(ctx, o)
		}
		return noting(handled, 10*time.Millisecond)(ctx, o)
	})
	eventually(t, "the first has checkpoints", func() bool { return len(h.checkpointed()) == 4 })
	cut.Store(true)

	h.cfg.Checkpoints = healthy
	h.consume(noting(handled, 0))
	want := map[string]int64{"0": 199, "1": 199, "2": 199, "3": 199}
	eventually(t, "the second handles them all", func() bool { return assert.ObjectsAreEqual(want, h.checkpointed()) })
	assert.Empty(t, first.Partitions())
	assert.Contains(t, handled.String(), "cancelled: the partition was lost")
	assert.Len(t, handled.distinct("order"), 800)
	cut.Store(false)
	stopFirst()
	assert.Equal(t, want, h.checkpointed())
}

const childVariable = "JOBMILL_TEST_BE_CONSUMER"

// childConsumer is a whole program, which prints what it handles.
func childConsumer() int {
	printing := func() work.Handler[order] {
		return func(ctx context.Context, o order) error {
			time.Sleep(2 * time.Millisecond)
			_, err := fmt.Printf("order %s/%d\n", eventhub.EventFrom(ctx).Partition, o.ID)
			return err
		}
	}
	return host.New(nil, credential.Provide, msistorage.Provide, eventhub.Provide[order]("EventHub", quickly(), printing)).
		Run(context.Background(), os.Args[1:], os.Getenv, os.Stdout, os.Stderr)
}

func TestTwoConsumersShareFourPartitionsAndOneIsKilled(t *testing.T) {
	t.Parallel()
	h, byChild, bySurvivor := newHub(t), &transcript{}, &transcript{}
	child := exec.CommandContext(t.Context(), os.Args[0], "-CACertificatePath", h.azurite.CertificateFile)
	child.Env, child.Stdout, child.Stderr = append(h.environ(), childVariable+"=1"), byChild, h.log
	require.NoError(t, child.Start())
	h.sendToAll(0, 1)
	eventually(t, "the child has all four", func() bool { return len(byChild.distinct("")) == 4 })
	survivor, _ := h.consume(noting(bySurvivor, 0))
	eventually(t, "each has two", func() bool { return len(survivor.Partitions()) == 2 })

	h.sendToAll(1, 2000)
	eventually(t, "the child is at work", func() bool { return len(byChild.distinct("")) > 200 })
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	require.Less(t, len(byChild.distinct("")), 4000, "it was killed midway")

	fmt.Fprint(bySurvivor, byChild)
	eventually(t, "every event is handled", func() bool { return len(bySurvivor.distinct("order")) == 8000 })
	assert.Len(t, survivor.Partitions(), 4)
}

func TestEventHubReportsAMissingContainer(t *testing.T) {
	t.Parallel()
	h := newHub(t)
	_, err := h.cfg.Checkpoints.Delete(t.Context(), nil)
	require.NoError(t, err)
	h.consume(noting(&transcript{}, 0))
	h.log.await(t, "container does not exist")
}
