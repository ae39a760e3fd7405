package pgstore

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/work"
)

var _ driver.Watcher = (*Store)(nil)

const (
	// notifyGap is the least time between two of a store's notifications.
	notifyGap = 10 * time.Millisecond
	// notifyTimeout bounds a notification. Workers poll, so one that is lost only delays a job.
	notifyTimeout = time.Second
	// listenAgain is how long after its connection has failed the listener makes another.
	listenAgain = time.Second
)

// notifier tells the workers of other processes of new jobs. It does so after the commit and for many commits
// at once, since PostgreSQL makes all transactions that notify take turns to commit.
type notifier struct {
	store *Store
	self  string // It marks the notifications that this process need not hear.

	mu      sync.Mutex
	pending map[string]string // The sender to name, by prefix.
	sending bool
	closed  bool
	done    sync.WaitGroup

	watchers      map[*watcher]struct{}
	stopListening func()
}

type watcher struct {
	prefix string
	look   func()
}

func newNotifier(s *Store) *notifier {
	return &notifier{store: s, self: rand.Text(), pending: map[string]string{}, watchers: map[*watcher]struct{}{}}
}

// announce has a prefix's workers told to look. After a delay, those of this process are told too.
func (n *notifier) announce(prefix string, delay time.Duration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.closed {
		return
	}
	if _, known := n.pending[prefix]; !known {
		n.pending[prefix] = n.self
	}
	if delay > 0 {
		n.pending[prefix] = ""
	}
	if !n.sending {
		n.sending = true
		n.done.Go(func() { n.send(delay) })
	}
}

func (n *notifier) send(delay time.Duration) {
	for ; ; delay = notifyGap {
		time.Sleep(delay)
		n.mu.Lock()
		pending := n.pending
		n.pending, n.sending = map[string]string{}, len(pending) > 0
		n.mu.Unlock()
		if len(pending) == 0 {
			return
		}
		var statements []statement
		for prefix, sender := range pending {
			message := prefix + " " + sender
			statements = append(statements, statement{sql: "SELECT FROM pg_notify($1, $2)", args: []any{n.channel(), message}})
		}
		ctx, cancel := context.WithTimeout(context.Background(), notifyTimeout)
		_ = n.store.own(false, false)(ctx, statements)
		cancel()
	}
}

// close waits for the last notification, which a program that has only come to enqueue would otherwise drop.
func (n *notifier) close() {
	n.mu.Lock()
	n.closed = true
	n.mu.Unlock()
	n.done.Wait()
}

func (n *notifier) channel() string { return "jobmill " + strings.ToLower(n.store.cfg.Schema) }

// Watch implements [driver.Watcher]. It listens for notifications, and polls behind them.
func (s *Store) Watch(ctx context.Context, prefix string, interval time.Duration, look func()) {
	if !s.server.pooled { // Behind a pooler, a session does not last.
		defer s.notifier.watch(&watcher{prefix, look})()
	}
	for work.Sleep(ctx, interval) == nil {
		look()
	}
}

// watch adds a watcher until the returned function is called. All watchers share one connection.
func (n *notifier) watch(w *watcher) (stop func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.watchers[w] = struct{}{}
	if len(n.watchers) == 1 {
		ctx, cancel := context.WithCancel(context.Background())
		var listener sync.WaitGroup
		listener.Go(func() {
			for ok := true; ok; ok = work.Sleep(ctx, listenAgain) == nil {
				_ = n.listen(ctx) // The workers poll meanwhile, and report an outage.
			}
		})
		n.stopListening = func() {
			cancel()
			listener.Wait()
		}
	}
	return func() {
		n.mu.Lock()
		delete(n.watchers, w)
		last, stopListening := len(n.watchers) == 0, n.stopListening
		n.mu.Unlock()
		if last {
			stopListening()
		}
	}
}

func (n *notifier) listen(ctx context.Context) error {
	conn, err := connect(ctx, n.store.pool.Config())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "LISTEN "+pgx.Identifier{n.channel()}.Sanitize()); err != nil {
		return err
	}
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		prefix, sender, _ := strings.Cut(notification.Payload, " ")
		n.mu.Lock()
		for w := range n.watchers {
			if w.prefix == prefix && sender != n.self {
				w.look()
			}
		}
		n.mu.Unlock()
	}
}
