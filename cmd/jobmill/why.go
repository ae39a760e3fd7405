package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

func (a *app) whyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "why ID", Short: "Say why a job is not starting", Args: arguments(1, 1),
		Example: "  jobmill jobs why " + exampleID,
	}
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		job, obstacles, err := readJob(ctx, q, args[0])
		if err != nil {
			return err
		}
		untaken := untakenSignals(job)
		if a.json {
			answer := map[string]any{"state": job.State, "not_starting": append([]operate.Obstacle{}, obstacles...)}
			if len(untaken) > 0 {
				answer["untaken_signals"] = untaken
			}
			return a.printJSON(answer)
		}
		lines, err := explain(ctx, q, obstacles)
		if err != nil {
			return err
		}
		switch {
		case len(obstacles) > 0:
			a.printf("The job is %v, and is not starting because:", job.State)
			for _, line := range lines {
				a.printIndented(line)
			}
		case job.State == queue.Running:
			a.printf("The job is running, since %s.", fullTime(job.StartedAt))
		case job.State.Finished():
			a.printf("The job ended as %v at %s, and starts again only if it is retried.", job.State, fullTime(job.At))
			if reason := job.Reason; reason != "" {
				a.printIndented(reason)
			}
		default:
			a.printf("Nothing holds the job back. A worker takes it after the jobs that are ahead of it.")
		}
		for _, name := range untaken {
			a.printf("It was sent the signal %q, which no wait has taken.", name)
		}
		return nil
	})
}

// readJob returns the job whose id is given as text, with what keeps it from starting.
func readJob(ctx context.Context, q *queue.Queue, text string) (*queue.Job, []operate.Obstacle, error) {
	id, err := parseID(text)
	if err != nil {
		return nil, nil, err
	}
	job, err := q.Job(ctx, id)
	if err != nil {
		return nil, nil, err
	}
	obstacles, err := operate.WhyNotStarting(ctx, q, job)
	return job, obstacles, err
}
