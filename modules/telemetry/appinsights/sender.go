package appinsights

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work"
)

const maxAttempts = 4

// New returns an exporter to the resource that c names. It makes no call.
func New(c Connection) (telemetry.Exporter, error) {
	s := newSender(c.RootCAs)
	if err := s.connect(c); err != nil {
		return telemetry.Exporter{}, err
	}
	return s.exporter(), nil
}

// sender posts items to the ingestion service.
type sender struct {
	client     *http.Client
	target     atomic.Pointer[target]
	connected  chan struct{} // Closed once there is a target, which may wait for a secret.
	heartbeats atomic.Int64  // How many have been made.
}

func newSender(roots RootCAs) *sender {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, IdleConnTimeout: 90 * time.Second,
		TLSClientConfig: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: roots.Pool},
	}
	return &sender{client: &http.Client{Transport: transport, Timeout: 20 * time.Second}, connected: make(chan struct{})}
}

func (s *sender) connect(c Connection) error {
	t, err := c.target()
	if err == nil && s.target.Swap(t) == nil {
		close(s.connected)
	}
	return err
}

func (s *sender) exporter() telemetry.Exporter {
	return telemetry.Exporter{
		Name: "Application Insights", Logs: logExporter{s}, Spans: spanExporter{s}, Metrics: metricExporter{s},
		Unreachable: s.unreachable,
	}
}

func (s *sender) unreachable(ctx context.Context) bool {
	t := s.target.Load()
	return t == nil || telemetry.NothingListens(ctx, t.url)
}

// ForceFlush has nothing to do: the SDK holds the buffers.
func (*sender) ForceFlush(context.Context) error { return nil }

func (s *sender) Shutdown(context.Context) error {
	s.client.CloseIdleConnections()
	return nil
}

// send posts items, and again those that the service could not take just then.
func (s *sender) send(ctx context.Context, items []envelope) error {
	if len(items) == 0 {
		return nil
	}
	select {
	case <-s.connected:
	case <-ctx.Done():
		return errors.New("the instrumentation key has not been read from its secret")
	}
	var lost error
	for attempt := 1; ; attempt++ {
		result := s.post(ctx, items)
		lost, items = errors.Join(lost, result.lost), result.again
		if len(items) == 0 {
			return lost
		}
		wait := max(result.wait, work.Backoff{Initial: 250 * time.Millisecond, Factor: 8}.Delay(attempt))
		if attempt == maxAttempts || work.Sleep(ctx, wait) != nil {
			return errors.Join(lost, result.cause)
		}
	}
}

type postResult struct {
	lost  error         // Why some items were refused for good.
	again []envelope    // These items are worth another try.
	cause error         // This says why they were not taken.
	wait  time.Duration // The service allows another try after this long.
}

// longestAnswer is the most bytes of the service's answer that are read.
const longestAnswer = 1 << 20

func (s *sender) post(ctx context.Context, items []envelope) postResult {
	t := s.target.Load()
	request, err := newRequest(ctx, t, items)
	if err != nil {
		return postResult{lost: err}
	}
	if t.token != nil {
		token, err := t.token(ctx)
		if err != nil {
			return postResult{again: items, cause: err}
		}
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return postResult{again: items, cause: err}
	}
	defer response.Body.Close()
	var answer struct {
		Errors []struct {
			Index, StatusCode int
			Message           string
		}
	}
	// The status decides; the body only adds detail.
	_ = json.NewDecoder(io.LimitReader(response.Body, longestAnswer)).Decode(&answer)

	seconds, _ := strconv.Atoi(response.Header.Get("Retry-After"))
	result := postResult{
		cause: fmt.Errorf("the service answered %s", response.Status), wait: time.Duration(seconds) * time.Second,
	}
	switch {
	case response.StatusCode == http.StatusOK:
	case isTransient(response.StatusCode):
		result.again = items
	case response.StatusCode == http.StatusUnauthorized, response.StatusCode == http.StatusForbidden:
		result.lost = fmt.Errorf("%w; set %s to Authorization=AAD, and give the identity the role Monitoring Metrics Publisher",
			result.cause, EnvAuthentication)
	case len(answer.Errors) == 0:
		result.lost = result.cause
	default:
		for _, item := range answer.Errors {
			if isTransient(item.StatusCode) && item.Index >= 0 && item.Index < len(items) {
				result.again = append(result.again, items[item.Index])
			} else {
				result.lost = fmt.Errorf("%w: %.200s", result.cause, item.Message)
			}
		}
	}
	return result
}

// isTransient lists the statuses that Microsoft's SDKs retry; 439 is the service's own throttling.
func isTransient(status int) bool {
	return slices.Contains([]int{408, 429, 439, 500, 502, 503, 504}, status)
}

func newRequest(ctx context.Context, t *target, items []envelope) (*http.Request, error) {
	var body bytes.Buffer
	compressed := gzip.NewWriter(&body)
	lines := json.NewEncoder(compressed)
	for _, item := range items {
		item.Key = t.key
		if err := lines.Encode(item); err != nil {
			return nil, err
		}
	}
	if err := compressed.Close(); err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, t.url, &body)
	if err == nil {
		request.Header.Set("Content-Type", "application/x-json-stream")
		request.Header.Set("Content-Encoding", "gzip")
	}
	return request, err
}
