package servicebus

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

const keyed = "Endpoint=sb://shop.invalid/;SharedAccessKeyName=k;SharedAccessKey=hunter2"

var errDown = errors.New("down")

// entity is a queue on fake time, and the link to it. Its history has "id what@time" for each settlement.
type entity struct {
	lock, skew time.Duration
	renewal    func(context.Context) error

	began  time.Time
	ready  chan *received
	broken chan error

	mu           sync.Mutex
	expiry       map[*received]time.Time
	history      []string
	descriptions []string
	open         int
}

func newEntity(bodies ...string) *entity {
	e := &entity{
		lock: time.Minute, began: time.Now(), ready: make(chan *received, 1000), broken: make(chan error),
		expiry: map[*received]time.Time{},
	}
	for i, body := range bodies {
		e.ready <- &received{MessageID: fmt.Sprint(i), Body: []byte(body), DeliveryCount: 1}
	}
	return e
}

func (e *entity) receive(ctx context.Context, limit int) (messages []*received, _ error) {
	for len(messages) == 0 || len(messages) < limit && len(e.ready) > 0 {
		select {
		case m := <-e.ready:
			e.grant(m)
			messages = append(messages, m)
		case err := <-e.broken:
			return messages, err
		case <-ctx.Done():
			return messages, ctx.Err()
		}
	}
	return messages, nil
}

func (*entity) probe(context.Context) error { return nil }

func (e *entity) grant(m *received) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.expiry[m], m.LockedUntil = time.Now().Add(e.lock), new(time.Now().Add(e.lock+e.skew))
}

func (e *entity) expired(m *received) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !time.Now().Before(e.expiry[m])
}

func (e *entity) renew(ctx context.Context, m *received) error {
	if e.renewal != nil {
		if err := e.renewal(ctx); err != nil {
			return err
		}
	}
	if e.expired(m) {
		return ErrLockLost
	}
	e.grant(m)
	return nil
}

func (e *entity) settle(_ context.Context, m *received, how settlement) error {
	if e.expired(m) {
		return ErrLockLost
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	what := how.reason
	switch {
	case how.complete:
		what = "completed"
	case what == "":
		what = "abandoned"
		e.ready <- &received{MessageID: m.MessageID, Body: m.Body, DeliveryCount: m.DeliveryCount + 1}
	default:
		e.descriptions = append(e.descriptions, how.description)
	}
	e.history = append(e.history, fmt.Sprintf("%s %s@%v", m.MessageID, what, time.Since(e.began)))
	return nil
}

func (e *entity) close(context.Context) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.open--
}

// consume runs a consumer for d, and returns the history.
func (e *entity) consume(t *testing.T, d time.Duration, cfg Config, handler work.Handler[int]) []string {
	cfg.ConnectionString, cfg.QueueName, cfg.Telemetry.Logger = keyed, "orders", slog.New(slog.DiscardHandler)
	c, err := New(handler, cfg)
	require.NoError(t, err)
	c.connect = func(context.Context) (link, error) {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.open++
		return e, nil
	}
	ctx, cancel := context.WithTimeout(t.Context(), d)
	defer cancel()
	require.NoError(t, c.Run(ctx))
	assert.Zero(t, e.open, "links left open")
	return e.history
}

// takeSeconds sleeps for as many seconds as the body says.
func takeSeconds(ctx context.Context, n int) error {
	return work.Sleep(ctx, time.Duration(n)*time.Second)
}

func TestOutcomes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEntity("0", "1", "not JSON", "3", "4")
		snoozed := false
		policy := work.Policy{MaxAttempts: 3, Backoff: work.Backoff{Initial: time.Minute, NoJitter: true}}
		history := e.consume(t, time.Hour, Config{Policy: policy, DeduplicateByID: true},
			func(ctx context.Context, n int) error {
				assert.Equal(t, MessageFrom(ctx).DeliveryCount, work.Attempt(ctx))
				assert.Equal(t, []string{fmt.Sprint("shop.invalid/orders id ", n)}, broker.DeliveryFrom(ctx).Keys())
				switch {
				case n == 0 && work.Attempt(ctx) == 1:
					runtime.Goexit()
				case n == 0 && work.Attempt(ctx) == 2:
					return (*os.PathError)(nil)
				case n == 0:
					panic("again")
				case n == 1:
					return work.Permanent(errors.New(keyed + ";" + strings.Repeat("é", 5000)))
				case n == 3 && !snoozed:
					snoozed = true
					return work.Snooze(10 * time.Minute)
				}
				return nil
			})
		assert.Equal(t, []string{
			"1 PermanentError@0s", "2 UndecodableBody@0s", "4 completed@0s",
			"0 abandoned@1m0s", "0 abandoned@3m0s", "0 MaxAttemptsExceeded@3m0s", "3 completed@10m0s",
		}, history)
		assert.NotContains(t, e.descriptions[0], "hunter2")
		assert.LessOrEqual(t, len(e.descriptions[0]), 4096)
	})
}

func TestAnOutageNeitherSpendsDeliveriesNorLocksTheWholeQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEntity(slices.Repeat([]string{"0"}, 500)...)
		time.AfterFunc(time.Second, func() { assert.Len(t, e.ready, 500-100-1) })
		history := e.consume(t, time.Hour, Config{}, func(ctx context.Context, _ int) error {
			assert.Less(t, work.Attempt(ctx), 10)
			if time.Since(e.began) < 10*time.Minute {
				return errDown
			}
			return nil
		})
		assert.Equal(t, 500, strings.Count(strings.Join(history, ""), "completed"))
	})
}

func TestS11LocksAreRenewedWhileHeld(t *testing.T) {
	for name, c := range map[string]struct{ lock, skew time.Duration }{
		"2 s locks": {2 * time.Second, 0}, "this clock is ahead": {5 * time.Second, -time.Hour},
		"this clock is behind": {30 * time.Second, time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := newEntity("12", "60", "1")
				e.lock, e.skew = c.lock, c.skew
				assert.Equal(t, []string{"0 completed@12s", "1 completed@1m12s", "2 completed@1m13s"},
					e.consume(t, time.Hour, Config{Prefetch: 5}, takeSeconds))
			})
		})
	}
}

func TestS11ALostLockCancelsTheHandler(t *testing.T) {
	for name, renewal := range map[string]func(context.Context) error{
		"refused": func(context.Context) error { return ErrLockLost },
		"failing": func(context.Context) error { return errDown },
		"hanging": func(ctx context.Context) error { return work.Sleep(ctx, time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				e := newEntity("12", "12")
				e.lock, e.renewal = 2*time.Second, renewal
				var causes []error
				assert.Empty(t, e.consume(t, time.Minute, Config{}, func(ctx context.Context, n int) error {
					began := time.Now()
					causes = append(causes, takeSeconds(ctx, n))
					assert.LessOrEqual(t, time.Since(began), e.lock)
					return ctx.Err()
				}))
				require.Len(t, causes, 2)
				assert.ErrorIs(t, causes[0], ErrLockLost)
			})
		})
	}
}

func TestOneFailedRenewalIsNoLoss(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEntity("100")
		e.renewal = func(ctx context.Context) error {
			if time.Since(e.began) < 25*time.Second {
				return work.Sleep(ctx, time.Hour)
			}
			return nil
		}
		assert.Equal(t, []string{"0 completed@1m40s"}, e.consume(t, time.Hour, Config{}, takeSeconds))
	})
}

func TestShutdownFinishesWhatRunsAndReleasesTheRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEntity("0", "10", "60", "1", "1")
		e.lock = 2 * time.Second
		history := e.consume(t, time.Second, Config{Concurrency: 2, Prefetch: 1}, func(ctx context.Context, n int) error {
			if n == 0 {
				return errDown
			}
			return takeSeconds(ctx, n)
		})
		assert.ElementsMatch(t, []string{"0 abandoned@1s", "3 abandoned@1s", "1 completed@10s", "2 abandoned@21s"}, history)
	})
}

func TestReconnectsWhileAMessageRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEntity("100")
		time.AfterFunc(time.Second, func() {
			for range 5 {
				e.broken <- errDown
			}
			assert.Greater(t, time.Since(e.began), 4*time.Second, "it backs off")
			time.Sleep(time.Until(e.began.Add(30 * time.Second)))
			e.ready <- &received{MessageID: "late", Body: []byte("0")}
		})
		assert.Equal(t, []string{"late completed@30s", "0 completed@1m40s"},
			e.consume(t, time.Hour, Config{Concurrency: 2}, takeSeconds))
	})
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	on := func(text string) broker.Connection { return broker.Connection{ConnectionString: text} }
	for cause, cfg := range map[string]Config{
		"ConnectionString or Namespace": {QueueName: "q"},
		"SharedAccessKeyName":           {Connection: on("Endpoint=sb://a/;SharedAccessKey=hunter2"), QueueName: "q"},
		"both TopicPath":                {Connection: on(keyed), TopicPath: "t"},
		"not both":                      {Connection: on(keyed), QueueName: "q", TopicPath: "t"},
		"EntityPath":                    {Connection: on(keyed + ";EntityPath=other"), QueueName: "q"},
		"above 5000":                    {Connection: on(keyed), QueueName: "q", Prefetch: 5000},
		"MaxWaiting":                    {Connection: on(keyed), QueueName: "q", MaxWaiting: -1},
		"Timeout":                       {Connection: on(keyed), QueueName: "q", Policy: work.Policy{Timeout: -1}},
	} {
		_, err := New(takeSeconds, cfg)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	c, err := New(takeSeconds, Config{Connection: on(keyed + ";EntityPath=Orders"), SubscriptionName: "mail"})
	require.NoError(t, err)
	assert.Equal(t, "shop.invalid/orders/subscriptions/mail", c.source)
}

func TestOnlyARedeliveryHasTheSameKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		e := newEntity()
		for _, sequence := range []int64{1, 2, 1} {
			e.ready <- &received{
				MessageID: "order-42", Body: []byte("0"), SequenceNumber: &sequence, EnqueuedTime: &e.began,
			}
		}
		var keys []string
		e.consume(t, time.Minute, Config{}, func(ctx context.Context, _ int) error {
			keys = append(keys, broker.DeliveryFrom(ctx).Keys()...)
			return nil
		})
		require.Len(t, keys, 3)
		assert.NotEqual(t, keys[0], keys[1])
		assert.Equal(t, keys[0], keys[2])
	})
}
