package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	sendWebhook = queue.Kind[Order]("webhook")
	customers   = "customer" // This is the group of the webhooks' keys.

	longestRetryAfter = time.Hour
)

// webhooks posts each order to an endpoint, in order for each customer.
type webhooks struct {
	url    string // Empty if they are off.
	client *http.Client
}

func newWebhooks(ctx context.Context, s *settings.Settings, q *queue.Queue) (*webhooks, error) {
	var section struct{ URL string }
	if err := s.Bind(ctx, "Webhooks", &section); err != nil {
		return nil, err
	}
	return openWebhooks(ctx, section.URL, q)
}

func openWebhooks(ctx context.Context, address string, q *queue.Queue) (*webhooks, error) {
	// Following a redirect would turn the POST into a GET, whose success delivers nothing.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	w := &webhooks{url: address, client: &http.Client{Timeout: 10 * time.Second, CheckRedirect: stay}}
	if address == "" {
		return w, nil
	}
	if parsed, err := url.Parse(address); err != nil || parsed.Host == "" ||
		parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("the setting Webhooks:URL must be an address such as https://example.com/hooks")
	}
	return w, q.SetBreaker(ctx, queue.Scope{Group: customers}, queue.Breaker{Failures: 3, Probe: time.Minute})
}

func (w *webhooks) on() bool { return w.url != "" }

func webhookJob(order Order) queue.Spec {
	return sendWebhook.Job(order, queue.Ordered(customers, order.Customer), queue.MaxAttempts(50))
}

func (w *webhooks) handler() work.Handler[Order] { return w.post }

func (w *webhooks) post(ctx context.Context, order Order) error {
	if !w.on() {
		return errors.New("webhooks are off; set Webhooks:URL")
	}
	body, err := json.Marshal(order)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, w.url, bytes.NewReader(body))
	if err != nil {
		return withoutURL(err)
	}
	job, _ := queue.Current(ctx)
	request.Header.Set("Webhook-Id", job.ID.String())
	request.Header.Set("Content-Type", "application/json")
	response, err := w.client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return nil
	}
	if wait := retryAfter(response.Header.Get("Retry-After")); wait > 0 {
		return queue.HoldKey(ctx, min(wait, longestRetryAfter))
	}
	return fmt.Errorf("the endpoint answered with the status %d", response.StatusCode)
}

// retryAfter reads the header's seconds or date. It returns zero or less if there is no wait in it.
func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseInt(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if date, err := http.ParseTime(header); err == nil {
		return time.Until(date)
	}
	return 0
}

// withoutURL keeps the address, which may hold a token, out of logs and stored errors.
func withoutURL(err error) error {
	if failure, ok := errors.AsType[*url.Error](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("post to Webhooks:URL: %w", err)
}
