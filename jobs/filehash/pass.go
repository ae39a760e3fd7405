package main

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/host"
	"github.com/jobmill/jobmill/modules/loop"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// pass brings the manifest up to date once.
type pass struct {
	tree     *tree
	manifest *manifest
	queue    *queue.Queue
	once     bool
	streams  host.Streams
	database *database
	hasher   *hasher

	changed  []change
	enqueued int
}

// changesAtOnce is how many files get their jobs in one transaction.
const changesAtOnce = 4 * rowsAtOnce

// change is a file that needs a job, as far as the manifest showed when the pass began.
type change struct {
	path    string
	stamp   string
	kind    queue.Kind[hashJob]
	seenJob string // The job that its row named then.
}

func newPass(t *tree, m *manifest, q *queue.Queue, d *database, h *hasher, arguments loop.Arguments, streams host.Streams) *pass {
	return &pass{tree: t, manifest: m, queue: q, once: arguments.Once, streams: streams, database: d, hasher: h}
}

func (p *pass) Run(ctx context.Context) error {
	began := time.Now()
	p.changed, p.enqueued = nil, 0
	w := newWalker(ctx, p.tree, p.skipper())
	defer w.stop()
	// A row that is newer than the walk would pass for that of a file which is gone. So the walk runs beside the load
	// only on SQLite, where a query sees the rows as they were at its start.
	var begun func()
	if p.manifest.embedded {
		begun = w.start
	}
	rows, err := p.manifest.load(ctx, begun)
	if err != nil {
		return err
	}
	resumed, err := p.unfinishedJobs(ctx) // This comes after the load, so that it counts the job of each row that waits.
	if err != nil {
		return err
	}
	gone := byPath(rows)
	changes, err := p.scan(ctx, w, gone, resumed > 0)
	if err != nil {
		return err
	}
	if err := p.forget(ctx, gone); err != nil {
		return err
	}
	jobs := resumed + p.enqueued
	if resumed+changes+len(gone) > 0 {
		rows, err = p.awaitManifest(ctx, jobs)
		if err != nil {
			return err
		}
	}
	return p.report(summary{
		rows: rows, failures: w.unreadable, jobs: jobs, forgotten: len(gone), took: time.Since(began),
	})
}

// awaitManifest returns the manifest once no row waits for a job that can still fill it.
// Other processes may add jobs at any time, so only a row that has outlasted a whole wait is given up.
func (p *pass) awaitManifest(ctx context.Context, jobs int) ([]row, error) {
	var earlier map[string]entry
	for {
		if err := p.awaitJobs(ctx, jobs); err != nil {
			return nil, err
		}
		rows, err := p.manifest.load(ctx, nil)
		unsettled := slices.ContainsFunc(rows, func(r row) bool { return r.pending() && r.entry != earlier[r.path] })
		if err != nil || !unsettled {
			return rows, err
		}
		earlier = byPath(rows)
	}
}

// scan enqueues a job for each file that needs one, and takes the files that it finds out of known.
func (p *pass) scan(ctx context.Context, w *walker, known map[string]entry, resuming bool) (changes int, _ error) {
	err := w.each(func(f file) error {
		e := known[f.path]
		delete(known, f.path)
		stamp := f.stamp.String()
		if e.stamp == stamp && (e.hash != "" || e.pending() && resuming) {
			return nil
		}
		changes++
		p.changed = append(p.changed, change{f.path, stamp, kindFor(f.stamp), e.job})
		if len(p.changed) < changesAtOnce {
			return nil
		}
		return p.enqueueChanged(ctx)
	})
	if err != nil {
		return 0, err
	}
	return changes, p.enqueueChanged(ctx)
}

// skipper returns a function that reports whether a file is one that this process writes.
func (p *pass) skipper() func(path string, info fs.FileInfo) bool {
	outputs := outputFiles(p.streams.Stdout, p.streams.Stderr)
	return func(path string, info fs.FileInfo) bool {
		return p.database.owns(path) || slices.ContainsFunc(outputs, func(output fs.FileInfo) bool { return os.SameFile(info, output) })
	}
}

// outputFiles returns the files that output is redirected to. A manifest cannot hold its own hash.
func outputFiles(streams ...io.Writer) (files []fs.FileInfo) {
	for _, stream := range streams {
		if file, ok := stream.(*os.File); ok {
			if info, err := file.Stat(); err == nil {
				files = append(files, info)
			}
		}
	}
	return files
}

// enqueueChanged marks rows and enqueues their jobs in one transaction, so a crash leaves both or neither.
func (p *pass) enqueueChanged(ctx context.Context) error {
	changed := p.changed
	if len(changed) == 0 {
		return nil
	}
	p.changed = nil
	return p.manifest.update(ctx, func(tx *sql.Tx) error {
		var specs []queue.Spec
		for some := range slices.Chunk(changed, rowsAtOnce) {
			more, err := p.expect(ctx, tx, some)
			if err != nil {
				return err
			}
			specs = append(specs, more...)
		}
		if len(specs) == 0 {
			return nil
		}
		p.enqueued += len(specs)
		_, err := p.queue.EnqueueTx(ctx, tx, specs...)
		return err
	})
}

// expect gives files rows that wait for new jobs, and returns those jobs for the caller to enqueue.
func (p *pass) expect(ctx context.Context, tx *sql.Tx, changed []change) (specs []queue.Spec, _ error) {
	paths := make([]string, len(changed))
	for i, c := range changed {
		paths[i] = c.path
	}
	present, err := p.manifest.find(ctx, tx, paths)
	if err != nil {
		return nil, err
	}
	var old []string
	var expected []row
	on := queue.On(p.tree.queue())
	for _, c := range changed {
		e, exists := present[c.path]
		if e.stamp == c.stamp && (e.hash != "" || e.job != c.seenJob) {
			continue // Another process has come first.
		}
		if exists {
			old = append(old, c.path)
		}
		spec := c.kind.Job(hashJob{escape(c.path)}, on)
		specs = append(specs, spec)
		expected = append(expected, row{c.path, entry{job: spec.ID().String(), stamp: c.stamp}})
	}
	return specs, p.manifest.replace(ctx, tx, old, expected)
}

func (p *pass) forget(ctx context.Context, gone map[string]entry) error {
	for paths := range slices.Chunk(slices.Sorted(maps.Keys(gone)), rowsAtOnce) {
		err := p.manifest.update(ctx, func(tx *sql.Tx) error {
			for _, path := range paths {
				if err := p.manifest.forget(ctx, tx, path, gone[path].job); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) unfinishedJobs(ctx context.Context) (int, error) {
	streams, err := p.queue.Streams(ctx)
	unfinished := 0
	for _, stream := range streams {
		if stream.Queue == p.tree.queue() && (stream.Kind == string(hashFile) || stream.Kind == string(hashSmallFile)) {
			unfinished += stream.Counts.Unfinished()
		}
	}
	return unfinished, err
}

// pauseAfter returns how long to wait before the next look at the queue. It starts at a small part of the store's
// own interval between polls, and grows to four such intervals.
func pauseAfter(waits int, poll time.Duration) time.Duration {
	const partsOfPoll, firstParts, mostParts, waitsPerPart = 25, 2, 100, 20
	return poll / partsOfPoll * time.Duration(min(firstParts+waits/waitsPerPart, mostParts))
}

// progressInterval is how often the queue is counted while this process is hashing.
const progressInterval = 200 * time.Millisecond

// pause waits for some time, and then for as long as this process is hashing, up to progressInterval.
// The work cannot be over before that, and a count is costly while many jobs run.
func (p *pass) pause(ctx context.Context, least time.Duration) error {
	for began := time.Now(); ; {
		if err := work.Sleep(ctx, least); err != nil {
			return err
		}
		if p.hasher.busy.Load() == 0 || time.Since(began) >= progressInterval {
			return nil
		}
	}
}

func (p *pass) awaitJobs(ctx context.Context, total int) error {
	progress := newProgress(p.streams.Stderr, total)
	defer progress.clear()
	for waits := 1; ; waits++ {
		left, err := p.unfinishedJobs(ctx)
		if err != nil || left == 0 {
			return err
		}
		progress.show(total - left)
		if err := p.pause(ctx, pauseAfter(waits, p.database.PollInterval())); err != nil {
			return fmt.Errorf("stopped with %d files to go; the same command resumes: %w", left, err)
		}
	}
}
