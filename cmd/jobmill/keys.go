package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
	"github.com/jobmill/jobmill/modules/work/redact"
)

func (a *app) keysCommand() *cobra.Command {
	commands := append([]*cobra.Command{a.listKeysCommand(), a.showKeyCommand()}, a.controlCommands(keySubject())...)
	return group("keys", "List, show, pause and limit keys, such as tenants", commands...)
}

func (a *app) listKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "list [GROUP]", Aliases: []string{"ls"}, Args: arguments(0, 1),
		Short:   "List keys: those that are blocked or held back, and then the longest backlogs",
		Example: "  jobmill keys list\n  jobmill keys list tenant --oldest",
	}
	oldest := cmd.Flags().Bool("oldest", false, "list first those that have waited longest")
	most := cmd.Flags().IntP("limit", "n", defaultRows, "the most keys to list, up to 1,000")
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) (err error) {
		var within queue.Scope
		if len(args) > 0 {
			within, err = parseKey(args[0])
		}
		if err := cmp.Or(err, checkLimit(*most)); err != nil {
			return err
		}
		list, err := operate.Keys(ctx, q, within)
		if err != nil {
			return err
		}
		if *oldest {
			slices.SortStableFunc(list.Keys, func(a, b operate.Key) int { return cmp.Compare(b.OldestAge, a.OldestAge) })
		}
		shown := list.Keys[:min(len(list.Keys), *most)]
		heading := []string{"KEY", "READY", "RUNNING", "OLDEST", "NOTES"}
		err = printList(a, shown, "No key has a backlog, a failure or a setting.", heading, keyRow)
		if list.Partial {
			a.notef(`There are thousands of keys, and not all were looked at. "jobmill keys show GROUP:KEY" finds any.`)
		} else if len(shown) < len(list.Keys) {
			a.notef("These are %s of %s; raise --limit for more.", number(len(shown)), count(len(list.Keys), "key"))
		}
		return err
	})
}

func keyRow(key operate.Key) []string {
	var notes []string
	if key.Blocked() {
		notes = append(notes, fmt.Sprintf("blocked by the failed job %v", key.First))
	} else if key.Ordered() {
		notes = append(notes, "in order")
	}
	notes = append(notes, describeControls(key.Controls)...)
	return []string{
		key.Name(), number(key.Ready), number(key.Running), age(key.Ready, key.OldestAge), strings.Join(notes, "; "),
	}
}

func (a *app) showKeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "show GROUP:KEY", Short: "Show one key: its backlog, order, pause, limit, breaker and window",
		Args: arguments(1, 1), Example: "  jobmill keys show tenant:acme", ValidArgsFunction: a.completing(keyNames),
	}
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		scope, err := parseKey(args[0])
		if err != nil || scope.Key == "" {
			return errors.New(`write the key as GROUP:KEY, such as tenant:acme; "jobmill keys list" shows them`)
		}
		list, err := operate.Keys(ctx, q, scope)
		if err != nil {
			return err
		}
		key := list.Keys[0]
		if a.json {
			return a.printJSON(key)
		}
		a.table(keyFacts(key))
		switch {
		case key.Blocked():
			a.notef(`Retry, cancel or delete its first job to let the others go on; see "jobmill jobs show %v".`, key.First)
		case key.Held != "":
			a.noteHolds(ctx, q, scope)
		case key.Ready+key.Running == 0 && !key.Ordered():
			a.notef(`No job of this key is ready or running. "jobmill jobs list --key" finds its others, if it has any.`)
		}
		return nil
	})
}

func keyFacts(key operate.Key) facts {
	f := facts{{"Key", key.Name()}, {"Ready", number(key.Ready)}, {"Running", number(key.Running)}}
	f.add(key.Ready > 0, "Oldest", age(key.Ready, key.OldestAge))
	f.add(len(key.Kinds) > 0, "Kinds", strings.Join(key.Kinds, ", "))
	f.add(key.Ordered(), "First in order", fmt.Sprintf("%v, which is %v", key.First, key.FirstState))
	f.add(key.Ordered(), "Ready behind it", number(key.Behind))
	f.add(key.Held != "", "Not starting", key.Held)
	f.add(key.AtLimit != "", "Not starting", key.AtLimit)
	f.add(key.Limit != queue.Limit{}, "Limit", describeLimit(key.Limit))
	f.add(key.Breaker != queue.Breaker{}, "Breaker", describeBreaker(key.Breaker))
	f.add(key.Failures > 0, "Failures in a row", number(key.Failures))
	f.add(!key.Window.IsZero(), "Window", key.Window.String())
	return f
}

func keyNames(ctx context.Context, q *queue.Queue) ([]string, error) {
	list, err := operate.Keys(ctx, q, queue.Scope{})
	if err != nil {
		return nil, err
	}
	// A shell prints its completions as they are, so a key with control characters is not offered.
	names := namesOf(list.Keys, operate.Key.Name)
	return slices.DeleteFunc(names, func(name string) bool { return redact.SpellOut(name, "") != name }), nil
}
