package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

// Concern is something that needs a person's attention.
type Concern struct {
	Type    string   `json:"type"`    // It is one of the constants below.
	Subject string   `json:"subject"` // It names the queue, kind, key, node or schedule.
	Severe  bool     `json:"severe"`  // Work has stopped, and nobody meant it to.
	Title   string   `json:"title"`
	Detail  string   `json:"detail"`
	Job     queue.ID `json:"job,omitzero"` // This job is an example of the trouble.
}

// These are the types of [Concern].
const (
	ConcernLocked   = "locked"   // The database takes no writes.
	ConcernReplica  = "replica"  // The replica that serves lists and counts lags.
	ConcernSilent   = "silent"   // A node's lease has run out, and its jobs are not rescued yet.
	ConcernLost     = "lost"     // A node died or fell silent a short while ago.
	ConcernIdle     = "idle"     // There are jobs for later, and no worker at all.
	ConcernUnserved = "unserved" // A queue has ready jobs that no live worker handles.
	ConcernPaused   = "paused"   // A paused queue has ready jobs.
	ConcernBacklog  = "backlog"  // A queue's oldest ready job has waited too long.
	ConcernBlocked  = "blocked"  // A failed job holds up the ordered jobs of its key.
	ConcernBreaker  = "breaker"  // A key's breaker is open.
	ConcernRetrying = "retrying" // A kind's jobs keep failing, and are being retried.
	ConcernFailed   = "failed"   // A kind has had a job fail within the last day.
	ConcernOverdue  = "overdue"  // No worker has fired a schedule's tick.
	ConcernSkipped  = "skipped"  // A schedule's ticks make no jobs.
)

// HealthConfig tunes [Health]. The zero value is ready to use.
type HealthConfig struct {
	// Backlog is how long a job may be ready before its queue needs attention. Zero means one minute.
	Backlog time.Duration
	// Redact, if set, edits each job before its error or its key is quoted. The job comes as a list gives it.
	Redact func(context.Context, *queue.Job) error
}

// Health returns what needs attention, the severe first. An empty list means that the queue is healthy.
// It judges by the primary database alone, and by that database's clock.
func Health(ctx context.Context, q *queue.Queue, cfg HealthConfig) ([]Concern, error) {
	cfg.Backlog = cmp.Or(cfg.Backlog, time.Minute)
	if cfg.Redact == nil {
		cfg.Redact = func(context.Context, *queue.Job) error { return nil }
	}
	c := &checkup{HealthConfig: cfg, queue: q.Primary(), found: []Concern{}}
	if err := c.run(ctx, q); err != nil {
		return nil, fmt.Errorf("check the queue's health: %w", err)
	}
	severe := slices.DeleteFunc(slices.Clone(c.found), func(concern Concern) bool { return !concern.Severe })
	return append(severe, slices.DeleteFunc(c.found, func(concern Concern) bool { return concern.Severe })...), nil
}

// checkup is one call of [Health].
type checkup struct {
	HealthConfig
	queue *queue.Queue
	now   time.Time
	nodes []queue.Node
	found []Concern
}

func (c *checkup) run(ctx context.Context, withReplica *queue.Queue) (err error) {
	c.nodes, err = c.queue.Nodes(ctx)
	if err != nil {
		return err
	}
	c.now, err = c.queue.Now(ctx)
	if err != nil {
		return err
	}
	lag, lagErr := ReplicaLag(ctx, withReplica)
	locked, lockErr := LockedOut(ctx, c.queue, c.nodes)
	if err := cmp.Or(lagErr, lockErr); err != nil {
		return err
	}
	if lag > 0 {
		c.add(Concern{
			Type: ConcernReplica, Title: "The replica is at least " + Span(lag) + " behind",
			Detail: "Lists, counts and charts come from it, so they are out of date. Workers do not use it.",
		})
	}
	checks := []func(context.Context) error{c.checkNodes, c.checkQueues, c.checkKeys, c.checkKinds, c.checkSchedules}
	if locked {
		c.add(Concern{
			Type: ConcernLocked, Severe: true, Title: "The database is not taking writes",
			Detail: "No node can start a job or renew its lease. Look for a program that holds a lock or an open transaction.",
		})
		// Silent nodes, unserved queues and late ticks would only be its symptoms.
		checks = []func(context.Context) error{c.checkKeys, c.checkKinds}
	}
	for _, check := range checks {
		if err := check(ctx); err != nil {
			return err
		}
	}
	return nil
}

// mostOfAType keeps one sort of trouble from burying the others.
const mostOfAType = 5

// hasRoomFor reports whether another concern of a type would be listed.
func (c *checkup) hasRoomFor(concernType string) bool {
	listed := 0
	for _, concern := range c.found {
		if concern.Type == concernType {
			listed++
		}
	}
	return listed < mostOfAType
}

func (c *checkup) add(concern Concern) { c.found = append(c.found, concern) }
