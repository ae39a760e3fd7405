package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

func (a *app) healthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "health", Short: "Say what needs attention, as the dashboard's overview does",
		Long:    "Say what needs attention. The exit code is 1 if work has stopped and nobody meant it to.",
		Example: "  jobmill health --db jobs.db",
	}
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, _ []string) error {
		concerns, err := operate.Health(ctx, q, operate.HealthConfig{Redact: a.maskErrors})
		if err != nil {
			return err
		}
		if err := a.printConcerns(concerns); err != nil {
			return err
		}
		if slices.ContainsFunc(concerns, func(concern operate.Concern) bool { return concern.Severe }) {
			return errors.New("some work has stopped")
		}
		return nil
	})
}

// maskErrors masks a job's errors while they are whole, since a secret that has been cut short might not be found.
func (a *app) maskErrors(_ context.Context, job *queue.Job) error {
	for i := range job.Errors {
		job.Errors[i].Text = a.secrets.Mask(job.Errors[i].Text)
	}
	return nil
}

func (a *app) printConcerns(concerns []operate.Concern) error {
	if a.json {
		return a.printJSON(concerns)
	}
	if len(concerns) == 0 {
		a.printf("Nothing is stuck.")
	}
	for _, concern := range concerns {
		level := "Look"
		if concern.Severe {
			level = "Stopped"
		}
		a.table([][]string{{level + ": " + concern.Title}})
		a.printIndented(concern.Detail)
		if !concern.Job.IsZero() {
			a.printf(`  See "jobmill jobs show %v".`, concern.Job)
		}
	}
	return nil
}
