package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

func (a *app) kindsCommand() *cobra.Command {
	commands := append(a.controlCommands(kindSubject()), a.listKindsCommand(), a.windowCommand(kindSubject()))
	return group("kinds", "List, pause and limit kinds, with their failure rates and run times", commands...)
}

func (a *app) listKindsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list", Aliases: []string{"ls"}, Short: "List the kinds, with their counts, failure rates and run times",
		Long: fmt.Sprintf(`List the kinds. ATTEMPTS are those that ended within --since, and FAILING is the share of them
that failed. MEDIAN and P95 are run times, of the latest %d succeeded jobs on each queue.`, operate.TimedJobs),
		Example: "  jobmill kinds list\n  jobmill kinds list --since 24h --json",
	}
	since := time.Hour
	spanFlag(cmd, &since, "since", "count the attempts of this long, up to 7d")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, _ []string) error {
		if since < time.Minute || since > queue.HistoryKept {
			return errors.New("--since must be from 1m to " + span(queue.HistoryKept))
		}
		kinds, err := operate.Kinds(ctx, q, since)
		if err != nil {
			return err
		}
		heading := []string{
			"KIND", "READY", "RUNNING", "SCHEDULED", "SUCCEEDED", "FAILED", "ATTEMPTS", "FAILING", "MEDIAN", "P95", "NOTES",
		}
		return printList(a, kinds, "There is no kind yet.", heading, kindRow)
	})
}

func kindRow(kind operate.Kind) []string {
	row := []string{kind.Name}
	for _, state := range []queue.State{queue.Ready, queue.Running, queue.Scheduled, queue.Succeeded, queue.Failed} {
		row = append(row, number(kind.Counts[state]))
	}
	failing, median, slow := "-", "-", "-"
	if kind.Attempts.Total() > 0 {
		failing = percent(kind.Attempts.FailureRate)
	}
	if kind.RunTimes.Jobs > 0 {
		median, slow = runTime(kind.RunTimes.Median), runTime(kind.RunTimes.P95)
	}
	notes := describeControls(kind.Controls)
	if kind.Workers == 0 && kind.Counts[queue.Ready] > 0 {
		notes = append(notes, "no worker")
	}
	return append(row, number(kind.Attempts.Total()), failing, median, slow, strings.Join(notes, "; "))
}
