package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/operate"
)

// subject is what a group of commands steers: queues, kinds or keys.
type subject struct {
	group   string // The command that holds the others, such as "queues".
	noun    string
	form    string // How the argument is shown in help.
	example string
	parse   func(name string) (queue.Scope, error)
	names   func(context.Context, *queue.Queue) ([]string, error)
}

func queueSubject() subject {
	return subject{
		group: "queues", noun: "queue", form: "[QUEUE]", example: "mail", names: operate.QueueNames,
		parse: func(name string) (queue.Scope, error) { return queue.Scope{Queue: name}, nil },
	}
}

func kindSubject() subject {
	return subject{
		group: "kinds", noun: "kind", form: "KIND", example: "resize", names: operate.KindNames,
		parse: func(name string) (queue.Scope, error) { return queue.Scope{Kind: name}, nil },
	}
}

func keySubject() subject {
	return subject{
		group: "keys", noun: "key", form: "GROUP[:KEY]", example: "tenant:acme", names: keyNames, parse: parseKey,
	}
}

// parseKey refuses "group:", so that a script's unset variable cannot widen a change to the whole group.
func parseKey(name string) (queue.Scope, error) {
	group, key, hasKey := strings.Cut(name, ":")
	if group == "" || hasKey && key == "" {
		return queue.Scope{}, errors.New("write a key as GROUP:KEY, such as tenant:acme, or name a whole GROUP")
	}
	return queue.Scope{Group: group, Key: key}, nil
}

// examples writes the same command once for each set of flags.
func (s subject) examples(verb string, flags ...string) string {
	lines := make([]string, len(flags))
	for i, flag := range flags {
		lines[i] = strings.TrimRight(fmt.Sprintf("  jobmill %s %s %s %s", s.group, verb, s.example, flag), " ")
	}
	return strings.Join(lines, "\n")
}

type scopeAction func(ctx context.Context, q *queue.Queue, scope queue.Scope) error

// onScope makes cmd run action on the queue, kind, group or key that it is given, unless the name may be mistyped.
// The commands for queues also take any other scope by flags.
func (a *app) onScope(s subject, cmd *cobra.Command, action scopeAction) *cobra.Command {
	cmd.Use += " " + s.form
	cmd.Args, cmd.ValidArgsFunction = arguments(1, 1), a.completing(s.names)
	isNew := cmd.Flags().Bool("new", false, "accept a name that has had no job yet")
	var flagged queue.Scope
	if s.group == queueSubject().group {
		cmd.Args = arguments(0, 1)
		cmd.Flags().StringVar(&flagged.Kind, "kind", "", "this kind, in place of a queue")
		cmd.Flags().StringVar(&flagged.Group, "group", "", "each key of this group, in place of a queue")
		cmd.Flags().StringVar(&flagged.Key, "key", "", "with --group, this key alone")
		completeFlag(cmd, "kind", a.completing(operate.KindNames))
	}
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, args []string) error {
		scope, err := readScope(s, cmd, args, flagged)
		if err != nil {
			return usageError(cmd, err)
		}
		if !*isNew {
			err = operate.CheckKnown(ctx, q, scope)
		}
		if errors.Is(err, operate.ErrUnknownName) {
			return fmt.Errorf("%w; add --new for one that has had no job yet", err)
		}
		if err != nil {
			return err
		}
		return action(ctx, q, scope)
	})
}

func readScope(s subject, cmd *cobra.Command, args []string, flagged queue.Scope) (queue.Scope, error) {
	name := strings.Join(args, "")
	byKind := flagged.Kind != "" && flagged == queue.Scope{Kind: flagged.Kind}
	byGroup := flagged.Group != "" && flagged.Kind == ""
	switch {
	case cmd.Flags().Changed("key") && flagged.Key == "":
	case name != "" && flagged == queue.Scope{}:
		return s.parse(name)
	case name == "" && (byKind || byGroup):
		return flagged, nil
	}
	if cmd.Flags().Lookup("kind") == nil {
		return flagged, fmt.Errorf("name a %s", s.noun)
	}
	return flagged, errors.New("name a queue, a --kind, or a --group with or without a --key")
}
