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

// controlCommands returns the commands that queues, kinds and keys all have.
func (a *app) controlCommands(s subject) []*cobra.Command {
	return []*cobra.Command{
		a.pauseCommand(s, "pause", "Stop every node from starting the jobs of a "+s.noun+"; running ones go on", true),
		a.pauseCommand(s, "resume", "Let the jobs of a paused "+s.noun+" start again", false),
		a.limitCommand(s),
		a.breakerCommand(s),
	}
}

func (a *app) pauseCommand(s subject, verb, short string, pause bool) *cobra.Command {
	cmd := &cobra.Command{Use: verb, Short: short, Example: s.examples(verb, "")}
	return a.onScope(s, cmd, func(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
		set, past := q.ResumeScope, "Resumed"
		if pause {
			set, past = q.PauseScope, "Paused"
		}
		if err := set(ctx, scope); err != nil {
			return err
		}
		if scope.Key != "" || scope.Group == "" {
			past += " the"
		}
		err := a.report(struct {
			queue.Scope
			Paused bool `json:"paused"`
		}{scope, pause}, "%s %v.", past, scope)
		if !pause {
			a.noteHolds(ctx, q, scope)
		}
		return err
	})
}

func (a *app) breakerCommand(s subject) *cobra.Command {
	cmd := &cobra.Command{
		Use: "breaker", Short: "Hold back the jobs of a " + s.noun + " while they keep failing",
		Long: `Set a breaker. It opens after some failed attempts in a row, and then lets one job through now and then,
until one succeeds. A program that sets this breaker at its start replaces yours then.`,
		Example: s.examples("breaker", "--failures 5 --probe 1m", "--reset", "--remove"),
	}
	const mostFailures = 1_000_000
	breaker := queue.Breaker{Probe: time.Minute}
	cmd.Flags().IntVar(&breaker.Failures, "failures", 0, "open after this many failed attempts in a row")
	spanFlag(cmd, &breaker.Probe, "probe", "while it is open, let one job through this often")
	remove := cmd.Flags().Bool("remove", false, "remove the breaker; a key then falls under that of its group")
	reset := cmd.Flags().Bool("reset", false, "close the breaker now, which frees its jobs; it stays set, and may open again")
	cmd.MarkFlagsOneRequired("failures", "reset", "remove")
	cmd.MarkFlagsMutuallyExclusive("failures", "reset", "remove")
	cmd.MarkFlagsMutuallyExclusive("probe", "reset")
	return a.onScope(s, cmd, func(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
		sentence := "no breaker of its own"
		switch {
		case *reset:
			return a.resetBreakers(ctx, q, scope)
		case *remove:
			breaker = queue.Breaker{}
		case breaker.Failures < 1 || breaker.Failures > mostFailures:
			return errors.New("--failures must be from 1 to " + number(mostFailures))
		case breaker.Probe < time.Millisecond || breaker.Probe > longestSpan:
			return errors.New("--probe must be from 1ms to " + span(longestSpan))
		default:
			sentence = "a breaker that " + describeBreaker(breaker)
		}
		if err := q.SetBreaker(ctx, scope, breaker); err != nil {
			return err
		}
		defer a.noteHolds(ctx, q, scope)
		return a.report(queue.ScopeSettings{Scope: scope, Breaker: breaker}, "%v: %s", scope, sentence)
	})
}

// resetBreakers closes the breaker of a queue, a kind or a key, or that of each key in a group.
func (a *app) resetBreakers(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
	closed, partial, err := operate.ResetBreakers(ctx, q, scope)
	if err != nil {
		return err
	}
	defer a.noteHolds(ctx, q, scope)
	if partial {
		a.notef("There are thousands of keys, and not all were looked at. Run the command again for more, or name a key.")
	}
	result := map[string]int{"closed": closed}
	if closed == 0 {
		return a.report(result, "No breaker was open for %v.", scope)
	}
	return a.report(result, "Closed %s for %v.", count(closed, "breaker"), scope)
}

// longestSpan is the longest that the queue takes for a rate or a probe.
const longestSpan = 31 * day

func describeBreaker(b queue.Breaker) string {
	return fmt.Sprintf("opens after %s, and probes every %s", count(b.Failures, "failure"), span(b.Probe))
}

func (a *app) windowCommand(s subject) *cobra.Command {
	cmd := &cobra.Command{
		Use: "window", Short: "Let the jobs of a " + s.noun + " start only in certain hours",
		Long: `Set the hours in which jobs may start. A job that runs when the window closes goes on.
A program that sets this window at its start replaces yours then.`,
		Example: s.examples("window", "--from 09:00 --to 17:00 --days mon-fri --zone Europe/Oslo", "--remove"),
	}
	var window queue.Window
	flags := cmd.Flags()
	flags.StringVar(&window.From, "from", "", "when it opens, such as 09:00 (default midnight)")
	flags.StringVar(&window.To, "to", "", "when it closes, on the next day if that is not after --from (default midnight)")
	flags.StringVar(&window.TimeZone, "zone", "", "the time zone of those times, such as Europe/Oslo (default UTC)")
	flags.Func("days", "the `days` on which it opens, such as mon-fri or sat,sun (default all)",
		into(&window.Days, parseDays))
	remove := flags.Bool("remove", false, "remove the window")
	cmd.MarkFlagsOneRequired("from", "to", "days", "remove")
	for _, flag := range []string{"from", "to", "days", "zone"} {
		cmd.MarkFlagsMutuallyExclusive("remove", flag)
	}
	return a.onScope(s, cmd, func(ctx context.Context, q *queue.Queue, scope queue.Scope) error {
		if window.IsZero() && !*remove {
			return usageError(cmd, errors.New("give the window's hours or days, or --remove"))
		}
		if err := q.SetWindow(ctx, scope, window); err != nil {
			return err
		}
		sentence := "runs " + window.String()
		if *remove {
			sentence = "no window"
		}
		defer a.noteHolds(ctx, q, scope)
		return a.report(queue.ScopeSettings{Scope: scope, Window: window}, "%v: %s", scope, sentence)
	})
}

const daysInWeek = 7

// parseDays reads days and ranges of days between commas. A range may run past Sunday.
func parseDays(text string) (days []time.Weekday, _ error) {
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstKnown := weekday(from)
		last, lastKnown := weekday(to)
		if !firstKnown || !lastKnown {
			return nil, errors.New("name days such as mon-fri or sat,sun")
		}
		for ; first != last; first = (first + 1) % daysInWeek {
			days = append(days, first)
		}
		days = append(days, last)
	}
	return days, nil
}

func weekday(name string) (_ time.Weekday, known bool) {
	const shortest = len("mon")
	name = strings.ToLower(strings.TrimSpace(name))
	for day := range time.Weekday(daysInWeek) {
		if len(name) >= shortest && strings.HasPrefix(strings.ToLower(day.String()), name) {
			return day, true
		}
	}
	return 0, false
}

// describeControls says in a few words what holds a kind or a key back, or else what is set for it.
func describeControls(c operate.Controls) (notes []string) {
	switch {
	case c.Paused:
		notes = append(notes, "paused")
	case c.Held != "":
		notes = append(notes, c.Held)
	case c.Failures > 0:
		notes = append(notes, count(c.Failures, "failure")+" in a row")
	}
	if c.Held == "" && !c.Window.IsZero() {
		notes = append(notes, "runs "+c.Window.String())
	}
	switch {
	case c.AtLimit != "":
		notes = append(notes, "at its limit of "+describeLimit(c.Limit))
	case c.Limit != queue.Limit{}:
		notes = append(notes, describeLimit(c.Limit))
	}
	return notes
}
