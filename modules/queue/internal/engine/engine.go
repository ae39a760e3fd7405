// Package engine runs the queue's rules against a store: it reads what a rule asks for, lets the rule
// decide, and writes the change. If a row has changed meanwhile, it starts over.
//
// It holds no lock between round trips, except in a caller's own transaction.
package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/queue/combine"
	"github.com/jobmill/jobmill/modules/queue/driver"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Engine serves one prefix of a store. It is safe for concurrent use.
type Engine struct {
	Store  driver.Store
	Prefix string

	// A job with a key or a link may have to wait for a row, so plain jobs commit apart from those.
	plainInserts, otherInserts combine.Group[*insertion]
	shares                     combine.Group[*Share]
	latestShared               atomic.Pointer[SharedCommit]
	away                       away
	// duplicatesLikely is set while enqueues find their keys taken, so that reading first is the shorter way.
	duplicatesLikely atomic.Bool

	settings atomic.Pointer[rules.Settings] // The latest that were read.
	waiters  waiters
	wakeUps  atomic.Int64 // How often this process has woken its workers.
	handover atomic.Pointer[handover]

	mu        sync.Mutex
	listeners []*Listener
}

// New returns an engine that has not touched the store yet.
func New(store driver.Store, prefix string) *Engine {
	e := &Engine{Store: store, Prefix: prefix}
	e.plainInserts.Flush, e.otherInserts.Flush = e.flushInserts, e.flushInserts
	e.shares.Flush, e.shares.Pause, e.away.back = e.flushShares, e.awaitReturns, make(chan struct{}, 1)
	return e
}

// Listener is a worker's ear for what happens in its own process. Neither function may block.
type Listener struct {
	Claimable    func() // There may be a job to claim, or a running one has been cancelled.
	Reconfigured func() // A setting or a recurring job has changed.
}

// Listen adds a listener, until the returned function is called.
func (e *Engine) Listen(listener *Listener) (stop func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.listeners = append(e.listeners, listener)
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.listeners = slices.DeleteFunc(e.listeners, func(other *Listener) bool { return other == listener })
	}
}

// WakeWorkers makes this process's workers look for jobs now, ahead of their next poll.
func (e *Engine) WakeWorkers() {
	e.wakeUps.Add(1)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, listener := range e.listeners {
		listener.Claimable()
	}
}

// Reconfigured makes this process's workers see a changed setting or recurring job now.
func (e *Engine) Reconfigured() {
	e.wakeUps.Add(1)
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, listener := range e.listeners {
		listener.Claimable()
		listener.Reconfigured()
	}
}

// publish tells this process of a change that has been committed.
func (e *Engine) publish(effects rules.Effects) {
	if effects.Claimable {
		e.WakeWorkers()
	}
	e.waiters.wake(effects.Finished)
}

// Settings returns the settings in force. It reads them all only if they have changed.
func (e *Engine) Settings(ctx context.Context) (*rules.Settings, error) {
	return Persist(ctx, func(ctx context.Context) (*rules.Settings, error) {
		rows, err := e.Store.Read(ctx, e.Prefix, &driver.Query{Records: []driver.RecordKey{rules.SettingsStamp}})
		if err != nil {
			return nil, err
		}
		return e.settingsAt(ctx, versionOf(rows, rules.SettingsStamp))
	})
}

// settingsAt returns settings that are at least as new as the given version of their stamp.
func (e *Engine) settingsAt(ctx context.Context, version driver.Version) (*rules.Settings, error) {
	if known := e.settings.Load(); known != nil && known.Version == version {
		return known, nil
	}
	all := driver.RangeQuery{RecordRange: rules.All(rules.TypeSetting), Limit: everything}
	rows, err := e.Store.Read(ctx, e.Prefix, &driver.Query{Ranges: []driver.RangeQuery{all}, Urgent: true})
	if err != nil {
		return nil, err
	}
	settings, err := rules.DecodeSettings(version, rows.Ranges[0])
	if err != nil {
		return nil, err
	}
	e.settings.Store(settings)
	return settings, nil
}

// Exclusive reports whether a job holds a place under a limit on concurrency, by the latest settings that were read.
func (e *Engine) Exclusive(owner rules.Owner) bool {
	settings := e.settings.Load()
	return settings != nil && settings.Exclusive(owner)
}

// everything is the limit of a read that wants all there is.
const everything = 1<<31 - 1

func recordOf(rows *driver.Rows, key driver.RecordKey) *driver.Record {
	for i := range rows.Records {
		if rows.Records[i].RecordKey == key {
			return &rows.Records[i]
		}
	}
	return nil
}

func versionOf(rows *driver.Rows, key driver.RecordKey) driver.Version {
	if record := recordOf(rows, key); record != nil {
		return record.Version
	}
	return 0
}
