package queue

import (
	"context"
	"time"
)

// Profile is what a worker says about itself.
type Profile struct {
	Name   string   `json:"name"`
	Slots  int      `json:"slots"`
	Queues []string `json:"queues"`
	Kinds  []string `json:"kinds"`
}

// Node is a running worker. [Filter.Node] lists its jobs.
type Node struct {
	ID WorkerID `json:"id,string"`
	Profile
	Running   int           `json:"running"` // For a lost node, it counts the jobs that were rescued from it.
	StartedAt time.Time     `json:"started_at"`
	SeenAt    time.Time     `json:"seen_at"`
	Lease     time.Duration `json:"lease_ns,omitempty"` // No other worker takes its jobs until this long after SeenAt.
	// Live is false once its lease has run out, or its process is known to be gone.
	Live bool `json:"live"`
	// LostAt is when another worker rescued its jobs. Only [Queue.LostNodes] returns such nodes.
	LostAt time.Time `json:"lost_at,omitzero"`
}

// Nodes returns the workers of every process, the oldest first. It always reads the store,
// since on a replica that lags every worker would seem silent.
func (q *Queue) Nodes(ctx context.Context) ([]Node, error) {
	found, err := q.engine.Nodes(ctx, q.engine.Store)
	var nodes []Node
	for _, node := range found {
		nodes = append(nodes, Node{
			ID: node.ID, Profile: Profile(node.Profile), Running: node.Running, Lease: node.Lease,
			StartedAt: node.StartedAt.UTC(), SeenAt: node.SeenAt.UTC(), Live: node.Live && !q.engine.Dead(node.ID),
		})
	}
	return nodes, failed("list nodes", err)
}

// LostNodes returns the workers that died or fell silent within the last day, the latest first.
// A worker that has shut down in good order is not among them.
func (q *Queue) LostNodes(ctx context.Context) ([]Node, error) {
	found, err := q.engine.LostWorkers(ctx)
	var nodes []Node
	for _, node := range found {
		nodes = append(nodes, Node{
			ID: node.ID, Profile: Profile(node.Profile), Running: node.Rescued,
			StartedAt: node.StartedAt.UTC(), SeenAt: node.SeenAt.UTC(), LostAt: node.At.UTC(),
		})
	}
	return nodes, failed("list lost nodes", err)
}
