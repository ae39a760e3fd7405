// Dashbench times each of the dashboard's pages and API reads, and each read command, over a large
// SQLite queue, and measures how much of their rate the workers keep meanwhile.
// It exits with 1 if a target is missed.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/dashboard"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const (
	slowestRead = 100 * time.Millisecond
	leastKept   = 0.9
)

func main() {
	stored := flag.Int("stored", 2_500_000, "jobs to store first")
	drained := flag.Int("drained", 400_000, "jobs in each timed drain")
	rounds := flag.Int("rounds", 5, "drains with and without readers, and the fewest samples of each read")
	tabs := flag.Int("tabs", 20, "open pages, each of which reloads every 2 s")
	file := flag.String("db", "", "a file to fill once and keep; by default a temporary one")
	flag.Parse()
	if err := run(context.Background(), *file, *stored, *drained, *rounds, *tabs); err != nil {
		fmt.Fprintln(os.Stderr, "dashbench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, file string, stored, drained, rounds, tabs int) error {
	if min(stored, drained) < 1000 || min(rounds, tabs) < 1 {
		return errors.New("-stored and -drained must be at least 1000, and -rounds and -tabs at least 1")
	}
	dir, err := os.MkdirTemp("", "jobmill-dashbench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file = cmp.Or(file, filepath.Join(dir, "jobs.db"))
	build := exec.CommandContext(ctx, "go", "build", "-o", dir, "github.com/jobmill/jobmill/cmd/jobmill")
	if output, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("build the command, which needs a checkout as the current directory: %w\n%s", err, output)
	}
	store, err := sqlitestore.Open(ctx, file)
	if err != nil {
		return err
	}
	defer store.Close()
	q, err := queue.New(store, queue.Config{Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}})
	if err != nil {
		return err
	}
	if err := fill(ctx, q, stored); err != nil {
		return err
	}
	handler, err := dashboard.New(q, dashboard.Loopback(dashboard.Operate), dashboard.Config{})
	if err != nil {
		return err
	}
	server := httptest.NewServer(handler)
	defer server.Close()
	reads, err := listReads(ctx, q, server.URL, filepath.Join(dir, "jobmill"), file)
	if err != nil {
		return err
	}

	var kept, keptSearching []float64
	search := pageRead("a search that finds nothing", server.URL+"/jobs?q=no-such-text")
	pace := 2 * time.Second / time.Duration(tabs)
	for range rounds {
		alone, err1 := drain(ctx, q, drained, nil, 0)
		watched, err2 := drain(ctx, q, drained, reads, pace)
		searched, err3 := drain(ctx, q, drained, []*read{search}, 10*time.Second)
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		fmt.Printf("drain: %.0f/s alone, %.0f/s with %d tabs, %.0f/s with one search\n", alone, watched, tabs, searched)
		kept, keptSearching = append(kept, watched/alone), append(keptSearching, searched/alone)
	}

	for slices.ContainsFunc(reads, func(r *read) bool { return len(r.times) < rounds }) {
		if _, err := drain(ctx, q, drained, reads, pace); err != nil {
			return err
		}
	}

	var misses []error
	fmt.Printf("\n%-48s %8s %8s %8s\n", "While workers drain", "median", "worst", "samples")
	for _, r := range append(reads, search) {
		fmt.Printf("%-48s %6.1fms %6.1fms %8d\n",
			r.name, inMilliseconds(median(r.times)), inMilliseconds(slices.Max(r.times)), len(r.times))
		if r != search && median(r.times) > slowestRead {
			misses = append(misses, fmt.Errorf("%s takes over %v", r.name, slowestRead))
		}
	}
	fmt.Printf("\nWorkers keep %.0f%% of their rate with %d tabs open, and %.0f%% in a drain with one search.\n",
		100*median(kept), tabs, 100*median(keptSearching))
	if median(kept) < leastKept {
		misses = append(misses, fmt.Errorf("workers keep less than %.0f%%", 100*leastKept))
	}
	return errors.Join(misses...)
}

func inMilliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

func median[T float64 | time.Duration](samples []T) T {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}
