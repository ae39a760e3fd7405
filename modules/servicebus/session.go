package servicebus

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	sessionTurn = time.Minute     // After this, even a busy session gives its place to the next.
	acceptLimit = 2 * time.Minute // The broker answers well within this, also when it has no session.
)

// readSessions keeps up to Concurrency sessions at work, until shutdown.
func (r *run) readSessions() {
	var readers sync.WaitGroup
	for range r.cfg.Concurrency {
		readers.Go(func() {
			outage := r.newOutage()
			defer outage.Close()
			for r.running.Err() == nil {
				outage.Wait(r.running, r.takeSessions(outage))
			}
		})
	}
	readers.Wait()
}

// takeSessions handles one session after another, until its connection fails. The connection is its own,
// because the SDK closes it when any of its links is refused.
func (r *run) takeSessions(outage *broker.Outage) error {
	endpoint, err := r.cfg.Current(outage.Context(r.running))
	if err != nil {
		return err
	}
	// A session's lock ends with its link, so a retry on another link would hide that it was lost.
	client, err := newClient(endpoint, noRetry)
	if err != nil {
		return err
	}
	defer closeClient(r.settling, client)
	for r.running.Err() == nil {
		receiver, err := r.acceptSession(client)
		if hasCode(err, azservicebus.CodeTimeout) { // No session has a message.
			outage.End(r.running)
			continue
		}
		if err != nil {
			return err
		}
		outage.End(r.running)
		if err := r.readSession(receiver); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) acceptSession(client *azservicebus.Client) (*azservicebus.SessionReceiver, error) {
	// The SDK would pass a deadline on to the broker, whose answer would then race with it.
	ctx, cancel := context.WithCancel(r.running)
	defer cancel()
	defer time.AfterFunc(acceptLimit, cancel).Stop()
	if r.cfg.QueueName != "" {
		return client.AcceptNextSessionForQueue(ctx, r.cfg.QueueName, nil)
	}
	return client.AcceptNextSessionForSubscription(ctx, r.cfg.TopicPath, r.cfg.SubscriptionName, nil)
}

// session is one holding of a session's lock.
type session struct {
	*run
	receiver *azservicebus.SessionReceiver
	locked   context.Context // For handlers. It ends when the lock is lost or the grace is over.
	taking   context.Context // Also ends when shutdown begins.
}

// readSession handles a session's messages one at a time, until it is idle or has had its turn.
func (r *run) readSession(receiver *azservicebus.SessionReceiver) error {
	locked, lose := context.WithCancelCause(r.handlers)
	taking, stop := context.WithCancel(r.running)
	defer stop()
	defer context.AfterFunc(locked, stop)()
	s := &session{run: r, receiver: receiver, locked: locked, taking: taking}
	defer s.close()
	defer lose(nil)
	stopRenewing := keepLocked(locked, receiver.LockedUntil(), s.renew, lose)
	defer stopRenewing()

	for began := time.Now(); taking.Err() == nil && time.Since(began) < sessionTurn; {
		m, err := s.receive()
		if m == nil {
			return errors.Join(err, context.Cause(locked))
		}
		if err := s.process(m); err != nil {
			return err
		}
	}
	return context.Cause(locked)
}

// receive returns nil and no error if no message comes in time. It asks for one alone, since a later one must
// not be handled if this one is abandoned.
func (s *session) receive() (*received, error) {
	ctx, cancel := context.WithTimeout(s.taking, s.cfg.SessionIdle)
	defer cancel()
	messages, err := s.receiver.ReceiveMessages(ctx, 1, nil)
	switch {
	case len(messages) > 0:
		return messages[0], nil
	case ctx.Err() != nil:
		return nil, nil
	case err == nil: // That is how the SDK reports it.
		return nil, errConnectionLost
	}
	return nil, err
}

// sessionSettleTimeout bounds the settling of a session's message.
const sessionSettleTimeout = 10 * time.Second

// process handles and settles a message. After an error the session must end, so that the message comes again first.
func (s *session) process(m *received) error {
	ctx, message := s.unpack(s.locked, m)
	how := s.handle(ctx, message)
	if cause := context.Cause(s.locked); errors.Is(cause, ErrLockLost) {
		return cause
	}
	if how == (settlement{}) && s.taking.Err() != nil {
		return nil // Closing the session frees the message, at no delivery's cost.
	}
	ctx, cancel := context.WithTimeout(s.settling, sessionSettleTimeout)
	defer cancel()
	if err := how.apply(ctx, s.receiver, m); err != nil {
		return fmt.Errorf("a message was not settled, and may be delivered again: %w", err)
	}
	return nil
}

// handle makes the whole session sit out a backoff or a snooze, to keep its order.
func (s *session) handle(ctx context.Context, message *Message) settlement {
	for s.taking.Err() == nil {
		result := s.runner.Attempt(ctx, message, message.DeliveryCount)
		switch result.Verdict {
		case work.Succeeded:
			return settlement{complete: true}
		case work.Failed:
			return s.deadLetter(result.Err)
		}
		_ = work.Sleep(s.taking, result.Delay) // If the sleep is cut short, the loop's condition sees why.
		if result.Verdict != work.Snoozed {
			break
		}
	}
	return settlement{}
}

func (s *session) renew(ctx context.Context) (time.Time, error) {
	err := s.receiver.RenewSessionLock(ctx, nil)
	if hasCode(err, azservicebus.CodeConnectionLost) {
		return time.Time{}, fmt.Errorf("%w with its connection", ErrLockLost)
	}
	return s.receiver.LockedUntil(), markLockLost(err)
}

func (s *session) close() {
	ctx, cancel := context.WithTimeout(s.settling, closeTimeout)
	defer cancel()
	_ = s.receiver.Close(ctx) // Otherwise the lock expires.
}
