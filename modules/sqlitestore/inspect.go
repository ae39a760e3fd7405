package sqlitestore

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
)

type countedStream struct {
	*stream
	counts [queue.Expired + 1]int // By state.
}

// counted returns the prefix's streams, in order.
func (t *txn) counted() (streams []countedStream) {
	for row := range t.rows(`SELECT id, waiting, scheduled, ready, running, succeeded, failed, cancelled, expired, queue, kind
		FROM jobmill_stream WHERE +prefix = ? ORDER BY queue, kind`, t.prefix) {
		s := countedStream{stream: t.remember(&stream{id: row.ColumnInt64(0), prefix: t.prefix, queue: queue.WithoutPrefix(row.ColumnText(9)), kind: row.ColumnText(10)})}
		for state := queue.Waiting; state <= queue.Expired; state++ {
			s.counts[state] = row.ColumnInt(int(state))
		}
		streams = append(streams, s)
	}
	return streams
}

// Streams implements [queue.Reader].
func (s *Store) Streams(ctx context.Context, prefix string) ([]queue.Stream, error) {
	return view(ctx, s, prefix, func(t *txn) (streams []queue.Stream) {
		for _, s := range t.counted() {
			stream := queue.Stream{Queue: s.queue, Kind: s.kind, Counts: queue.Counts{}}
			for state := queue.Waiting; state <= queue.Expired; state++ {
				stream.Counts[state] = s.counts[state]
			}
			if s.counts[queue.Ready] > 0 {
				oldest, _ := t.number(`SELECT min(
					coalesce((SELECT min(head) FROM jobmill_lane WHERE limit_key = '' AND stream = ?1), ?2),
					coalesce((SELECT at FROM jobmill_job `+inState+`state = 3 AND stream = ?1 ORDER BY at LIMIT 1), ?2))`, s.id, t.now)
				stream.OldestAge = t.since(oldest)
			}
			streams = append(streams, stream)
		}
		return streams
	})
}

// Failures implements [queue.Reader].
func (s *Store) Failures(ctx context.Context, prefix string, limit int) ([]queue.FailureGroup, error) {
	return view(ctx, s, prefix, func(t *txn) (groups []queue.FailureGroup) {
		for row := range t.rows(`SELECT failure, jobs, (SELECT job FROM jobmill_failure WHERE prefix = g.prefix AND failure = g.failure ORDER BY at DESC, job DESC LIMIT 1)
			FROM jobmill_failure_group g WHERE prefix = ? ORDER BY jobs DESC LIMIT +?`, prefix, limit) {
			if latest := t.jobAt(row.ColumnInt64(2)); latest != nil {
				groups = append(groups, queue.FailureGroup{ID: queue.FailureID(row.ColumnInt64(0)), Count: row.ColumnInt(1), Latest: t.public(latest, false)})
			}
		}
		return groups
	})
}

// Nodes implements [queue.Reader].
func (s *Store) Nodes(ctx context.Context, prefix string) ([]queue.Node, error) {
	return view(ctx, s, prefix, func(t *txn) (nodes []queue.Node) {
		running := map[int64]int{}
		for row := range t.rows(`SELECT worker FROM jobmill_job ` + inState + `state = 4`) {
			running[row.ColumnInt64(0)]++
		}
		for row := range t.rows(`SELECT id, started, token, expires, profile FROM jobmill_worker WHERE prefix = ? ORDER BY started, id`, prefix) {
			node := queue.Node{ID: queue.WorkerID(row.ColumnInt64(0)), Running: running[row.ColumnInt64(0)],
				StartedAt: timeOf(row.ColumnInt64(1)), SeenAt: timeOf(row.ColumnInt64(2)), Live: row.ColumnInt64(3) > t.now}
			t.fail(json.Unmarshal(row.ColumnRawBlob(4), &node.Profile))
			nodes = append(nodes, node)
		}
		return nodes
	})
}

// History implements [queue.Reader].
func (s *Store) History(ctx context.Context, prefix string, span time.Duration) (minutes []queue.Minute, now time.Time, err error) {
	err = s.read(ctx, prefix, func(t *txn) {
		now = timeOf(t.now)
		for row := range t.rows(`SELECT minute, started, min(waited * 1e9, 9e18), succeeded, retried, failed FROM jobmill_history
			WHERE prefix = ? AND minute > ? ORDER BY minute`, prefix, t.now-span.Microseconds()) {
			minutes = append(minutes, queue.Minute{At: timeOf(row.ColumnInt64(0)), Started: row.ColumnInt(1), Waited: time.Duration(row.ColumnInt64(2)),
				Succeeded: row.ColumnInt(3), Retried: row.ColumnInt(4), Failed: row.ColumnInt(5)})
		}
	})
	return minutes, now, err
}

// Prefixes implements [queue.Reader].
func (s *Store) Prefixes(ctx context.Context) ([]string, error) {
	return view(ctx, s, "", func(t *txn) (prefixes []string) {
		for row := range t.rows(`SELECT DISTINCT prefix FROM jobmill_stream ORDER BY prefix`) {
			prefixes = append(prefixes, row.ColumnText(0))
		}
		return prefixes
	})
}
