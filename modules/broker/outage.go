package broker

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	longestPause = 30 * time.Second
	longOutage   = 2 * time.Minute // After this, any failure counts against the consumer's health.
	probation    = 3 * time.Second // A connection that lasts this long ends an outage.
)

// Outage spaces out the attempts to reach a service, and logs them. A failure is a warning at first. It is an
// error, and the consumer is unhealthy, once a refusal or a missing entity repeats, or anything fails for 2 minutes.
// Call [Outage.Close] when the attempts stop.
type Outage struct {
	Telemetry work.Telemetry
	Monitor   *Monitor // Nil is fine.
	What      string   // Completes "cannot ...".

	mu        sync.Mutex
	failures  int
	since     time.Time
	retryAt   time.Time
	lastErr   error
	unhealthy bool
	onTrial   *time.Timer // Ends the outage, unless the latest connection fails first.
}

// Context returns the context in which to connect. After a refusal, that fetches secrets past their cache.
func (o *Outage) Context(ctx context.Context) context.Context {
	o.mu.Lock()
	defer o.mu.Unlock()
	if isRefusal(o.lastErr) {
		return settings.WithRefresh(ctx)
	}
	return ctx
}

// Wait logs err and pauses: for about 250 ms at first, and twice as long each time, up to 30 s.
// It returns at once, and logs nothing, if ctx has ended.
func (o *Outage) Wait(ctx context.Context, err error) {
	o.WaitWith(ctx, err, work.Backoff{Initial: 250 * time.Millisecond, Max: longestPause})
}

// WaitWith is [Outage.Wait] with other pauses.
func (o *Outage) WaitWith(ctx context.Context, err error, backoff work.Backoff) {
	if ctx.Err() == nil {
		_ = work.Sleep(ctx, o.record(ctx, err, backoff)) // The caller watches ctx.
	}
}

func (o *Outage) record(ctx context.Context, err error, backoff work.Backoff) (pause time.Duration) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endTrial()
	if o.failures == 0 {
		o.since = time.Now()
	}
	if time.Since(o.retryAt) > 5*longestPause { // The service may have worked in between, so the pauses start over.
		o.failures = 0
	}
	o.failures++
	pause = backoff.Delay(o.failures)
	o.retryAt = time.Now().Add(pause)

	advice := adviceFor(err)
	repeated := advice != "" && o.lastErr != nil && adviceFor(o.lastErr) == advice
	o.lastErr = err
	if repeated || time.Since(o.since) >= longOutage {
		o.setUnhealthy(true)
	}
	level, attrs := slog.LevelWarn, []any{o.Telemetry.ErrorAttr(err), "failures", o.failures, "retry_in", pause}
	if o.unhealthy {
		level = slog.LevelError
	}
	if advice != "" {
		attrs = append(attrs, "advice", advice)
	}
	o.Telemetry.Log().Log(ctx, level, "cannot "+o.What, attrs...)
	return pause
}

// Ongoing reports whether there has been a failure since the service last answered.
func (o *Outage) Ongoing() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failures > 0
}

// Connected notes that a connection is open. An idle entity says no more, so the outage ends unless it fails soon.
func (o *Outage) Connected(ctx context.Context) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.failures == 0 || o.onTrial != nil {
		return
	}
	var trial *time.Timer
	trial = time.AfterFunc(probation, func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		if o.onTrial == trial {
			o.end(ctx)
		}
	})
	o.onTrial = trial
}

// End notes that the service has answered.
func (o *Outage) End(ctx context.Context) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.end(ctx)
}

// Close takes the outage off the consumer's health.
func (o *Outage) Close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.endTrial()
	o.setUnhealthy(false)
}

// The caller of each method below must hold mu.

func (o *Outage) end(ctx context.Context) {
	if o.failures == 0 {
		return
	}
	o.endTrial()
	o.setUnhealthy(false)
	o.Telemetry.Log().InfoContext(ctx, "can "+o.What+" again", "failures", o.failures)
	o.failures, o.lastErr = 0, nil
}

func (o *Outage) endTrial() {
	if o.onTrial != nil {
		o.onTrial.Stop()
		o.onTrial = nil
	}
}

func (o *Outage) setUnhealthy(unhealthy bool) {
	if o.unhealthy != unhealthy && o.Monitor != nil {
		o.Monitor.countOutage(unhealthy)
	}
	o.unhealthy = unhealthy
}
