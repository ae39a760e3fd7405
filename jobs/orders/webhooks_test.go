package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queuetest"
	"github.com/jobmill/jobmill/modules/work"
)

// endpoint takes webhooks, unless refuse answers them.
type endpoint struct {
	refuse func(w http.ResponseWriter, order Order, call int) bool
	taken  chan Order

	mu    sync.Mutex
	calls map[string]int // By customer.
}

func startEndpoint(t *testing.T, refuse func(http.ResponseWriter, Order, int) bool) (_ *endpoint, url string) {
	e := &endpoint{refuse: refuse, taken: make(chan Order, 100), calls: map[string]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var order Order
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&order))
		e.mu.Lock()
		defer e.mu.Unlock()
		e.calls[order.Customer]++
		if !e.refuse(w, order, e.calls[order.Customer]) {
			e.taken <- order
		}
	}))
	t.Cleanup(server.Close)
	return e, server.URL
}

// take waits for count webhooks, and returns their ids by customer.
func (e *endpoint) take(t *testing.T, count int) map[string]string {
	ids := map[string]string{}
	for range count {
		select {
		case order := <-e.taken:
			ids[order.Customer] += order.ID + " "
		case <-time.After(time.Minute):
			require.FailNow(t, "a webhook is missing", "%v", ids)
		}
	}
	return ids
}

func webhookBench(t *testing.T, url string, customers ...string) *queuetest.Bench {
	b := queuetest.New(t, queuetest.Config{Worker: queue.WorkerConfig{Slots: 10}})
	hooks, err := openWebhooks(t.Context(), url, b.Queue)
	require.NoError(t, err)
	sendWebhook.Handle(b.Worker, hooks.post)
	d, err := newDesk(b.Store, b.Queue, newNotices(b.Queue, hooks, nil, nil), work.Telemetry{})
	require.NoError(t, err)
	for i, customer := range customers {
		_, err := d.place(t.Context(), Order{ID: fmt.Sprint(i), Customer: customer, Product: "tea", Quantity: 1})
		require.NoError(t, err)
	}
	return b
}

func TestWebhooksWaitOutAnOutageInOrderAndWithFewCalls(t *testing.T) {
	var b *queuetest.Bench
	var recovery time.Time
	e, url := startEndpoint(t, func(w http.ResponseWriter, order Order, call int) bool {
		switch {
		case order.Customer == "fine" || !b.Now().Before(recovery):
			return false
		case order.Customer == "busy":
			assert.Equal(t, 1, call, "it was called within its Retry-After")
			w.Header().Set("Retry-After", "300")
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			assert.LessOrEqual(t, call, 3+5, "three failures, and then a probe a minute")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return true
	})
	b = webhookBench(t, url, "down", "busy", "fine", "down", "busy", "fine", "down", "busy", "fine")
	recovery = b.Now().Add(5 * time.Minute)

	b.Advance(4 * time.Minute)
	assert.Equal(t, map[string]string{"fine": "2 5 8 "}, e.take(t, len(e.taken)))
	b.Advance(time.Hour)
	assert.Equal(t, map[string]string{"down": "0 3 6 ", "busy": "1 4 7 "}, e.take(t, len(e.taken)))
}

func TestTheEndpointsAddressStaysOutOfErrors(t *testing.T) {
	_, url := startEndpoint(t, func(http.ResponseWriter, Order, int) bool { panic(http.ErrAbortHandler) })
	b := webhookBench(t, url+"/hunter2", "acme")
	b.RunUntilIdle()
	stored, err := json.Marshal(b.Job(b.Jobs(queue.Filter{Kind: sendWebhook.Name()})[0].ID))
	require.NoError(t, err)
	assert.Contains(t, string(stored), "post to Webhooks:URL")
	assert.NotContains(t, string(stored), "hunter2")
}

func TestTheProgramDeliversWebhooksInOrderToAnEndpointThatFailsAndRecovers(t *testing.T) {
	const token = "a-token-for-the-desk"
	e, url := startEndpoint(t, func(w http.ResponseWriter, order Order, call int) bool {
		if call != 2 {
			return false
		}
		if order.Customer == "b" {
			w.Header().Set("Retry-After", "1")
		}
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})
	urls, ended := make(address, 1), make(chan int, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		env := map[string]string{dashboard.TokenVariable: token, "Webhooks__URL": url}
		args := []string{"-Database", filepath.Join(t.TempDir(), "orders.db"), "-Listen", "127.0.0.1:0"}
		ended <- program().Run(ctx, args, func(name string) string { return env[name] }, &strings.Builder{}, urls)
		close(urls)
	}()
	base := <-urls
	for i, customer := range "abababab" {
		body := fmt.Sprintf(`{"Id": "%d", "Customer": "%c", "Product": "tea", "Quantity": 1}`, i, customer)
		request, err := http.NewRequest(http.MethodPost, base+"/orders", strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		response.Body.Close()
		require.Equal(t, http.StatusAccepted, response.StatusCode)
	}
	assert.Equal(t, map[string]string{"a": "0 2 4 6 ", "b": "1 3 5 7 "}, e.take(t, 8))
	stop()
	assert.Zero(t, <-ended)
}
