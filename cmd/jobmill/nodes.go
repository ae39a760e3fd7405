package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/jobmill/jobmill/modules/queue"
)

func (a *app) nodesCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "nodes", Short: "List the running workers", Example: "  jobmill nodes --db jobs.db"}
	return a.onQueue(a.withJSON(cmd), func(ctx context.Context, q *queue.Queue, _ []string) error {
		nodes, err := q.Nodes(ctx)
		if err != nil {
			return err
		}
		return printList(a, nodes, "No worker is running.",
			[]string{"ID", "NAME", "STATE", "RUNNING", "QUEUES", "SEEN"}, func(n queue.Node) []string {
				state := "silent"
				if n.Live {
					state = "live"
				}
				return []string{
					fmt.Sprint(n.ID), n.Name, state, fmt.Sprintf("%d/%d", n.Running, n.Slots),
					strings.Join(n.Queues, ", "), localTime(n.SeenAt),
				}
			})
	})
}
