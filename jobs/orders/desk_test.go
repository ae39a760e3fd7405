package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

// address finds the server's URL in the log.
type address chan string

func (a address) Write(line []byte) (int, error) {
	if url := regexp.MustCompile(`http://127.0.0.1:\d+`).Find(line); url != nil {
		a <- string(url)
	}
	return len(line), nil
}

func TestAnOrderOverHTTPIsShippedOnceAndShowsOnTheDashboard(t *testing.T) {
	const token = "a-token-for-the-desk"
	file, urls, ended := filepath.Join(t.TempDir(), "orders.db"), make(address, 1), make(chan int, 1)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var shipped strings.Builder
	go func() {
		env := map[string]string{dashboard.TokenVariable: token}
		ended <- program().Run(ctx, []string{"-Database", file, "-Listen", "127.0.0.1:0"},
			func(name string) string { return env[name] }, &shipped, urls)
		close(urls)
	}()
	base := <-urls
	require.NotEmpty(t, base)
	send := func(method, path, body, token string) (int, string) {
		r, err := http.NewRequest(method, base+path, strings.NewReader(body))
		require.NoError(t, err)
		r.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(r)
		require.NoError(t, err)
		defer response.Body.Close()
		answer, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return response.StatusCode, string(answer)
	}

	const order = `{"Id": "17", "Product": "tea", "Quantity": 2}`
	status, _ := send("POST", "/orders", order, "wrong")
	assert.Equal(t, 401, status)
	status, first := send("POST", "/orders", order, token)
	require.Equal(t, 202, status, first)
	_, second := send("POST", "/orders", order, token)
	assert.Equal(t, first, second)
	for body, wanted := range map[string]int{
		strings.Replace(order, "tea", "rum", 1): 409, `{"Id": "18"}`: 400, "tea": 400,
		order + strings.Repeat(" ", maxOrderBytes): 400,
	} {
		status, _ := send("POST", "/orders", body, token)
		assert.Equal(t, wanted, status, body)
	}

	var placed struct{ Job queue.ID }
	require.NoError(t, json.Unmarshal([]byte(first), &placed))
	_, err := openDesk(t, file, queue.Config{}).queue.Wait(ctx, placed.Job)
	require.NoError(t, err)
	_, page := send("GET", "/dashboard/job?id="+placed.Job.String(), "", token)
	assert.Contains(t, page, "Succeeded")
	_, page = send("GET", "/", "", token)
	assert.Contains(t, page, "Throughput")
	stop()
	assert.Zero(t, <-ended)
	assert.Equal(t, 1, strings.Count(shipped.String(), `shipped "17": 2 of "tea"`))
}

func openDesk(t *testing.T, file string, cfg queue.Config) *desk {
	store, err := sqlitestore.Open(t.Context(), file)
	require.NoError(t, err)
	t.Cleanup(func() { store.Close() })
	q, err := queue.New(store, cfg)
	require.NoError(t, err)
	d, err := newDesk(store, q, newNotices(q, &webhooks{}, nil, nil), work.Telemetry{})
	require.NoError(t, err)
	return d
}

func TestAnOrderIsNotStoredWithoutItsJob(t *testing.T) {
	d := openDesk(t, filepath.Join(t.TempDir(), "orders.db"), queue.Config{MaxPayload: 10})
	_, err := d.place(t.Context(), Order{ID: "17", Product: "tea", Quantity: 2})
	require.ErrorIs(t, err, queue.ErrTooLarge)
	var orders int
	require.NoError(t, d.db.QueryRow(`SELECT count(*) FROM orders`).Scan(&orders))
	assert.Zero(t, orders)
}

func TestAPublicAddressNeedsAToken(t *testing.T) {
	var logs strings.Builder
	_, code := run(t, nil, &logs, "-Once", "-Listen", "0.0.0.0:0")
	assert.Equal(t, 1, code)
	assert.Contains(t, logs.String(), dashboard.TokenVariable)
}
