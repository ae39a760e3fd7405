package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

func (a *app) showCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show ID", Short: "Show one job: its payload, result, steps, errors and log", Args: arguments(1, 1),
		Example: "  jobmill jobs show " + exampleID + "\n  jobmill jobs show " + exampleID + " --raw | jq .payload",
	}
	return a.onQueue(a.withRaw(a.withJSON(cmd)), func(ctx context.Context, q *queue.Queue, args []string) error {
		job, obstacles, err := readJob(ctx, q, args[0])
		if err != nil {
			return err
		}
		if a.json {
			return a.printJSON(struct {
				*queue.Job
				NotStarting []operate.Obstacle `json:"not_starting,omitempty"`
			}{job, obstacles})
		}
		a.table(jobFacts(job, obstacles))
		a.printValue("Payload", job.Payload)
		a.printValue("Result", job.Result)
		a.printValue("Checkpoint", job.Checkpoint)
		a.printTimeline(job)
		a.printLinks("Waits for", job.Parents)
		a.printLinks("Followed by", job.Children)
		if len(job.Logs) > 0 {
			a.printf("\nLog")
		}
		for _, line := range job.Logs {
			a.printIndented(fmt.Sprintf("%s #%d %v %s", line.At.Local().Format(time.TimeOnly), line.Attempt,
				line.Level, line.Text))
		}
		for _, failure := range job.Errors {
			a.printf("\nAttempt %d failed at %s", failure.Attempt, fullTime(failure.At))
			a.printIndented(failure.Text + "\n" + failure.Stack)
		}
		if job.ErrorCount > len(job.Errors) {
			a.printf("\nThese are the first and the latest of %s.", count(job.ErrorCount, "error"))
		}
		return nil
	})
}

func jobFacts(job *queue.Job, obstacles []operate.Obstacle) facts {
	rows := facts{{"Job", job.ID.String()}, {"Kind", job.Kind}, {"Queue", job.Queue}, {"State", job.State.String()}}
	add := rows.add
	add(job.Reason != "", "Reason", job.Reason)
	for _, obstacle := range obstacles {
		add(true, "Not starting", obstacle.Text)
	}
	add(job.InLine && job.State == queue.Failed, "Holds up",
		"the later jobs of its key, until it is retried, cancelled or deleted")
	add(job.State == queue.Failed, "Failure group", fmt.Sprint(job.Failure))
	add(job.State == queue.Scheduled, "Due", fullTime(job.At))
	add(job.State != queue.Scheduled, "Since", fullTime(job.At))
	add(true, "Attempts", fmt.Sprintf("%d of %d", job.Attempt, job.MaxAttempts))
	add(true, "Created", fullTime(job.CreatedAt))
	add(!job.StartedAt.IsZero(), "Started", fullTime(job.StartedAt))
	add(job.Node != 0, "Node", fmt.Sprint(job.Node))
	add(!job.Deadline.IsZero(), "Start by", fullTime(job.Deadline))
	add(job.Crashes > 0, "Crashes", number(job.Crashes))
	add(job.Priority != 0, "Priority", number(job.Priority))
	add(job.UniqueKey != "", "Unique key", job.UniqueKey)
	add(job.LimitKey != "", "Limit key", job.LimitKey)
	if p := job.Progress; p != nil {
		add(true, "Progress", percent(p.Fraction)+" "+p.Message)
	}
	if b := job.Batch; b != nil {
		add(true, "Batch", fmt.Sprintf("%s: %d succeeded, %d failed, %d cancelled, %d unfinished",
			count(b.Total, "job"), b.Succeeded, b.Failed, b.Cancelled, b.Unfinished()))
	}
	return rows
}

// Indenting grows with the square of the nesting, so a long value is shown as it is stored.
const maxIndented = 4 << 10

func (a *app) printValue(title string, value json.RawMessage) {
	if len(value) == 0 {
		return
	}
	value = a.secrets.MaskJSON(value)
	var indented bytes.Buffer
	if len(value) <= maxIndented && json.Indent(&indented, value, "", "  ") == nil {
		value = indented.Bytes()
	}
	a.printf("\n%s", title)
	a.printMasked(string(value))
}

func (a *app) printLinks(title string, links []queue.Link) {
	if len(links) == 0 {
		return
	}
	var rows [][]string
	for _, link := range links {
		rows = append(rows, []string{"  " + link.ID.String(), link.State.String(), orDash(link.Kind), link.When.String()})
	}
	a.printf("\n%s", title)
	a.table(rows)
}
