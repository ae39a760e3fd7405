package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

// These are the bytes that the queue takes in a payload by default, and at most.
const defaultPayload, largestPayload = 1 << 20, 64 << 20

// enqueuer is one run of the enqueue command.
type enqueuer struct {
	*app
	kind       queue.Kind[json.RawMessage]
	options    []queue.Option
	unordered  string // The value of --limit-key.
	maxPayload int
	fromLine   int
	printIDs   bool
}

func (a *app) enqueueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "enqueue KIND [JSON]", Short: "Store one job, or one for each JSON line of stdin", Args: arguments(1, 2),
		Long: `Store one job with the payload JSON, and print its id. Without JSON, store one job for each line of stdin.
Lines are stored in order. At a bad one it stops: all before it are stored, and none after.
It creates the queue if there is none.`,
		Example: `  jobmill enqueue --db jobs.db mail '{"to": "ada@example.com"}'
  jobmill enqueue report '"sales"' --after 1h --unique sales
  jobmill enqueue webhook '{"event": "paid"}' --ordered customer:acme
  jobmill enqueue mail --queue bulk < mails.jsonl`,
		ValidArgsFunction: a.completing(operate.KindNames),
	}
	e, flags := &enqueuer{app: a}, cmd.Flags()
	on := flags.String("queue", queue.DefaultQueue, "the queue")
	priority := flags.Int("priority", 0, "from -1000 to 1000; higher runs first")
	var after, within time.Duration
	spanFlag(cmd, &after, "after", "not before this much time has passed")
	var at time.Time
	flags.Func("at", "not before this `time`, such as \"2030-01-31 12:00\"", into(&at, parseTime))
	spanFlag(cmd, &within, "start-within", "let the job expire unless it starts within this time")
	attempts := flags.Int("max-attempts", 0, "attempts in all (default 10)")
	unique := flags.String("unique", "", "add nothing while an unfinished job of the kind has this `key`")
	flags.StringVar(&e.unordered, "limit-key", "", "count against the limit of this `group:key`, without waiting for a turn")
	ordered := flags.String("ordered", "", "run after the earlier ordered jobs of this `group:key`, which is also its limit key")
	skip := flags.Bool("skip-if-failed", false, "with --ordered, let the later jobs of the key go on if this one fails")
	flags.IntVar(&e.maxPayload, "max-payload", defaultPayload, "the most `bytes` in a payload, up to 64 MiB")
	flags.IntVar(&e.fromLine, "from-line", 1, "skip the lines before this one, to go on after an error")
	flags.BoolVar(&e.printIDs, "ids", false, "print the id of each line's job, in place of the count")
	cmd.MarkFlagsMutuallyExclusive("after", "at")
	cmd.MarkFlagsMutuallyExclusive("limit-key", "ordered")
	completeFlag(cmd, "queue", a.completing(operate.QueueNames))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		e.kind = queue.Kind[json.RawMessage](args[0])
		group, key, _ := strings.Cut(cmp.Or(*ordered, e.unordered), ":")
		for flag, option := range map[string]queue.Option{
			"queue": queue.On(*on), "priority": queue.Priority(*priority), "after": queue.After(after), "at": queue.At(at),
			"start-within": queue.StartWithin(within), "max-attempts": queue.MaxAttempts(*attempts),
			"unique": queue.Unique(*unique), "limit-key": queue.LimitKey(group, key), "ordered": queue.Ordered(group, key),
		} {
			if flags.Changed(flag) {
				e.options = append(e.options, option)
			}
		}
		if *skip {
			e.options = append(e.options, queue.SkipIfFailed())
		}
		switch {
		case flags.Changed("ordered") && (group == "" || key == ""):
			return errors.New("write --ordered as GROUP:KEY, such as tenant:acme")
		case *skip && *ordered == "":
			return errors.New("--skip-if-failed needs --ordered")
		case e.maxPayload < 1 || e.maxPayload > largestPayload:
			return fmt.Errorf("--max-payload must be from 1 to %d", largestPayload)
		case len(args) == 2 && args[1] != "-":
			return e.one(cmd.Context(), []byte(args[1]))
		case flags.Changed("unique"):
			return errors.New("--unique would make one job of all the lines; use it with a single payload")
		case len(args) == 1 && a.stdinIsTerminal:
			return usageError(cmd, errors.New("the payload is missing; give it as JSON, or send JSON lines to stdin"))
		}
		return e.withQueue(cmd.Context(), func(q *queue.Queue) error { return e.lines(cmd.Context(), q) })
	}
	return a.withPrefix(a.withJSON(cmd))
}

func (e *enqueuer) withQueue(ctx context.Context, use func(*queue.Queue) error) error {
	s, err := e.openOrCreate(ctx)
	if err != nil {
		return err
	}
	return e.useQueue(ctx, s, queue.Config{MaxPayload: e.maxPayload}, func(q *queue.Queue) error {
		e.noteIfOvertaking(ctx, q)
		return use(q)
	})
}

// noteIfOvertaking warns that a job with only a limit key does not wait for the ordered jobs of that key.
// A key or a database that is at fault is left for the enqueue to report.
func (e *enqueuer) noteIfOvertaking(ctx context.Context, q *queue.Queue) {
	scope, err := parseKey(e.unordered)
	if err != nil || scope.Key == "" {
		return
	}
	if list, err := operate.Keys(ctx, q, scope); err == nil && list.Keys[0].Ordered() {
		e.notef("This key has ordered jobs, which a job with --limit-key may overtake. To wait for them, give --ordered in its place.")
	}
}

func (e *enqueuer) one(ctx context.Context, payload []byte) error {
	if err := e.checkPayload(payload); err != nil {
		return fmt.Errorf(`the payload %w. Mind the shell's quotes: '{"to": "ada"}' or '"text"'`, err)
	}
	return e.withQueue(ctx, func(q *queue.Queue) error {
		receipt, err := e.kind.Enqueue(context.WithoutCancel(ctx), q, payload, e.options...)
		if err != nil {
			return err
		}
		if receipt.Duplicate {
			e.notef("Nothing was added: this unfinished job holds the key.")
		}
		return e.report(receipt, "%v", receipt.ID)
	})
}

// checkPayload refuses what is too large or not JSON. Its error completes a sentence that starts with "the payload".
func (e *enqueuer) checkPayload(payload []byte) error {
	switch {
	case len(payload) > e.maxPayload:
		return e.tooLarge()
	case utf8.Valid(payload) && json.Valid(payload):
		return nil
	case !utf8.Valid(payload) || strings.ContainsRune(string(payload), 0):
		return errors.New("is neither UTF-8 nor UTF-16 with a byte order mark")
	}
	return fmt.Errorf("is not one JSON value: %w", json.Unmarshal(payload, new(json.RawMessage)))
}

func (e *enqueuer) tooLarge() error {
	return fmt.Errorf("is over the limit of %s; store the data elsewhere, or raise --max-payload",
		count(e.maxPayload, "byte"))
}
