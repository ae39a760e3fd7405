//go:build integration

package brokers

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/servicebus"
	"github.com/jobmill/jobmill/modules/work"
)

// newSessionBus returns a queue that requires sessions. A session's lock lasts 2 s.
func newSessionBus(t *testing.T) (_ *bus, send func(session string, ids ...int)) {
	b := newPeerBus(t)
	b.cfg.QueueName, b.cfg.Sessions, b.cfg.SessionIdle = "sessions-"+b.cfg.QueueName, true, 200*time.Millisecond
	sender := busSender[order](t, b.senderConfig())
	return b, func(session string, ids ...int) {
		for _, id := range ids {
			require.NoError(t, sender.SendWith(t.Context(), order{ID: id}, servicebus.Header{SessionID: session}))
		}
	}
}

func TestSessionsKeepTheirOrderAndRunSideBySide(t *testing.T) {
	t.Parallel()
	b, send := newSessionBus(t)
	sessions := []string{"a", "b", "c", "d", "e"}
	for _, session := range sessions {
		send(session, 0, 1, 2, 3)
	}
	b.cfg.Concurrency, b.cfg.Policy.Backoff = 3, work.Constant(50*time.Millisecond)
	handled, three := &transcript{}, make(chan struct{})
	var begun atomic.Int32
	stop := b.consume(func(ctx context.Context, o order) error {
		if begun.Add(1) == 3 {
			close(three)
		}
		<-three
		fmt.Fprintf(handled, "%s%d#%d\n", servicebus.MessageFrom(ctx).SessionID, o.ID, work.Attempt(ctx))
		switch {
		case o.ID == 1 && work.Attempt(ctx) == 1:
			return errors.New("not yet")
		case o.ID == 2:
			return work.Permanent(errors.New("never"))
		}
		return nil
	})
	eventually(t, "all are handled", func() bool { return len(handled.distinct("")) == 25 })
	stop()
	for _, session := range sessions {
		got := regexp.MustCompile(session+`(.*)`).FindAllString(handled.String(), -1)
		assert.Equal(t, strings.ReplaceAll("s0#1 s1#1 s1#2 s2#1 s3#1", "s", session), strings.Join(got, " "))
	}
	assert.Len(t, b.take(azservicebus.SubQueueDeadLetter, 5, time.Minute), 5)
	assert.NotContains(t, b.log.String(), "cannot receive")
}

func TestASessionsLockIsRenewed(t *testing.T) {
	t.Parallel()
	b, send := newSessionBus(t)
	ends := make(chan string, 10)
	b.consume(func(ctx context.Context, o order) error {
		ends <- fmt.Sprint(o.ID, work.Sleep(ctx, time.Duration(o.ID)*time.Second))
		return nil
	})
	send("a", 5, 0)
	assert.Equal(t, []string{"5 <nil>", "0 <nil>"}, []string{next(t, ends), next(t, ends)})
	assert.NotContains(t, b.log.String(), "cannot receive", "the other places waited in vain, which is no failure")
}

func TestALostSessionCancelsItsHandlerAndKeepsItsOrder(t *testing.T) {
	t.Parallel()
	for _, cause := range []string{"expiry", "connection"} {
		b, send := newSessionBus(t)
		relay := startRelay(t, b.Broker)
		b.cfg.ConnectionString, b.cfg.Concurrency = relay.connectionString, 1
		send("a", 0, 1)
		started, ends := make(chan int, 10), make(chan error, 1)
		var calls atomic.Int32
		b.consume(func(ctx context.Context, o order) error {
			started <- o.ID
			if calls.Add(1) == 1 {
				ends <- work.Sleep(ctx, time.Minute)
			}
			return ctx.Err()
		})
		require.Zero(t, next(t, started))
		if cause == "expiry" {
			control(t, b.Broker, "expireSessions", b.cfg.QueueName)
		} else {
			relay.cut()
		}
		require.ErrorIs(t, next(t, ends), servicebus.ErrLockLost)
		assert.Equal(t, []int{0, 1}, []int{next(t, started), next(t, started)})
	}
}

func TestAnEntityWithSessionsSaysWhatItNeeds(t *testing.T) {
	t.Parallel()
	b, _ := newSessionBus(t)
	require.ErrorContains(t, busSender[order](t, b.senderConfig()).Send(t.Context(), order{}), "SessionId was not set")
	b.cfg.Sessions = false
	b.consume(doingNothing())
	b.log.await(t, "check that Sessions")
}
