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

	changed  []change
	enqueued int
}

// change is a file that needs a job, as far as the manifest showed when the pass began.
type change struct {
	path    string
	stamp   string
	seenJob string // The job that its row named then.
}

func newPass(t *tree, m *manifest, q *queue.Queue, d *database, arguments loop.Arguments, streams host.Streams) *pass {
	return &pass{tree: t, manifest: m, queue: q, once: arguments.Once, streams: streams, database: d}
}

func (p *pass) Run(ctx context.Context) error {
	began := time.Now()
	p.changed, p.enqueued = nil, 0
	entries, err := p.manifest.load(ctx)
	if err != nil {
		return err
	}
	resumed, err := p.unfinishedJobs(ctx) // This comes after the load, so that it counts the job of each row that waits.
	if err != nil {
		return err
	}
	gone := maps.Clone(entries)
	failures, changes, err := p.scan(ctx, gone, resumed > 0)
	if err != nil {
		return err
	}
	if err := p.forget(ctx, gone); err != nil {
		return err
	}
	jobs := resumed + p.enqueued
	if resumed+changes+len(gone) > 0 {
		entries, err = p.awaitManifest(ctx, jobs)
		if err != nil {
			return err
		}
	}
	return p.report(summary{
		entries: entries, failures: failures, jobs: jobs, forgotten: len(gone), took: time.Since(began),
	})
}

// awaitManifest returns the manifest once no row waits for a job that can still fill it.
// Other processes may add jobs at any time, so only a row that has outlasted a whole wait is given up.
func (p *pass) awaitManifest(ctx context.Context, jobs int) (map[string]entry, error) {
	var earlier map[string]entry
	for {
		if err := p.awaitJobs(ctx, jobs); err != nil {
			return nil, err
		}
		entries, err := p.manifest.load(ctx)
		settled := true
		for path, e := range entries {
			settled = settled && (!e.pending() || e == earlier[path])
		}
		if err != nil || settled {
			return entries, err
		}
		earlier = entries
	}
}

// scan enqueues a job for each file that needs one, and takes the files that it finds out of known.
func (p *pass) scan(ctx context.Context, known map[string]entry, resuming bool) (_ []failure, changes int, _ error) {
	outputs := outputFiles(p.streams.Stdout, p.streams.Stderr)
	w := walker{tree: p.tree, visit: func(relative string, info fs.FileInfo) error {
		path := p.tree.osPath(relative)
		if p.database.owns(path) ||
			slices.ContainsFunc(outputs, func(output fs.FileInfo) bool { return os.SameFile(info, output) }) {
			return nil
		}
		e, stamp := known[relative], stampOf(path, info).String()
		delete(known, relative)
		if e.stamp == stamp && (e.hash != "" || e.pending() && resuming) {
			return nil
		}
		changes++
		p.changed = append(p.changed, change{relative, stamp, e.job})
		if len(p.changed) < rowsAtOnce {
			return nil
		}
		return p.enqueueChanged(ctx)
	}}
	if err := w.walk(ctx, "."); err != nil {
		return nil, 0, err
	}
	return w.unreadable, changes, p.enqueueChanged(ctx)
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
		present, err := p.manifest.find(ctx, tx, changed)
		if err != nil {
			return err
		}
		var specs []queue.Spec
		expected := map[string]entry{}
		for _, c := range changed {
			if e := present[c.path]; e.stamp == c.stamp && (e.hash != "" || e.job != c.seenJob) {
				continue // Another process has come first.
			}
			spec := hashFile.Job(hashJob{escape(c.path)}, queue.On(p.tree.queue()))
			specs, expected[c.path] = append(specs, spec), entry{job: spec.ID().String(), stamp: c.stamp}
		}
		if len(specs) == 0 {
			return nil
		}
		if err := p.manifest.expect(ctx, tx, expected); err != nil {
			return err
		}
		p.enqueued += len(specs)
		_, err = p.queue.EnqueueTx(ctx, tx, specs...)
		return err
	})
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
	for _, stream := range streams {
		if stream.Queue == p.tree.queue() && stream.Kind == string(hashFile) {
			return stream.Counts.Unfinished(), nil
		}
	}
	return 0, err
}

// pauseAfter returns how long to wait before the next look at the queue. It starts at a small part of the store's
// own interval between polls, and grows to four such intervals.
func pauseAfter(waits int, poll time.Duration) time.Duration {
	const partsOfPoll, firstParts, mostParts, waitsPerPart = 25, 2, 100, 20
	return poll / partsOfPoll * time.Duration(min(firstParts+waits/waitsPerPart, mostParts))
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
		if err := work.Sleep(ctx, pauseAfter(waits, p.database.PollInterval())); err != nil {
			return fmt.Errorf("stopped with %d files to go; the same command resumes: %w", left, err)
		}
	}
}
