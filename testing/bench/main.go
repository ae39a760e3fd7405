// Command bench times jobmill through the interfaces that users call, and prints each figure beside its target.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"

	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

func main() {
	ctx := context.Background()
	var err error
	if role := os.Getenv(roleVariable); role != "" {
		err = playChild(ctx, role, os.Args[1:])
	} else {
		err = run(ctx, os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// bench is one run of the command.
type bench struct {
	ctx    context.Context
	load   queuebench.Workload
	runs   int
	shrink int                                      // Divides the sizes of the large cases.
	dir    string                                   // Scratch space.
	server string                                   // A PostgreSQL URL or a SQL Server connection string, or empty for SQLite.
	peers  map[string]map[string]queuebench.Figures // By shape, and then by peer.

	peersFile string
}

// benchCase measures one thing, and returns a row for each of its targets.
type benchCase struct {
	name string
	run  func(*bench) ([]row, error)
}

func run(ctx context.Context, args []string) (err error) {
	b := &bench{ctx: ctx}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.IntVar(&b.load.Jobs, "jobs", 50_000, "jobs to enqueue in bulk and drain")
	flags.IntVar(&b.load.Slots, "slots", 100, "jobs that may run at once")
	flags.IntVar(&b.load.Bytes, "bytes", 150, "length of a job's body")
	flags.IntVar(&b.runs, "runs", 3, "runs to take the median of")
	flags.IntVar(&b.shrink, "shrink", 1, "divide the millions of jobs of the large cases by this")
	flags.StringVar(&b.server, "sqlserver", os.Getenv("SQLSERVER"), "time the four workloads and durable steps on this SQL Server connection string, and nothing else")
	flags.StringVar(&b.server, "postgres", cmp.Or(os.Getenv("POSTGRES"), b.server), "time the four workloads and durable steps on this PostgreSQL URL, and nothing else")
	flags.StringVar(&b.peersFile, "peers", "", "file of other queues' figures: on each line a name, then JSON")
	only := flags.String("only", "", "regular expression that picks cases by name")
	profile := flags.String("cpuprofile", "", "file to write a CPU profile to")
	if err := flags.Parse(args); err != nil {
		return err
	}
	picked, err := regexp.Compile(*only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	if min(b.load.Jobs, b.load.Slots, b.runs, b.shrink) < 1 {
		return errors.New("-jobs, -slots, -runs and -shrink must be 1 or more")
	}
	if b.peers, err = readPeers(b.peersFile); err != nil {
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

	cases := slices.Concat(peerCases(), shapeCases(), processCases(), interfaceCases())
	if b.server != "" {
		cases = peerCases()[:1]
	}
	cases = append(cases, stepCase())
	printRow(os.Stdout, "Case", "Figure", "Target", "")
	for _, c := range cases {
		if picked.MatchString(c.name) {
			err = errors.Join(err, b.runCase(c))
		}
	}
	return err
}

func (b *bench) runCase(c benchCase) (err error) {
	if b.dir, err = os.MkdirTemp("", "jobmill-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	rows, err := c.run(b)
	if errors.Is(err, errSkipped) {
		printRow(os.Stdout, c.name, "not measured", "", err.Error())
		return nil
	}
	if err != nil {
		printRow(os.Stdout, c.name, "not measured", "", "ERROR")
		return fmt.Errorf("%s: %w", c.name, err)
	}
	for _, r := range rows {
		printRow(os.Stdout, r.title, r.figure, r.target, r.verdict)
	}
	return nil
}

// medians takes b.runs runs, and returns the median of each of their figures.
func (b *bench) medians(measure func() ([]float64, error)) ([]float64, error) {
	var runs [][]float64
	for range b.runs {
		figures, err := measure()
		if err != nil {
			return nil, err
		}
		runs = append(runs, figures)
	}
	return mediansOf(runs), nil
}

func mediansOf(runs [][]float64) []float64 {
	medians := make([]float64, len(runs[0]))
	for i := range medians {
		var samples []float64
		for _, run := range runs {
			samples = append(samples, run[i])
		}
		medians[i] = queuebench.Median(samples)
	}
	return medians
}
