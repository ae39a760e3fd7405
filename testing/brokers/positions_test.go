//go:build integration

package brokers

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azeventhubs/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/eventhub"
)

// drain runs a consumer until it has handled count more events, and returns their ids.
func (h *hub) drain(count int) (ids []int) {
	handled := make(chan int, 1000)
	_, stop := h.consume(func(_ context.Context, o order) error { handled <- o.ID; return nil })
	for range count {
		ids = append(ids, next(h.t, handled))
	}
	stop()
	assert.Empty(h.t, handled)
	return ids
}

func (h *hub) writeCheckpoint(offset, sequence string) {
	name := fmt.Sprintf("%s/%s/$default/checkpoint/0", h.namespace, h.cfg.EventHubName)
	_, err := h.cfg.Checkpoints.NewBlockBlobClient(name).UploadBuffer(h.t.Context(), nil,
		&azblob.UploadBufferOptions{Metadata: map[string]*string{"offset": &offset, "sequencenumber": &sequence}})
	require.NoError(h.t, err)
}

// sendKeyed sends an event with a key to partition 0, whatever the key.
func (h *hub) sendKeyed(key string, content []byte) {
	batch, err := h.producer.NewEventDataBatch(h.t.Context(), &azeventhubs.EventDataBatchOptions{PartitionID: new("0")})
	require.NoError(h.t, err)
	event := &azeventhubs.AMQPAnnotatedMessage{
		Properties:         &azeventhubs.AMQPAnnotatedMessageProperties{},
		MessageAnnotations: map[any]any{"x-opt-partition-key": key, "iothub-connection-device-id": "device"},
	}
	if content != nil {
		event.Body.Data = [][]byte{content}
	}
	require.NoError(h.t, batch.AddAMQPAnnotatedMessage(event, nil))
	require.NoError(h.t, h.producer.SendEventDataBatch(h.t.Context(), batch, nil))
}

func TestAStaleCheckpointSkipsNothing(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"recreate", "failOver"} {
		for name, want := range map[string][]int{"shorter": {10, 11}, "longer": {10, 11, 12, 13, 14}} {
			t.Run(command+" "+name, func(t *testing.T) {
				t.Parallel()
				h := newPeerHub(t)
				h.send(0, bodies(0, 3)...)
				h.drain(3)
				control(t, h.Broker, command, h.cfg.EventHubName)
				h.send(0, bodies(10, 10+len(want))...)
				assert.Equal(t, want, h.drain(len(want)))
				assert.EqualValues(t, len(want)-1, h.checkpointed()["0"])

				h.send(0, body(99))
				assert.Equal(t, []int{99}, h.drain(1), "the new checkpoint holds")
			})
		}
	}
}

func TestAFailoverUnderARunningConsumerSkipsNothing(t *testing.T) {
	t.Parallel()
	h, handled := newPeerHub(t), &transcript{}
	h.send(0, bodies(0, 5)...)
	h.consume(noting(handled, 0))
	eventually(t, "there is a checkpoint", func() bool { return h.checkpointed()["0"] == 4 })
	control(t, h.Broker, "failOver", h.cfg.EventHubName)
	h.send(0, bodies(10, 12)...)
	eventually(t, "the checkpoint follows", func() bool { return h.checkpointed()["0"] == 1 })
	assert.Len(t, handled.distinct("order"), 7)
}

func TestAGeoReplicatedHubRefusesAnOldOffset(t *testing.T) {
	t.Parallel()
	for sequence, want := range map[string][]int{"1": {2}, "-9223372036854775808": {0, 1, 2}} {
		h := newPeerHub(t)
		control(t, h.Broker, "geoReplicate", h.cfg.EventHubName)
		h.send(0, bodies(0, 3)...)
		h.writeCheckpoint("100", sequence)
		assert.Equal(t, want, h.drain(len(want)))
	}
}

func TestRetentionIsALossAndCompactionIsNot(t *testing.T) {
	t.Parallel()
	for command, isLoss := range map[string]bool{"compact": false, "expire": true} {
		h := newPeerHub(t)
		h.sendKeyed("kept", body(0))
		h.sendKeyed("changing", body(1))
		h.drain(2)
		h.sendKeyed("changing", body(2))
		if isLoss {
			control(t, h.Broker, command, h.cfg.EventHubName)
		}
		h.sendKeyed("changing", body(3))
		control(t, h.Broker, "compact", h.cfg.EventHubName)
		assert.Equal(t, []int{3}, h.drain(1))
		assert.Equal(t, isLoss, strings.Contains(h.log.String(), "events left the hub"), command)
	}
}

func TestATombstoneBlocksNothing(t *testing.T) {
	t.Parallel()
	h := newPeerHub(t)
	h.sendKeyed("a", nil)
	h.sendKeyed("b", []byte{})
	h.sendKeyed("c", body(1))
	assert.Equal(t, []int{1}, h.drain(1))
	assert.Contains(t, h.log.String(), "take a pointer")

	h.newContainer()
	seen := make(chan string, 10)
	consumer, err := eventhub.New(func(ctx context.Context, o *order) error {
		e := eventhub.EventFrom(ctx)
		seen <- fmt.Sprintln(e.PartitionKey, e.Tombstone, o == nil, e.SystemProperties["iothub-connection-device-id"])
		return nil
	}, h.cfg)
	require.NoError(t, err)
	background(t, consumer)
	assert.Equal(t, "a true true device\nb true true device\nc false false device\n",
		next(t, seen)+next(t, seen)+next(t, seen))
}

func TestAStartPositionOutlastsARestart(t *testing.T) {
	t.Parallel()
	h := newPeerHub(t)
	h.send(0, body(0))
	properties, err := h.producer.GetPartitionProperties(t.Context(), "0", nil)
	require.NoError(t, err)
	eventually(t, "a millisecond has passed", func() bool {
		return time.Since(properties.LastEnqueuedOn) > 2*time.Millisecond
	})
	between := time.Now()

	h.cfg.StartAtLatest = true
	_, stop := h.consume(func(context.Context, order) error { t.Error("an old event was handled"); return nil })
	h.log.await(t, "partition=0 from=")
	stop()
	h.send(0, body(1))
	assert.Equal(t, []int{1}, h.drain(1), "it came after the first start")

	h.newContainer()
	h.cfg.StartAtLatest, h.cfg.StartAt = false, between
	assert.Equal(t, []int{1}, h.drain(1))
}

func TestBlobVersioningGetsOneWarning(t *testing.T) {
	t.Parallel()
	h := newPeerHub(t)
	options := h.azurite.Cache.ClientOptions()
	options.Transport = transport(func(r *http.Request) (*http.Response, error) { // Azurite has no versions.
		response, err := h.azurite.Cache.HTTPClient().Do(r)
		if err == nil && r.Method == http.MethodPut {
			response.Header.Set("x-ms-version-id", "2027-01-02T03:04:05.0000000Z")
		}
		return response, err
	})
	h.cfg.Checkpoints = h.containerWith(options)
	h.send(0, body(0))
	h.drain(1)
	assert.Equal(t, 1, strings.Count(h.log.String(), "blob versioning"))
}
