package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/internal/engine"
	"github.com/jobmill/jobmill/modules/queue/internal/rules"
)

// Obstacle is one thing that keeps a job from starting.
type Obstacle struct {
	// Text is a clause about the job, such as "its queue is paused". It may hold names that users chose.
	Text  string      `json:"text"`
	Job   queue.ID    `json:"job,omitzero"`    // The job that it waits for, if that is the obstacle.
	Scope queue.Scope `json:"scope,omitzero"`  // The queue, kind or key whose setting is the obstacle.
	Cause Cause       `json:"cause,omitempty"` // It is set if an operator can lift the obstacle.
}

// WhyNotStarting returns everything that keeps a job from starting now, the job's own waits first.
// The job must come from [queue.Queue.Job]. There is no obstacle to one that runs or has finished,
// or that a worker is about to take.
func WhyNotStarting(ctx context.Context, q *queue.Queue, job *queue.Job) ([]Obstacle, error) {
	if job.State == queue.Running || job.State.Finished() {
		return nil, nil
	}
	e, _ := engine.Of(q)
	scopes := rules.Owner{Queue: job.Queue, Kind: job.Kind, Key: job.LimitKey}.Scopes()
	standings, standingsErr := e.Standings(ctx, scopes)
	nodes, nodesErr := q.Primary().Nodes(ctx)
	if err := cmp.Or(standingsErr, nodesErr); err != nil {
		return nil, fmt.Errorf("find out why job %v is not starting: %w", job.ID, err)
	}

	obstacles := ownWaits(job)
	if !job.Behind.IsZero() {
		obstacles = append(obstacles, placeInLine(ctx, q, job))
	}
	for _, scope := range scopes {
		text := standings[scope].Closed
		if job.State == queue.Ready && job.Behind.IsZero() { // A limit may have room by the time that any other is due.
			text = cmp.Or(text, standings[scope].Full)
		}
		if text != "" {
			obstacles = append(obstacles, Obstacle{Text: text, Scope: queue.Scope(scope), Cause: causeOf(standings[scope])})
		}
	}
	if text := lackOfWorkers(job, nodes, len(obstacles) == 0); text != "" {
		obstacles = append(obstacles, Obstacle{Text: text})
	}
	return obstacles, nil
}

// ownWaits returns what a job waits for because of its own options or its handler's word.
func ownWaits(job *queue.Job) (obstacles []Obstacle) {
	var steps []string
	if job.Flow != nil && job.State != queue.Ready {
		steps = job.Flow.WaitsFor()
	}
	switch {
	case len(steps) > 0:
		obstacles = append(obstacles, Obstacle{Text: "its flow waits for " + strings.Join(steps, " and ")})
	case job.State == queue.Scheduled && job.ErrorCount > 0:
		obstacles = append(obstacles, Obstacle{Text: "its next attempt is due at " + job.At.Format(time.RFC3339)})
	case job.State == queue.Scheduled:
		obstacles = append(obstacles, Obstacle{Text: "it is due at " + job.At.Format(time.RFC3339)})
	case job.State == queue.Waiting:
		obstacles = append(obstacles, otherJobs(job)...)
	}
	return obstacles
}

// placeInLine returns the obstacle of an ordered job that waits for its turn.
// It has no cause unless the job ahead can be read and has failed.
func placeInLine(ctx context.Context, q *queue.Queue, job *queue.Job) Obstacle {
	obstacle := Obstacle{Text: job.Held, Job: job.Behind}
	if first, err := q.Job(ctx, job.Behind); err == nil && first.State == queue.Failed {
		obstacle.Cause = FailedFirst
	}
	return obstacle
}

// otherJobs returns the parents, or the batch, that a Waiting job waits for.
func otherJobs(job *queue.Job) (obstacles []Obstacle) {
	const namedParents = 5
	unfinished := slices.DeleteFunc(slices.Clone(job.Parents), func(parent queue.Link) bool {
		return parent.State.Finished()
	})
	for _, parent := range unfinished[:min(len(unfinished), namedParents)] {
		text := fmt.Sprintf("it waits for job %v (%s), which is %v", parent.ID, parent.Kind, parent.State)
		obstacles = append(obstacles, Obstacle{Text: text, Job: parent.ID})
	}
	if more := len(unfinished) - namedParents; more > 0 {
		obstacles = append(obstacles, Obstacle{Text: fmt.Sprintf("it waits for %d more of its parents", more)})
	}
	if job.Batch != nil && job.Batch.Unfinished() > 0 {
		text := fmt.Sprintf("it waits for %d of the %d jobs in its batch", job.Batch.Unfinished(), job.Batch.Total)
		obstacles = append(obstacles, Obstacle{Text: text})
	}
	if len(obstacles) == 0 {
		text := "it waits for a worker to pass on the end of another job, or for its own earlier attempt to return"
		obstacles = append(obstacles, Obstacle{Text: text})
	}
	return obstacles
}

// lackOfWorkers says why no worker would take a job. Busy workers matter only to a job that is otherwise free to start.
func lackOfWorkers(job *queue.Job, nodes []queue.Node, free bool) string {
	var live, serving, handling, slots, running int
	for _, node := range nodes {
		if !node.Live {
			continue
		}
		live++
		if !slices.Contains(node.Queues, job.Queue) {
			continue
		}
		serving++
		if slices.Contains(node.Kinds, job.Kind) {
			handling++
			slots += node.Slots
			running += min(node.Running, node.Slots)
		}
	}
	switch {
	case live == 0:
		return "no worker is running"
	case serving == 0:
		return fmt.Sprintf("no running worker serves its queue, %s", job.Queue)
	case handling == 0:
		return fmt.Sprintf("no worker on its queue has a handler for its kind, %s", job.Kind)
	case free && running == slots:
		return fmt.Sprintf("the workers that could run it are busy, with %d of %d slots in use", running, slots)
	}
	return ""
}
