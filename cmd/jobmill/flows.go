package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/journal"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// onFlow makes a command that changes the one flow whose id is its first argument.
// Afterwards it says what still keeps that flow from going on.
func (a *app) onFlow(
	cmd *cobra.Command, done string, change func(context.Context, *queue.Queue, queue.ID, []string) error,
) *cobra.Command {
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		id, err := parseID(args[0])
		if err == nil {
			err = change(ctx, q, id, args[1:])
		}
		if err != nil {
			return err
		}
		defer a.noteIfStuck(ctx, q, id)
		return a.report(map[string]int{"changed": 1}, "%s job %v.", done, id)
	})
}

func (a *app) signalCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "signal ID NAME [JSON]", Short: "Send a signal to a flow", Args: arguments(2, 3),
		Example: `  jobmill jobs signal 01920b4e-7c3a-7def-8a12-3456789abcde confirmed '{"plan": "pro"}'`,
	}
	once := cmd.Flags().String("once", "", "an `id` for the signal, so that a repeat of this command sends nothing")
	return a.onFlow(cmd, "Signalled", func(ctx context.Context, q *queue.Queue, id queue.ID, args []string) error {
		value := json.RawMessage("null")
		if len(args) > 1 {
			value = json.RawMessage(args[1])
		}
		if !json.Valid(value) {
			return errors.New(`the signal's value is not JSON; a text needs double quotes, as in '"yes"'`)
		}
		if err := q.Signal(ctx, journal.Signal{Job: id, Name: args[0], Value: value, ID: *once}); err != nil {
			return err
		}
		a.noteIfUnheard(ctx, q, id, args[0])
		return nil
	})
}

// noteIfUnheard warns of a signal that the flow is not waiting for, since its name may be mistyped.
func (a *app) noteIfUnheard(ctx context.Context, q *queue.Queue, id queue.ID, name string) {
	job, err := q.Primary().Job(ctx, id)
	if err != nil {
		a.notef("It is not known whether the flow waits for this signal: %v", err)
		return
	}
	awaited := signalsOfWaits(job, journal.Waiting)
	if slices.Contains(awaited, name) || !slices.Contains(untakenSignals(job), name) {
		return
	}
	a.notef("The flow is not waiting for %q now. The signal is kept, in case a later wait has that name.", name)
	if slices.Contains(signalsOfWaits(job, journal.Succeeded), name) {
		a.notef(`It has taken a signal of that name already, which this one does not replace; see "jobmill jobs show %v".`, id)
	}
	for _, other := range awaited {
		command := "jobmill jobs signal " + redact.ShellArguments(id.String(), other) + " JSON"
		a.notef("It waits for %q. To send that: %s", other, a.safe(command, ""))
	}
}

// signalsOfWaits returns the signals' names for those of a flow's waits that are in a state.
func signalsOfWaits(job *queue.Job, state journal.State) (names []string) {
	if job.Flow == nil {
		return nil
	}
	for _, step := range job.Flow.Steps {
		if step.Kind == journal.Wait && step.State == state {
			names = append(names, step.Signal)
		}
	}
	return names
}

// untakenSignals returns the names of the signals that no wait has taken, each name once.
func untakenSignals(job *queue.Job) []string {
	if job.Flow == nil {
		return nil
	}
	names := namesOf(job.Flow.Signals, func(signal journal.Pending) string { return signal.Name })
	slices.Sort(names)
	return slices.Compact(names)
}

func (a *app) wakeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "wake ID", Short: "End the sleep of a flow now", Args: arguments(1, 1),
		Example: `  jobmill jobs wake 01920b4e-7c3a-7def-8a12-3456789abcde`,
	}
	return a.onFlow(cmd, "Woke", func(ctx context.Context, q *queue.Queue, id queue.ID, _ []string) error {
		return q.Wake(ctx, id)
	})
}

func (a *app) retryFromCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "retry-from ID STEP", Short: "Run a finished flow again from one of its steps", Args: arguments(2, 2),
		Long: "Run a finished flow again from one of its steps.\nIt and all later ones run again, with new keys. " +
			"Nothing is undone first.",
		Example: `  jobmill jobs retry-from 01920b4e-7c3a-7def-8a12-3456789abcde charge`,
	}
	return a.onFlow(cmd, "Retried", func(ctx context.Context, q *queue.Queue, id queue.ID, args []string) error {
		return q.RetryFrom(ctx, id, args[0])
	})
}

// printTimeline writes the steps of a flow, and what it waits for.
func (a *app) printTimeline(job *queue.Job) {
	flow := job.Flow
	if flow == nil {
		return
	}
	rows := [][]string{{"  STEP", "KIND", "STATE", "STARTED", "TOOK", "OUTCOME"}}
	for _, step := range flow.Steps {
		took := "-"
		if step.State.Final() {
			took = step.Took.Round(time.Millisecond).String()
		}
		rows = append(rows, []string{
			"  " + step.Name, string(step.Kind), string(step.State), localTime(step.StartedAt), took, a.outcome(&step),
		})
	}
	if len(flow.Steps) > 0 {
		a.printf("\nSteps")
		a.table(rows)
	}
	if flow.Undoing != 0 {
		a.printf("\nOnce its compensations have run, it ends as %v.", flow.Undoing)
	}
	if flow.Cause != "" {
		a.printIndented(flow.Cause)
	}
	if things := flow.WaitsFor(); len(things) > 0 && !job.State.Finished() {
		a.printf("\nIt waits for %s.", strings.Join(things, ", "))
	}
	if len(flow.Signals) > 0 {
		a.printf("\nSignals that it has not taken")
	}
	for _, signal := range flow.Signals {
		a.table([][]string{{"  " + localTime(signal.SentAt), signal.Name}})
	}
}

// shownResult is the most bytes of a step's result that the timeline shows.
const shownResult = 200

// outcome is the start of a step's result or error. With --json they are whole.
func (a *app) outcome(step *journal.Step) string {
	var parts []string
	if !step.Child.IsZero() && step.State != journal.Failed {
		parts = append(parts, "job "+step.Child.String())
	}
	if step.Result != nil {
		parts = append(parts, redact.Cut(string(a.secrets.MaskJSON(step.Result)), shownResult))
	}
	if step.Failures > 0 {
		parts = append(parts, fmt.Sprintf("(%s)", count(step.Failures, "failure")))
	}
	if step.Error != "" {
		parts = append(parts, a.headline(step.Error))
	}
	if !step.State.Final() && !step.Due.IsZero() {
		parts = append(parts, "until "+fullTime(step.Due))
	}
	return orDash(strings.Join(parts, " "))
}
