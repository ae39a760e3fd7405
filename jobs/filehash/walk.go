package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
)

// The walk hands over its files in batches, and gets only so many batches ahead of their use.
const filesInBatch, batchesAhead = 250, 1024

// file is a regular file that the walk has found.
type file struct {
	path  string // It is relative to the tree, with slashes.
	stamp stamp
}

// walker finds the regular files of a tree, with a goroutine for each processor.
type walker struct {
	start func() // It begins the walk, unless that has begun.
	stop  func() // It ends the walk, and waits for that.

	skips   func(path string, info fs.FileInfo) bool
	group   *errgroup.Group
	batches chan []file

	mu sync.Mutex // It guards unreadable during the walk.
	// These are complete once batches is closed.
	unreadable []failure
	err        error
}

func newWalker(ctx context.Context, t *tree, skips func(string, fs.FileInfo) bool) *walker {
	ctx, cancel := context.WithCancel(ctx)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	w := &walker{skips: skips, group: group, batches: make(chan []file, batchesAhead)}
	var walking sync.WaitGroup
	w.start = sync.OnceFunc(func() {
		walking.Go(func() {
			defer close(w.batches)
			group.Go(func() error { return w.walk(ctx, t.root, "") })
			w.err = group.Wait()
			slices.SortFunc(w.unreadable, func(a, b failure) int { return strings.Compare(a.path, b.path) })
		})
	})
	w.stop = func() {
		cancel()
		walking.Wait()
	}
	return w
}

// each calls visit for every file, until that fails.
func (w *walker) each(visit func(file) error) error {
	w.start()
	for batch := range w.batches {
		for _, f := range batch {
			if err := visit(f); err != nil {
				return err
			}
		}
	}
	return w.err
}

func (w *walker) handOver(ctx context.Context, batch []file) error {
	select {
	case w.batches <- batch:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// walk goes through a directory, given its path for the operating system and its path within the tree.
func (w *walker) walk(ctx context.Context, directory, relative string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	entries, err := os.ReadDir(directory)
	if err != nil && relative == "" {
		// Forgetting every file would turn an unmounted disk into a full rehash.
		return fmt.Errorf("read -Directory: %w", err)
	}
	w.note(relative, err)
	if relative != "" {
		relative += "/"
	}
	if !os.IsPathSeparator(directory[len(directory)-1]) {
		directory += string(filepath.Separator)
	}
	if err := w.addFiles(ctx, entries, directory, relative); err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir() {
			continue
		}
		descend := func() error { return w.walk(ctx, directory+entry.Name(), relative+entry.Name()) }
		if w.group.TryGo(descend) {
			continue
		}
		if err := descend(); err != nil {
			return err
		}
	}
	return nil
}

// addFiles stamps the regular files among a directory's entries. Both of its paths are ready for a name to be added.
func (w *walker) addFiles(ctx context.Context, entries []fs.DirEntry, directory, relative string) error {
	describe := fs.DirEntry.Info
	// In an open directory, the system finds a file without going through its whole path.
	if root, err := os.OpenRoot(directory); err == nil {
		defer root.Close()
		describe = func(entry fs.DirEntry) (fs.FileInfo, error) { return root.Lstat(entry.Name()) }
	}
	for some := range slices.Chunk(entries, filesInBatch) {
		batch := make([]file, 0, len(some))
		for _, entry := range some {
			if !entry.Type().IsRegular() {
				continue
			}
			path, name := directory+entry.Name(), relative+entry.Name()
			info, err := describe(entry)
			w.note(name, err)
			if err == nil && !w.skips(path, info) {
				batch = append(batch, file{name, stampOf(path, info)})
			}
		}
		if err := w.handOver(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) note(relative string, err error) {
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.unreadable = append(w.unreadable, failure{relative, reasonOf(err)})
	}
}
