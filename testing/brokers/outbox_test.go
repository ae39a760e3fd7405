//go:build integration

package brokers

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/bridge"
	"github.com/jobmill/jobmill/modules/eventhub"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/testing/programtest"
	"github.com/jobmill/jobmill/testing/testenv"
)

const deskToken = "a-token-for-the-desk"

// startOrders runs jobs/orders in dir, publishing to the given broker, and returns its address.
func startOrders(t *testing.T, binary, dir, connectionString, queueName string) (url string, kill func()) {
	_, log := logged(t)
	job := exec.CommandContext(t.Context(), binary, "-Listen", "127.0.0.1:0")
	job.Env = []string{
		"JOBMILL_DASHBOARD_TOKEN=" + deskToken, "Outbox__ConnectionString=" + connectionString,
		"Outbox__QueueName=" + queueName,
	}
	job.Dir, job.Stderr = dir, log
	require.NoError(t, job.Start())
	kill = func() {
		_ = job.Process.Kill() // It may be dead already.
		_ = job.Wait()
	}
	t.Cleanup(kill)
	log.await(t, "http://127.0.0.1:")
	return regexp.MustCompile(`http://127.0.0.1:\d+`).FindString(log.String()), kill
}

func placeOrder(t *testing.T, url string, id int, customer string) {
	body := fmt.Sprintf(`{"Id": "%d", "Customer": %q, "Product": "tea", "Quantity": 1}`, id, customer)
	request, err := http.NewRequest(http.MethodPost, url+"/orders", strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer "+deskToken)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	require.Equal(t, http.StatusAccepted, response.StatusCode)
}

func TestOrdersLosesNoMessageThroughKills(t *testing.T) {
	t.Parallel()
	b, dir, binary := newPeerBus(t), t.TempDir(), programtest.Build(t, "jobs/orders")
	wire, err := testenv.NewProxy(b.Address)
	require.NoError(t, err)
	defer wire.Close()
	proxied := testenv.EmulatorConnectionString(wire.Addr().String(), "RootManageSharedAccessKey")

	placed, want := 0, map[string][]string{}
	for life := range 3 {
		restore := func() {}
		if life == 0 {
			restore = wire.CutOff() // Its messages are all unsent at the kill. The others are killed while they send.
		}
		url, kill := startOrders(t, binary, dir, proxied, b.cfg.QueueName)
		for range 30 {
			customer := fmt.Sprint("customer-", placed%3)
			placeOrder(t, url, placed, customer)
			want[customer] = append(want[customer], fmt.Sprint(placed))
			placed++
		}
		kill()
		restore()
	}
	startOrders(t, binary, dir, proxied, b.cfg.QueueName)

	var arrived []*azservicebus.ReceivedMessage
	for distinct := map[string]bool{}; len(distinct) < placed; {
		messages := b.take(0, placed-len(distinct), time.Minute)
		require.NotEmpty(t, messages, "only %d of %d messages came", len(distinct), placed)
		for _, m := range messages {
			distinct[string(m.Body)] = true
		}
		arrived = append(arrived, messages...)
	}
	// Only a session's receiver gets them in order. The broker numbers them as they arrive.
	slices.SortFunc(arrived, func(a, b *azservicebus.ReceivedMessage) int {
		return cmp.Compare(*a.SequenceNumber, *b.SequenceNumber)
	})
	got, messageIDs := map[string][]string{}, map[string]string{}
	for _, m := range arrived {
		var o struct{ ID, Customer string }
		require.NoError(t, json.Unmarshal(m.Body, &o))
		assert.Equal(t, &o.Customer, m.SessionID)
		if first, repeated := messageIDs[o.ID]; repeated {
			assert.Equal(t, first, m.MessageID)
			continue
		}
		messageIDs[o.ID] = m.MessageID
		got[o.Customer] = append(got[o.Customer], o.ID)
	}
	assert.Equal(t, want, got)
}

func TestAnOutboxKeepsAKeysEventsInOrder(t *testing.T) {
	t.Parallel()
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "jobs.db"))
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	q, err := queue.New(store, queue.Config{})
	require.NoError(t, err)
	worker, err := queue.NewWorker(q, queue.WorkerConfig{})
	require.NoError(t, err)
	h := newHub(t)
	outbox, err := bridge.NewOutbox(q, "orders", hubSender[order](t, h).SendKeyed)
	require.NoError(t, err)
	outbox.Handle(worker)

	tx, err := store.DB().BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer tx.Rollback()
	for id := range 10 {
		_, err := outbox.Publish(t.Context(), tx, "acme", order{ID: id})
		require.NoError(t, err)
	}
	require.NoError(t, tx.Commit())
	background(t, worker)

	got := make(chan string, 100)
	h.consume(func(ctx context.Context, o order) error {
		got <- fmt.Sprint(eventhub.EventFrom(ctx).PartitionKey, o.ID)
		return nil
	})
	for id := range 10 {
		assert.Equal(t, fmt.Sprint("acme", id), next(t, got))
	}
}
