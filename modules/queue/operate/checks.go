package operate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
)

// These say how long or how often something must have happened for it to need attention.
const (
	lostOfConcern   = time.Hour
	failedOfConcern = day
	lateOfConcern   = time.Minute
	skipsOfConcern  = 3
)

// since writes how long ago something happened, in whole seconds.
func (c *checkup) since(then time.Time) string {
	return Span(max(c.now.Sub(then).Truncate(time.Second), time.Second))
}

func (c *checkup) checkNodes(ctx context.Context) error {
	for _, node := range c.nodes {
		if node.Live {
			continue
		}
		c.add(Concern{
			Type: ConcernSilent, Subject: node.Name, Severe: true, Title: "The node " + node.Name + " is silent",
			Detail: fmt.Sprintf("Last heard %s ago. It holds %s, which a live worker will rescue.",
				c.since(node.SeenAt), Plural(node.Running, "job")),
		})
	}
	lost, err := c.queue.LostNodes(ctx)
	named := map[string]bool{}
	for _, node := range lost {
		if c.now.Sub(node.LostAt) > lostOfConcern || named[node.Name] || !c.hasRoomFor(ConcernLost) {
			continue
		}
		named[node.Name] = true
		detail := fmt.Sprintf("It crashed, froze or lost the database %s ago, while it ran %s.",
			c.since(node.SeenAt), Plural(node.Running, "job"))
		if slices.ContainsFunc(c.nodes, func(other queue.Node) bool { return other.Live && other.Name == node.Name }) {
			detail += " A node of that name is running now."
		}
		c.add(Concern{Type: ConcernLost, Subject: node.Name, Title: "The node " + node.Name + " was lost", Detail: detail})
	}
	return err
}

func (c *checkup) checkQueues(ctx context.Context) error {
	queues, err := c.queue.Queues(ctx)
	if err != nil {
		return err
	}
	for _, status := range queues {
		if status.Counts[queue.Ready] == 0 {
			continue
		}
		if err := c.checkQueue(ctx, status); err != nil {
			return err
		}
	}
	counts := TotalCounts(queues)
	later := counts[queue.Scheduled] + counts[queue.Waiting]
	anyLive := slices.ContainsFunc(c.nodes, func(node queue.Node) bool { return node.Live })
	if !anyLive && later > 0 && counts[queue.Ready] == 0 {
		c.add(Concern{
			Type: ConcernIdle, Title: "No worker is running", Detail: Plural(later, "job") + " will need one later.",
		})
	}
	return nil
}

// checkQueue judges a queue that has ready jobs.
func (c *checkup) checkQueue(ctx context.Context, status queue.Status) error {
	name := status.Name
	concern := Concern{Subject: name, Detail: fmt.Sprintf("%s ready; the oldest has waited %s.",
		Plural(status.Counts[queue.Ready], "job"), Span(status.OldestAge))}
	switch {
	case status.Paused:
		concern.Type, concern.Title = ConcernPaused, "The queue "+name+" is paused"
	case status.Workers == 0:
		concern.Type, concern.Title = ConcernUnserved, "No live worker serves the queue "+name
	case len(status.Unserved) > 0:
		concern.Type = ConcernUnserved
		concern.Title = "No live worker on " + name + " handles " + Headline(strings.Join(status.Unserved, ", "))
	case status.OldestAge > c.Backlog:
		concern.Type, concern.Title = ConcernBacklog, "The queue "+name+" is falling behind"
		reason, err := c.whyOldestWaits(ctx, status)
		if err != nil {
			return err
		}
		concern.Detail += reason
	default:
		return nil
	}
	concern.Severe = concern.Type == ConcernUnserved
	c.add(concern)
	return nil
}

// whyOldestWaits returns a sentence to add to a backlog's description, or "".
func (c *checkup) whyOldestWaits(ctx context.Context, status queue.Status) (string, error) {
	ready := queue.Filter{Queue: status.Name, States: []queue.State{queue.Ready}}
	oldest, err := firstJob(ctx, c.queue, ready, queue.Page{OldestFirst: true})
	if oldest == nil {
		return "", err
	}
	oldest, err = jobOrNil(ctx, c.queue, oldest.ID)
	switch {
	case oldest != nil && oldest.Held != "":
		return " That job cannot start: " + oldest.Held + ".", nil
	case status.Limit != queue.Limit{}:
		return " Its limit is " + DescribeLimit(status.Limit) + ".", err
	}
	return "", err
}

func (c *checkup) checkKeys(ctx context.Context) error {
	e, _ := engine.Of(c.queue)
	if worthALook, err := e.MayHaveStuckKeys(ctx); !worthALook {
		return err
	}
	list, err := Keys(ctx, c.queue, queue.Scope{})
	if err != nil {
		return err
	}
	for _, key := range list.Keys {
		var concern Concern
		var shown *queue.Job // The key's name is redacted through this job.
		switch {
		case key.Blocked() && key.Behind > 0 && c.hasRoomFor(ConcernBlocked):
			concern = Concern{Type: ConcernBlocked, Severe: true, Title: "A failed job holds up the key %s", Job: key.First}
			concern.Detail = Plural(key.Behind, "job") + " cannot start until someone retries or skips it."
			shown, err = firstJob(ctx, c.queue, queue.Filter{ID: key.First}, queue.Page{})
		case key.BreakerOpen && key.Ready > 0 && c.hasRoomFor(ConcernBreaker):
			concern = Concern{Type: ConcernBreaker, Title: "The breaker of the key %s is open"}
			concern.Detail = fmt.Sprintf("It holds back %s after %s in a row.", Plural(key.Ready, "job"),
				Plural(key.Failures, "failure"))
			shown, err = firstJob(ctx, c.queue,
				queue.Filter{LimitKey: key.Name(), States: []queue.State{queue.Ready}}, queue.Page{})
		}
		if shown != nil {
			err = c.Redact(ctx, shown)
			concern.Subject, concern.Title = shown.LimitKey, fmt.Sprintf(concern.Title, shown.LimitKey)
			c.add(concern)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checkup) checkKinds(ctx context.Context) error {
	retrying, err := c.queue.Retrying(ctx)
	if err != nil {
		return err
	}
	kinds, err := FailingKinds(ctx, c.queue, retrying)
	if err != nil {
		return err
	}
	addQuoting := func(concern Concern, job *queue.Job) error {
		err := c.Redact(ctx, job)
		concern.Subject, concern.Job = job.Kind, job.ID
		concern.Detail += Headline(job.LastError())
		c.add(concern)
		return err
	}
	for _, kind := range kinds {
		if sum := kind.Retrying; sum.KeepsFailing() && c.hasRoomFor(ConcernRetrying) {
			err = addQuoting(Concern{
				Type: ConcernRetrying, Title: "Jobs of the kind " + kind.Name + " keep failing, and are being retried",
				Detail: fmt.Sprintf("At least %s, up to attempt %d so far: ", Plural(sum.Count, "job"), sum.Attempts),
			}, sum.Latest)
		}
		latest := kind.LatestFailed
		if err == nil && latest != nil && c.now.Sub(latest.At) < failedOfConcern && c.hasRoomFor(ConcernFailed) {
			err = addQuoting(Concern{
				Type: ConcernFailed, Title: "The kind " + kind.Name + " has " + Plural(kind.Failed, "failed job"),
				Detail: "The latest failed " + c.since(latest.At) + " ago: ",
			}, latest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *checkup) checkSchedules(ctx context.Context) error {
	schedules, err := c.queue.Recurring(ctx)
	for _, schedule := range schedules {
		name, late := schedule.Name, c.now.Sub(schedule.NextAt)
		switch {
		case schedule.Paused:
		case !schedule.NextAt.IsZero() && late > lateOfConcern:
			c.add(Concern{
				Type: ConcernOverdue, Subject: name, Severe: true, Title: "The schedule " + name + " is overdue",
				Detail: "Its tick was due " + Span(late) + " ago, and no worker has fired it.",
			})
		case schedule.SkippedInARow >= skipsOfConcern:
			c.add(Concern{
				Type: ConcernSkipped, Subject: name, Job: schedule.LastJob,
				Title:  "The schedule " + name + " keeps being skipped",
				Detail: Plural(schedule.SkippedInARow, "tick") + " in a row, because its last run has not finished.",
			})
		}
	}
	return err
}
