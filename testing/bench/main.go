// Command bench times jobmill through its public API, and prints each figure beside its target.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime/pprof"
)

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	var load workload
	flags.IntVar(&load.jobs, "jobs", 50_000, "jobs to enqueue in bulk and drain")
	flags.IntVar(&load.slots, "slots", 100, "jobs that may run at once")
	flags.IntVar(&load.bytes, "bytes", 150, "length of a job's body")
	runs := flags.Int("runs", 3, "runs to take the median of")
	peersFile := flags.String("peers", "", "file of other queues' figures: on each line a name, then JSON")
	profile := flags.String("cpuprofile", "", "file to write a CPU profile to")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if min(load.jobs, load.slots, *runs) < 1 {
		return fmt.Errorf("-jobs, -slots and -runs must be 1 or more")
	}
	peers, err := readPeers(*peersFile)
	if err != nil {
		return err
	}
	if *profile != "" {
		file, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	ours, err := medians(*runs, func() (figures, error) { return load.measure(ctx) })
	if err != nil {
		return err
	}
	return printAgainstPeers(os.Stdout, load, ours, peers)
}
