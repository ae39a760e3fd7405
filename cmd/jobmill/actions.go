package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

// verb is an action and the words for it.
type verb struct {
	action                     queue.Action
	name, past, short, example string
}

// change is one run of a verb.
type change struct {
	*app
	verb
	q       *queue.Queue
	yes     bool
	changed int
	taken   []queue.ID // The jobs that were named by id, and for which the action was not refused.
}

func (a *app) actionCommand(v verb) *cobra.Command {
	cmd := &cobra.Command{
		Use: v.name + " [ID...]", Short: v.short, Args: arguments(0, math.MaxInt),
		Long:    v.short + ", by id or by filter.\nWith a filter or several ids, it states the count and asks first.",
		Example: fmt.Sprintf("  jobmill jobs %[1]s %[2]s\n  jobmill jobs %[1]s %[3]s", v.name, exampleID, v.example),
	}
	filter := a.addFilter(cmd)
	cmd.Flags().Lookup("search").Hidden = true
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask first")
	var payload string
	if v.action == queue.Retry {
		cmd.Flags().StringVar(&payload, "payload", "",
			"give one failed job this `JSON` in place of its payload; - reads it from stdin")
	}
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, ids []string) (err error) {
		c := &change{app: a, verb: v, q: q, yes: *yes}
		switch {
		case cmd.Flags().Changed("payload") && (len(ids) != 1 || len(filter.given) > 0):
			return usageError(cmd, errors.New("--payload is for one job; give its id alone"))
		case cmd.Flags().Changed("payload"):
			err = c.retryWith(ctx, ids[0], payload)
		case (len(ids) > 0) == (len(filter.given) > 0):
			return usageError(cmd, fmt.Errorf("give either ids or a filter, such as %s", v.example))
		case filter.search != "":
			return errors.New("--search guesses what is meant, which a change must not; give an id, " +
				"--unique KEY or --contains TEXT")
		case len(ids) > 0:
			err = c.byID(ctx, ids)
		default:
			err = c.byFilter(ctx, filter)
		}
		if err == nil || c.changed > 0 {
			err = errors.Join(err, a.report(map[string]int{"changed": c.changed}, "%s %s.", v.past,
				count(c.changed, "job")))
			c.noteHoldsLeft(ctx, filter)
		}
		return err
	})
}

// byID goes on after a job that the action does not fit, and reports it.
func (c *change) byID(ctx context.Context, texts []string) error {
	var ids []queue.ID
	for _, text := range texts {
		id, err := parseID(text)
		if err != nil {
			return err
		}
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if len(ids) > 1 && !c.yes {
		if err := c.confirm(ctx, c.name+" "+count(len(ids), "job")); err != nil {
			return err
		}
	}
	var refusals error
	for _, id := range ids {
		refusal, err := c.apply(ctx, id)
		refusals = errors.Join(refusals, refusal)
		if err != nil {
			return errors.Join(refusals, err)
		}
	}
	return refusals
}

// noteHoldsLeft says what still holds back the jobs that were retried or made ready.
func (c *change) noteHoldsLeft(ctx context.Context, filter *filterFlags) {
	if c.action != queue.Retry && c.action != queue.RunNow {
		return
	}
	for _, id := range c.taken[:min(len(c.taken), mostNoted)] {
		c.noteIfStuck(ctx, c.q, id)
	}
	group, key, _ := strings.Cut(filter.LimitKey, ":")
	switch {
	case len(filter.given) == 0 && len(c.taken) <= mostNoted:
	case group != "":
		c.noteHolds(ctx, c.q, queue.Scope{Group: group, Key: key})
	case filter.Kind != "":
		c.noteHolds(ctx, c.q, queue.Scope{Kind: filter.Kind})
	default:
		c.noteHolds(ctx, c.q, queue.Scope{Queue: filter.Queue})
	}
}

// isPastDue reports whether a job is ready or running, so that making it ready would change nothing. It notes that too.
func (c *change) isPastDue(ctx context.Context, id queue.ID) bool {
	job, err := c.q.Primary().Job(ctx, id)
	if err != nil || job.State != queue.Ready && job.State != queue.Running {
		return false // The action itself reports a job that cannot be read.
	}
	c.notef("Job %v is %v already.", id, job.State)
	return true
}

func (c *change) apply(ctx context.Context, id queue.ID) (refusal, fault error) {
	if c.action == queue.RunNow && c.isPastDue(ctx, id) {
		c.taken = append(c.taken, id)
		return nil, nil
	}
	err := c.q.Apply(ctx, c.action, id)
	if _, taken := errors.AsType[*queue.DuplicateError](err); taken || errors.Is(err, queue.ErrNotFound) ||
		errors.Is(err, queue.ErrWrongState) {
		return err, nil
	}
	if err == nil {
		c.changed++
		c.taken = append(c.taken, id)
	}
	return nil, err
}

func (c *change) byFilter(ctx context.Context, flags *filterFlags) error {
	filter, err := c.action.Narrow(flags.Filter)
	if err != nil {
		return fmt.Errorf("%w (--state)", err)
	}
	if err := operate.CheckKnown(ctx, c.q, queue.Scope{Queue: filter.Queue, Kind: filter.Kind}); err != nil {
		return err
	}
	if c.yes {
		c.changed, err = c.q.ApplyAll(ctx, c.action, filter)
		return err
	}
	asOf, err := c.q.Now(ctx)
	if err != nil {
		return err
	}
	matches, err := c.countAll(ctx, filter)
	if err != nil || matches == 0 {
		return err
	}
	jobs := count(matches, "job")
	if err := c.confirm(ctx,
		fmt.Sprintf("%s %s (%s) in %s", c.name, jobs, strings.Join(flags.given, " "), c.place())); err != nil {
		return err
	}
	c.changed, _, err = c.q.ApplyConfirmed(ctx, c.action, filter, queue.Confirmed{AsOf: asOf, Count: matches})
	if err == nil && c.changed < matches {
		c.notef("%s of those had moved on meanwhile or could not be changed.", number(matches-c.changed))
	}
	return err
}

// countedAtOnce is how many jobs a long count reads between two reports of its progress.
const countedAtOnce = 200

// countAll counts the jobs of a narrowed filter to the end, however long that takes.
func (c *change) countAll(ctx context.Context, filter queue.Filter) (int, error) {
	matches, exact, err := c.q.CountFor(ctx, c.action, filter)
	if err != nil || exact {
		return matches, err
	}
	defer c.progress("")
	matches = 0
	for page := (queue.Page{Size: countedAtOnce}); ; {
		c.progress("Counting: " + count(matches, "job") + " so far")
		found, err := c.q.Primary().List(ctx, filter, page)
		if err != nil {
			return 0, err
		}
		matches += len(found.Jobs)
		if found.Next == nil {
			return matches, nil
		}
		page.After = found.Next
	}
}
