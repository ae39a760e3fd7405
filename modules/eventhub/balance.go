package eventhub

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/work"
)

// balancer is the state of one call of Run. It claims, renews and releases partitions.
type balancer struct {
	*Consumer
	id       string
	running  context.Context // It ends when shutdown begins.
	handlers context.Context // It ends when the grace is over.
	closing  context.Context // It ends a little after the grace.

	partitions atomic.Pointer[[]string]
	reading    sync.WaitGroup
	startAt    time.Time   // Where a partition with no checkpoint starts. Zero means at its earliest event.
	compacted  atomic.Bool // The hub has gaps that are no loss.
}

// These pace the calls to the hub and to the store.
const (
	intervalsPerDiscovery = 10 // The partitions are read again after this many balance intervals.
	shortestStoreCall     = 5 * time.Second
	longestStoreCall      = 30 * time.Second
	closeTimeout          = 5 * time.Second // This bounds each last call at shutdown.
)

func (b *balancer) run() {
	if !b.discover() {
		return
	}
	var background sync.WaitGroup
	background.Go(func() { // A hub can gain partitions.
		for work.Sleep(b.running, intervalsPerDiscovery*b.cfg.BalanceInterval) == nil {
			b.discover()
		}
	})
	// Ownership is renewed for as long as a handler runs, so through the grace too.
	renewing, stopRenewing := context.WithCancel(b.closing)
	background.Go(func() {
		outage := b.newOutage(b.telemetry, "claim or renew partitions")
		defer outage.Close()
		for renewing.Err() == nil {
			if err := b.balance(renewing); err != nil {
				outage.WaitWith(renewing, err, work.Backoff{Max: b.cfg.BalanceInterval})
				continue
			}
			outage.End(renewing)
			// If the sleep is cut short, the loop's condition sees why.
			_ = work.Sleep(renewing, b.cfg.BalanceInterval-rand.N(b.cfg.BalanceInterval/10+1))
		}
	})
	<-b.running.Done()
	b.mu.Lock() // Whoever takes it later sees the shutdown, and starts no partition.
	claimed := len(b.held) > 0
	b.mu.Unlock()
	b.reading.Wait()
	stopRenewing()
	background.Wait()
	if claimed {
		b.release()
	}
}

// discover reads the hub's partitions, and reports whether that succeeded before shutdown.
func (b *balancer) discover() bool {
	outage := b.newOutage(b.telemetry, "list the hub's partitions")
	defer outage.Close()
	for b.running.Err() == nil {
		ids, err := b.hub.partitions(outage.Context(b.running))
		if err == nil {
			b.partitions.Store(&ids)
			outage.End(b.running)
			return true
		}
		outage.Wait(b.running, err)
	}
	return false
}

// storeCall bounds a call to the store, so that one that hangs is followed by another in good time.
func (c *Consumer) storeCall(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, min(max(c.cfg.BalanceInterval, shortestStoreCall), longestStoreCall))
}

func (b *balancer) balance(ctx context.Context) error {
	ctx, cancel := b.storeCall(ctx)
	defer cancel()
	owners, err := b.store.owners(ctx)
	if err != nil {
		return err
	}
	ids := *b.partitions.Load()
	wanted := share(b.id, ids, owners, b.cfg.OwnershipExpiry)
	problems := make([]error, len(ids))
	var claims sync.WaitGroup
	for i, id := range ids {
		mine := owners[id].owner == b.id
		if !mine {
			b.lose(id, "another consumer has claimed it")
		}
		if mine || slices.Contains(wanted, id) && b.running.Err() == nil {
			claims.Go(func() { problems[i] = b.claim(ctx, id, owners[id].version) })
		}
	}
	claims.Wait()
	return errors.Join(problems...)
}

// share returns the partitions that me should hold: its own, then free ones, then those of
// whoever has the most, until no one has two more than me.
func share(me string, ids []string, owners map[string]ownership, expiry time.Duration) []string {
	var free []string
	holdings := map[string][]string{me: nil}
	for _, i := range rand.Perm(len(ids)) { // With this, consumers that act at the same time seldom want the same partition.
		if o := owners[ids[i]]; o.owner == me || o.owner != "" && o.age < expiry {
			holdings[o.owner] = append(holdings[o.owner], ids[i])
		} else {
			free = append(free, ids[i])
		}
	}
	fair := (len(ids) + len(holdings) - 1) / len(holdings)
	holdings[me] = append(holdings[me], free[:min(len(free), max(fair-len(holdings[me]), 0))]...)
	for {
		richest := me
		for owner, held := range holdings {
			if len(held) > len(holdings[richest]) {
				richest = owner
			}
		}
		if len(holdings[richest]) < len(holdings[me])+2 {
			return holdings[me]
		}
		holdings[me], holdings[richest] = append(holdings[me], holdings[richest][0]), holdings[richest][1:]
	}
}

func (b *balancer) claim(ctx context.Context, id, version string) error {
	// The store counts the expiry from a later moment, so this consumer stops before another can start.
	expiry := time.Now().Add(b.cfg.OwnershipExpiry)
	err := b.store.claim(ctx, id, b.id, version)
	if errors.Is(err, errConflict) {
		// Someone was quicker, or the SDK repeated a write whose reply was lost.
		var owners map[string]ownership
		owners, err = b.store.owners(ctx)
		if err == nil && owners[id].owner != b.id {
			b.lose(id, "another consumer has claimed it")
			return nil
		}
	}
	if err == nil {
		b.hold(id, expiry)
	}
	return err
}

func (b *balancer) hold(id string, expiry time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	previous := b.held[id]
	switch {
	case previous != nil && previous.ctx.Err() == nil && previous.lease.Stop():
		previous.lease.Reset(time.Until(expiry))
	case b.running.Err() == nil:
		p := b.newPartition(id, expiry)
		b.held[id] = p
		var before <-chan struct{}
		if previous != nil {
			before = previous.done
		}
		b.reading.Go(func() { p.run(before) })
	}
}

func (b *balancer) lose(id, why string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.held[id]; p != nil {
		p.cancel(fmt.Errorf("%w: %s", ErrPartitionLost, why))
	}
}

// release frees this consumer's partitions, so that others need not wait for them to expire.
func (b *balancer) release() {
	ctx, cancel := context.WithTimeout(b.closing, closeTimeout)
	defer cancel()
	owners, err := b.store.owners(ctx)
	warn := func(err error) {
		if err != nil && !errors.Is(err, errConflict) {
			b.log().WarnContext(ctx, "a partition was not released; it is free once its ownership expires",
				b.telemetry.ErrorAttr(err))
		}
	}
	warn(err)
	var releases sync.WaitGroup
	for id, o := range owners {
		if o.owner == b.id {
			releases.Go(func() { warn(b.store.claim(ctx, id, "", o.version)) })
		}
	}
	releases.Wait()
}
