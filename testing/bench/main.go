// Command bench times jobmill through the interfaces that users call, and prints each figure beside its target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if part := os.Getenv(childVariable); part != "" {
		err = playChild(ctx, part)
	} else {
		err = run(ctx, os.Args[1:])
	}
	stop()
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
	shrink int // It divides the sizes of the large cases.
	picked *regexp.Regexp
	peers  *peers

	server server // The one whose cases are running.
	dir    string // Scratch space for the case that is running.
}

// benchCase measures one thing, and returns a row for each of its targets.
type benchCase struct {
	name string
	run  func(*bench) ([]row, error)
}

// options is the flags that only the start of a run needs.
type options struct {
	postgres, sqlserver string
	parts               []string
	profile             string
}

func (b *bench) parse(args []string) (o options, err error) {
	b.peers = &peers{}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.IntVar(&b.load.Jobs, "jobs", 50_000, "jobs to enqueue in bulk and drain")
	flags.IntVar(&b.load.Slots, "slots", 100, "jobs that may run at once")
	flags.IntVar(&b.load.Bytes, "bytes", 150, "length of a job's body")
	flags.IntVar(&b.runs, "runs", 3, "runs to take the median of")
	flags.IntVar(&b.shrink, "shrink", 1, "divide the millions of jobs, and the minutes, of the large cases by this")
	flags.StringVar(&o.postgres, "postgres", os.Getenv("POSTGRES"), "URL of a PostgreSQL database to use in place of a new server")
	flags.StringVar(&o.sqlserver, "sqlserver", os.Getenv("SQLSERVER"), "time only the first workloads, on this SQL Server database")
	flags.StringVar(&b.peers.program, "measure", "", "program that times the peers and prints their figures, to take turns with")
	flags.StringVar(&o.profile, "cpuprofile", "", "file to write a CPU profile to")
	peersFile := flags.String("peers", "", "file of the peers' figures: on each line a name, then JSON")
	parts := flags.String("parts", "sqlite,postgres,other", "which tables to print")
	only := flags.String("only", "", "regular expression that picks cases by name")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if min(b.load.Jobs, b.load.Slots, b.runs, b.shrink) < 1 {
		return o, errors.New("-jobs, -slots, -runs and -shrink must be 1 or more")
	}
	o.parts = strings.Split(*parts, ",")
	for _, part := range o.parts {
		if !slices.Contains([]string{"sqlite", "postgres", "other"}, part) {
			return o, fmt.Errorf("-parts has %q; use any of sqlite, postgres and other", part)
		}
	}
	b.picked, err = regexp.Compile(*only)
	if err != nil {
		return o, fmt.Errorf("-only: %w", err)
	}
	return o, b.peers.readFile(*peersFile)
}

func run(ctx context.Context, args []string) error {
	b := &bench{ctx: ctx}
	o, err := b.parse(args)
	if err != nil {
		return err
	}
	if o.profile != "" {
		file, err := os.Create(o.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	if o.sqlserver != "" {
		return b.runTable("On SQL Server", server{kind: onSQLServer, address: o.sqlserver}, peerCases()[:1])
	}
	queueCases := slices.Concat(peerCases(), backlogCases(), shapeCases(), latencyCases(), processCases())
	if slices.Contains(o.parts, "sqlite") {
		err = b.runTable("On SQLite", server{kind: onSQLite}, queueCases)
	}
	if slices.Contains(o.parts, "postgres") {
		err = errors.Join(err, b.runOnPostgres(o.postgres, slices.Concat(queueCases, postgresCases())))
	}
	if slices.Contains(o.parts, "other") {
		err = errors.Join(err, b.runTable("Other interfaces", server{kind: onSQLite}, interfaceCases()))
	}
	return err
}

func (b *bench) runOnPostgres(address string, cases []benchCase) error {
	const title = "On PostgreSQL"
	if address == "" {
		own, remove, err := startPostgres(b.ctx)
		if err != nil {
			printHeading(title)
			printRow(row{title: "Every case", figure: "not measured", verdict: "install PostgreSQL's server, or set POSTGRES"})
			return err
		}
		defer remove()
		address = own
	}
	return b.runTable(title, server{kind: onPostgres, address: address}, cases)
}

func (b *bench) runTable(title string, on server, cases []benchCase) (err error) {
	b.server = on
	printHeading(title)
	for _, c := range cases {
		if b.picked.MatchString(c.name) && b.ctx.Err() == nil {
			err = errors.Join(err, b.runCase(c))
		}
	}
	return errors.Join(err, b.ctx.Err())
}

func (b *bench) runCase(c benchCase) (err error) {
	b.dir, err = os.MkdirTemp("", "jobmill-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(b.dir)
	rows, err := c.run(b)
	if errors.Is(err, errSkipped) {
		printRow(row{title: c.name, figure: "not measured", verdict: err.Error()})
		return nil
	}
	if err != nil {
		printRow(row{title: c.name, figure: "not measured", verdict: "ERROR"})
		return fmt.Errorf("%s: %w", c.name, err)
	}
	for _, r := range rows {
		printRow(r)
	}
	return nil
}

// shrunk returns the size of a large case, and its title with a mark if that is not the full size.
func (b *bench) shrunk(size int, title string) (int, string) {
	if b.shrink > 1 {
		title += fmt.Sprintf(" (÷%d)", b.shrink)
	}
	return size / b.shrink, title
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
	medians := make([]float64, len(runs[0]))
	for i := range medians {
		var samples []float64
		for _, run := range runs {
			samples = append(samples, run[i])
		}
		medians[i] = queuebench.Median(samples)
	}
	return medians, nil
}
