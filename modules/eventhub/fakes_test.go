package eventhub

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work"
)

const keyed = "Endpoint=sb://shop.invalid/;SharedAccessKeyName=k;SharedAccessKey=hunter2"

var errDown = errors.New("down")

// world is a hub and a store on fake time.
type world struct {
	t       *testing.T
	mu      sync.Mutex
	bodies  map[string][]string
	readers map[string]*fakeReader
	changed chan struct{}
	records map[string]record
	saves   int
}

type record struct {
	owner   string
	at      position
	version int
	written time.Time
}

func (r record) etag() string {
	if r.version == 0 {
		return ""
	}
	return strconv.Itoa(r.version)
}

// newWorld has the given partitions, each with events whose bodies count from 0.
func newWorld(t *testing.T, partitions, events int) *world {
	w := &world{
		t: t, bodies: map[string][]string{}, readers: map[string]*fakeReader{}, changed: make(chan struct{}),
		records: map[string]record{},
	}
	for p := range partitions {
		w.bodies[strconv.Itoa(p)] = nil
		for n := range events {
			w.send(strconv.Itoa(p), strconv.Itoa(n))
		}
	}
	return w
}

// change runs fn under the lock, and wakes the readers.
func (w *world) change(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
	close(w.changed)
	w.changed = make(chan struct{})
}

func (w *world) send(partition string, bodies ...string) {
	w.change(func() { w.bodies[partition] = append(w.bodies[partition], bodies...) })
}

// checkpointed returns the sequence number of a partition's checkpoint, or -1.
func (w *world) checkpointed(partition string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if at := w.records["checkpoint"+partition].at; at.hasSequence {
		return int(at.sequence)
	}
	return -1
}

// node is a running consumer, and its way to the world.
type node struct {
	*world
	*Consumer
	stop                         func()
	noStore, noHub, losesReplies atomic.Bool
}

func start[T any](
	w *world, create func(work.Handler[T], Config) (*Consumer, error), cfg Config, handler work.Handler[T],
) *node {
	cfg.ConnectionString, cfg.EventHubName, cfg.Checkpoints = keyed, "orders", &container.Client{}
	cfg.Telemetry.Logger = slog.New(slog.DiscardHandler)
	c, err := create(handler, cfg)
	require.NoError(w.t, err)
	n := &node{world: w, Consumer: c}
	c.hub, c.store = n, n
	ctx, cancel := context.WithCancel(w.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(w.t, c.Run(ctx)) })
	n.stop = func() { cancel(); running.Wait() }
	w.t.Cleanup(n.stop)
	return n
}

func (n *node) partitions(context.Context) (ids []string, _ error) {
	n.change(func() { ids = slices.Collect(maps.Keys(n.bodies)) })
	return ids, nil
}

type fakeReader struct {
	*node
	partition string
	next      int
}

func (n *node) open(_ context.Context, partition string, after position) (reader, error) {
	if n.noHub.Load() {
		return nil, errDown
	}
	r := &fakeReader{node: n, partition: partition}
	if after.hasSequence {
		r.next = int(after.sequence)
	}
	n.change(func() { n.readers[partition] = r })
	return r, nil
}

func (r *fakeReader) receive(ctx context.Context) (*Event, error) {
	for ctx.Err() == nil {
		r.world.mu.Lock()
		bodies, current, changed := r.bodies[r.partition], r.readers[r.partition], r.changed
		r.world.mu.Unlock()
		switch {
		case r.noHub.Load():
			return nil, errDown
		case current != r:
			return nil, ErrPartitionLost
		case r.next < len(bodies):
			r.next++
			return &Event{
				Partition: r.partition, SequenceNumber: int64(r.next - 1), Offset: strconv.Itoa(r.next - 1),
				Body: []byte(bodies[r.next-1]),
			}, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

func (r *fakeReader) bounds(context.Context) (first, last int64, _ error) {
	r.change(func() { last = int64(len(r.bodies[r.partition]) - 1) })
	return 0, last, nil
}

func (r *fakeReader) createdAt(context.Context) (time.Time, error) { return time.Time{}, nil }

// reach hangs, as a store behind a dead network does.
func (n *node) reach(ctx context.Context) error {
	if n.noStore.Load() {
		<-ctx.Done()
	}
	return ctx.Err()
}

func (n *node) owners(ctx context.Context) (map[string]ownership, error) {
	owners, err := map[string]ownership{}, n.reach(ctx)
	n.change(func() {
		for id := range n.bodies {
			r := n.records["owner"+id]
			owners[id] = ownership{r.owner, r.etag(), time.Since(r.written)}
		}
	})
	return owners, err
}

func (n *node) checkpoint(ctx context.Context, partition string) (_ position, _ string, err error) {
	var r record
	err = n.reach(ctx)
	n.change(func() { r = n.records["checkpoint"+partition] })
	return r.at, r.etag(), err
}

func (n *node) claim(ctx context.Context, partition, owner, version string) error {
	_, err := n.write(ctx, "owner"+partition, record{owner: owner}, version)
	return err
}

func (n *node) save(ctx context.Context, partition string, at position, version string) (string, error) {
	return n.write(ctx, "checkpoint"+partition, record{at: at}, version)
}

func (n *node) write(ctx context.Context, name string, r record, version string) (_ string, err error) {
	if err := n.reach(ctx); err != nil {
		return "", err
	}
	n.change(func() {
		old := n.records[name]
		if old.etag() != version || n.losesReplies.Load() { // After a lost reply, the SDK's retry conflicts with the first write.
			err = errConflict
		}
		if old.etag() == version {
			assert.GreaterOrEqual(n.t, r.at.sequence, old.at.sequence, "a checkpoint moved back")
			r.version, r.written = old.version+1, time.Now()
			n.records[name] = r
			if r.at.hasSequence {
				n.saves++
			}
		}
	})
	return r.etag(), err
}

// journal is a list that handlers share.
type journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

func (j *journal[T]) add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

func (j *journal[T]) all() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}
