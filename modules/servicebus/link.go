package servicebus

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

var errConnectionLost = errors.New("the connection was lost")

type received = azservicebus.ReceivedMessage

// link is one connection to the entity. Its errors wrap [ErrLockLost] where that is the cause.
type link interface {
	// probe connects now. A receive does not show that this has worked until there is a message.
	probe(ctx context.Context) error
	// receive waits for a message, and returns up to limit.
	receive(ctx context.Context, limit int) ([]*received, error)
	// renew extends the lock, and sets LockedUntil.
	renew(ctx context.Context, m *received) error
	settle(ctx context.Context, m *received, how settlement) error
	close(ctx context.Context)
}

// settlement is what becomes of a message. The zero value abandons it.
type settlement struct {
	complete            bool
	reason, description string // A reason sends it to the dead-letter queue.
}

type sdkLink struct {
	client    *azservicebus.Client
	receiver  *azservicebus.Receiver
	abandoned atomic.Pointer[time.Time] // When a message last was.
	failed    atomic.Bool               // The connection that brought its messages is gone.
}

// newSDKLink returns a link through the SDK, which does not connect until its first call.
func newSDKLink(endpoint broker.Endpoint, cfg *Config) (_ link, err error) {
	l := &sdkLink{}
	l.client, err = newClient(endpoint, reconnectOnce) // A renewal must outlast its connection.
	switch {
	case err != nil:
	case cfg.QueueName != "":
		l.receiver, err = l.client.NewReceiverForQueue(cfg.QueueName, nil)
	default:
		l.receiver, err = l.client.NewReceiverForSubscription(cfg.TopicPath, cfg.SubscriptionName, nil)
	}
	return l, err
}

// probeTimeout bounds the question whether the entity can be read.
const probeTimeout = 15 * time.Second

func (l *sdkLink) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	_, err := l.receiver.PeekMessages(ctx, 1, nil)
	return err
}

func (l *sdkLink) receive(ctx context.Context, limit int) ([]*received, error) {
	messages, err := l.receiver.ReceiveMessages(ctx, limit, &azservicebus.ReceiveMessagesOptions{
		TimeAfterFirstMessage: time.Millisecond,
	})
	if len(messages) == 0 && err == nil { // That is how the SDK reports it.
		err = errConnectionLost
		l.failed.Store(true)
	}
	return messages, err
}

func (l *sdkLink) renew(ctx context.Context, m *received) error {
	return markLockLost(l.receiver.RenewMessageLock(ctx, m, nil))
}

func (l *sdkLink) settle(ctx context.Context, m *received, how settlement) error {
	if !l.failed.Load() {
		direct, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		if err := l.send(direct, m, how); err == nil || errors.Is(err, ErrLockLost) || ctx.Err() != nil {
			return err
		}
	}
	// The SDK keeps trying the connection that brought a message, even a dead one. A bare lock token works on any.
	byToken, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return l.send(byToken, &received{LockToken: m.LockToken}, how)
}

func (l *sdkLink) send(ctx context.Context, m *received, how settlement) error {
	if how == (settlement{}) {
		defer func() { l.abandoned.Store(new(time.Now())) }()
	}
	return how.apply(ctx, l.receiver, m)
}

// settler is a receiver of the SDK, with or without a session.
type settler interface {
	CompleteMessage(context.Context, *received, *azservicebus.CompleteMessageOptions) error
	AbandonMessage(context.Context, *received, *azservicebus.AbandonMessageOptions) error
	DeadLetterMessage(context.Context, *received, *azservicebus.DeadLetterOptions) error
}

func (how settlement) apply(ctx context.Context, receiver settler, m *received) error {
	switch {
	case how.complete:
		return markLockLost(receiver.CompleteMessage(ctx, m, nil))
	case how.reason != "":
		options := &azservicebus.DeadLetterOptions{Reason: &how.reason, ErrorDescription: &how.description}
		return markLockLost(receiver.DeadLetterMessage(ctx, m, options))
	}
	return markLockLost(receiver.AbandonMessage(ctx, m, nil))
}

func (l *sdkLink) close(ctx context.Context) {
	// The SDK cannot take back a request for messages, so the broker may send an abandoned one straight
	// back. The SDK releases it, given a moment; otherwise it stays locked until its lock expires.
	if last := l.abandoned.Load(); last != nil {
		_ = work.Sleep(ctx, 300*time.Millisecond-time.Since(*last)) // Closing goes on either way.
	}
	closeClient(ctx, l.client)
}

func markLockLost(err error) error {
	if hasCode(err, azservicebus.CodeLockLost) {
		return ErrLockLost
	}
	return err
}
