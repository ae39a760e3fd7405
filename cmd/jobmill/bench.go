package main

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

func (a *app) benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bench", Short: "Time the queue on your own database", Args: arguments(0, 0),
		Long: `Time the queue on your own database. It works under the prefix ` + queuebench.Prefix +
			`, whose jobs it deletes
before and after, and touches no other job. It does load the database, which slows your workers meanwhile.`,
		Example: "  jobmill bench --db jobs.db --jobs 10000",
	}
	load := queuebench.Workload{}.WithDefaults()
	cmd.Flags().IntVar(&load.Jobs, "jobs", load.Jobs, "jobs to enqueue in bulk and then run")
	cmd.Flags().IntVar(&load.Slots, "slots", load.Slots, "jobs that run at once")
	cmd.Flags().IntVar(&load.Bytes, "bytes", load.Bytes, "the size of a payload's body, up to 100,000")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if min(load.Jobs, load.Slots, load.Bytes) < 1 || load.Bytes > 100_000 {
			return errors.New("--jobs, --slots and --bytes must be at least 1, and --bytes at most 100,000")
		}
		s, err := a.openExisting(cmd.Context())
		if err != nil {
			return err
		}
		a.notef("Timing %s with %s in %s...", count(load.Jobs, "job"), count(load.Slots, "slot"), a.place())
		f, err := load.MeasureApart(cmd.Context(), s, a.telemetry(slog.LevelWarn))
		err = errors.Join(err, s.Close())
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(f)
		}
		a.table([][]string{
			{"Bulk enqueue, 1,000 a call", number(int(f.BulkEnqueue)) + " jobs/s"},
			{"Single enqueues, 32 callers", number(int(f.ConcurrentEnqueue)) + " jobs/s"},
			{"Run, until each outcome is stored", number(int(f.Drain)) + " jobs/s"},
			{"Enqueue to start when idle, median", fmt.Sprintf("%.2f ms", f.Pickup)},
		})
		return nil
	}
	return a.withDatabase(a.withJSON(cmd))
}
