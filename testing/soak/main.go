//go:build linux

// Command soak runs real workers and producers on one database while it kills, freezes and starves them,
// and checks against a ledger of its own that the queue kept its promises.
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"time"
)

func main() {
	var err error
	if role := os.Getenv(roleVariable); role != "" {
		err = playChild(context.Background(), role)
	} else {
		cfg := config{settle: time.Minute}
		flag.IntVar(&cfg.jobs, "jobs", 100_000, "go on until this many jobs have been accepted,")
		flag.IntVar(&cfg.kills, "kills", 150, "and this many processes killed")
		flag.IntVar(&cfg.padding, "padding", 0, "plain jobs to add for each job of the mix, which makes a long run quicker")
		flag.Uint64Var(&cfg.seed, "seed", 1, "seed of the faults and of the mix of jobs")
		flag.StringVar(&cfg.server, "sqlserver", os.Getenv("SQLSERVER"), "connection string of an empty SQL Server database to use")
		flag.StringVar(&cfg.server, "postgres", cmp.Or(os.Getenv("POSTGRES"), cfg.server), "URL of an empty PostgreSQL database to use")
		flag.IntVar(&cfg.crashes, "crashes", 0, "start a PostgreSQL server, use that, and crash it this many times")
		flag.DurationVar(&cfg.pace, "pace", 40*time.Millisecond, "mean time between faults")
		flag.DurationVar(&cfg.lease, "lease", time.Second, "the workers' lease")
		flag.StringVar(&cfg.plant, "plant", "", "a bug to plant, such as order, to see that the run fails")
		flag.Parse()
		err = soak(context.Background(), cfg, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

type config struct {
	jobs, kills int
	padding     int
	crashes     int // If it is set, the run has a PostgreSQL server of its own.
	seed        uint64
	server      string // A PostgreSQL URL or a SQL Server connection string, or empty for SQLite.
	pace, lease time.Duration
	settle      time.Duration // How long the last jobs may go without progress before they count as stranded.
	plant       string        // A bug for the children's stores to have.
	linger      bool          // Goes on until the ledger has caught something, for up to a minute.
}
