//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/jobmill/jobmill/modules/pgstore"
	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/testing/testenv"
)

// driver starts the children, harms them and watches the database.
type driver struct {
	config
	out                     io.Writer
	database, childDatabase string
	proxy                   *testenv.Proxy   // Nil on SQLite.
	cluster                 *testenv.Cluster // Nil unless the run has a server of its own.
	serverUp                sync.RWMutex     // A crash locks it, so that the driver's own reads need not ride one out.
	store                   store
	q, flows                *queue.Queue
	ledger                  *ledger
	random                  *rand.Rand

	children []*process
	lives    int64
	done     map[string]int // Faults, by name.
	undoing  sync.WaitGroup
}

func soak(ctx context.Context, cfg config, out io.Writer) error {
	dir, err := os.MkdirTemp("", "jobmill-soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	d := &driver{config: cfg, out: out, ledger: newLedger(), random: rand.New(rand.NewPCG(cfg.seed, 0)), done: map[string]int{}}
	d.database, d.childDatabase = filepath.Join(dir, "jobs.db"), filepath.Join(dir, "jobs.db")
	if cfg.crashes > 0 {
		// A crash wipes the counts by which autovacuum chooses tables, so it must look between any two.
		// It also loses the list of free pages that no checkpoint has saved, so a small log makes those frequent.
		d.cluster, err = testenv.NewCluster(ctx, "autovacuum_naptime=1s", "max_wal_size=48MB")
		if err != nil {
			return err
		}
		defer func() { _ = d.cluster.Remove() }() // The verdict matters more.
		d.server = d.cluster.URL
	}
	if d.server != "" {
		proxy := testenv.ProxySQLServer
		if pgstore.IsConnectionString(d.server) {
			proxy = testenv.ProxyPostgres
		}
		d.proxy, d.childDatabase, err = proxy(d.server)
		if err != nil {
			return err
		}
		defer d.proxy.Close()
		d.database = d.server
	}
	d.store, d.q, err = openQueue(ctx, d.database, cfg.plant)
	if err != nil {
		return err
	}
	defer d.store.Close()

	began := time.Now()
	stored, err := d.run(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, d.ledger.auditFlows())
	verdict := d.ledger.audit(stored)
	fmt.Fprintf(out, "%d jobs accepted in %v, %d ticks, %d runs repeated after a fault; faults: %v\n",
		d.ledger.accepted, time.Since(began).Round(time.Second), len(d.ledger.ticks), d.ledger.reruns, d.done)
	for _, name := range seriesNames() {
		before, after, _ := d.ledger.growth(name)
		fmt.Fprintf(out, "%s: peak %d in the first half, %d in the second\n", name, before, after)
	}
	return verdict
}

// run returns the number of successes that the queue has stored.
func (d *driver) run(ctx context.Context) (stored int, err error) {
	_, err = d.store.DB().ExecContext(ctx, `CREATE TABLE soak_effect (n bigint NOT NULL)`)
	err = errors.Join(err, d.createTurns(ctx), d.prepareFlows(ctx),
		d.q.SetRetention(ctx, queue.Succeeded, time.Second),
		d.q.SetLimit(ctx, queue.Scope{Group: "tenant"}, queue.Limit{Concurrency: tenantLimit}),
		tick.Recur(ctx, d.q, "tick", queue.Recurrence{Cron: "* * * * * *", Seconds: true, Overlap: true, CatchUp: 1000}, 0))
	if err != nil {
		return 0, fmt.Errorf("set up an empty database: %w", err)
	}
	watching, stopWatching := context.WithCancel(ctx)
	var watchers sync.WaitGroup
	watchers.Go(func() { d.every(watching, d.store.PollInterval(), d.checkLimits) })
	watchers.Go(func() { d.every(watching, time.Second, d.harvest) })
	watchers.Go(func() { d.every(watching, time.Minute, d.reportProgress) })

	err = d.storm(ctx)
	d.undoing.Wait()
	if err == nil {
		err = d.calm(ctx)
	}
	for _, p := range d.children {
		p.kill()
	}
	stopWatching()
	watchers.Wait()
	minutes, historyErr := d.q.History(ctx, queue.HistoryKept)
	for _, minute := range minutes {
		stored += minute.Succeeded
	}
	return stored, errors.Join(err, historyErr, d.harvest(ctx), d.checkOrder(ctx))
}

func (d *driver) every(ctx context.Context, interval time.Duration, look func(context.Context) error) {
	for work.Sleep(ctx, interval) == nil {
		d.serverUp.RLock()
		err := look(context.WithoutCancel(ctx))
		d.serverUp.RUnlock()
		if err != nil {
			d.ledger.locked(func() { d.ledger.broken("the database could not be read", err) })
		}
	}
}

func (d *driver) reportProgress(context.Context) error {
	d.ledger.locked(func() {
		fmt.Fprintf(d.out, "%d jobs accepted, %d promises broken", d.ledger.accepted, len(d.ledger.faults))
		for _, name := range seriesNames() {
			if samples := d.ledger.series[name]; len(samples) > 0 {
				fmt.Fprintf(d.out, ", %s %d", name, samples[len(samples)-1])
			}
		}
		fmt.Fprintln(d.out)
	})
	return nil
}

func seriesNames() []string { return []string{"memory", "goroutines", "database size"} }

// storm runs faults until the goals are met. The elder is a worker that is never killed, so its leaks would show.
func (d *driver) storm(ctx context.Context) error {
	for _, role := range []string{"elder", "worker", "worker", "producer", "producer"} {
		p, err := d.spawn(role)
		if err != nil {
			return err
		}
		d.children = append(d.children, p)
	}
	accepted, ticks, progress := 0, 0, time.Now()
	for accepted < d.jobs || d.done["kills"] < d.kills || d.done["crashes"] < d.crashes || ticks < 2 {
		time.Sleep(time.Duration(d.random.Int64N(int64(2 * d.pace))))
		if err := d.nextFault(ctx, accepted); err != nil {
			return err
		}
		before := accepted
		d.ledger.locked(func() { accepted, ticks = d.ledger.accepted, d.ledger.tickJobs })
		if accepted > before {
			progress = time.Now()
		} else if time.Since(progress) > max(d.settle, time.Minute) {
			return errors.New("no job has been accepted for a minute or more")
		}
	}
	// A bug that shows only by chance gets more of them.
	for began, caught := time.Now(), false; d.linger && !caught && time.Since(began) < time.Minute; time.Sleep(d.pace) {
		d.ledger.locked(func() { caught = len(d.ledger.faults) > 0 })
	}
	return nil
}

// calm stops the producers and the ticks, and waits for the rest.
func (d *driver) calm(ctx context.Context) error {
	for _, p := range d.children {
		if p.role == "producer" {
			p.kill()
		}
	}
	if err := d.q.PauseRecurring(ctx, "tick"); err != nil {
		return err
	}
	for least, progress := -1, time.Now(); ; time.Sleep(2 * d.store.PollInterval()) {
		counts, err := d.q.Counts(ctx)
		flows, flowErr := d.flows.Counts(ctx)
		err = errors.Join(err, flowErr)
		left := counts.Unfinished() + counts[queue.Failed] + counts[queue.Cancelled] + flows.Unfinished()
		switch {
		case err != nil || left == 0:
			return err
		case least < 0 || left < least:
			least, progress = left, time.Now()
		case time.Since(progress) > d.settle:
			some, err := d.describeUnfinished(ctx)
			d.ledger.locked(func() { d.ledger.broken("jobs are stranded", fmt.Sprint(counts, ", and of the flows ", flows, some)) })
			return err
		}
	}
}

func (d *driver) describeUnfinished(ctx context.Context) (description string, _ error) {
	unfinished := queue.Filter{States: []queue.State{queue.Waiting, queue.Scheduled, queue.Ready, queue.Running}}
	page, err := d.q.List(ctx, unfinished, queue.Page{Size: 10})
	for _, job := range page.Jobs {
		description += fmt.Sprintf("\n\t%v %s %v, attempt %d, key %q", job.ID, job.Kind, job.State, job.Attempt, job.LimitKey)
	}
	return description, err
}

// checkLimits counts the running jobs of each key in one snapshot, from their rows and not from the limit's counters.
func (d *driver) checkLimits(ctx context.Context) error {
	page, err := d.q.List(ctx, queue.Filter{States: []queue.State{queue.Running}, Kind: string(limited)}, queue.Page{Size: queue.MaxPage})
	if err != nil {
		return err
	}
	running := map[string]int{}
	for _, job := range page.Jobs {
		if job.State != queue.Running {
			continue
		}
		running[job.LimitKey]++
		if running[job.LimitKey] == tenantLimit+1 {
			d.ledger.locked(func() { d.ledger.broken("a limit was exceeded", job.LimitKey) })
		}
	}
	return nil
}

// harvest moves the effects into the ledger, so that their table stays small, and notes the database's size.
func (d *driver) harvest(ctx context.Context) error {
	return errors.Join(
		d.noteSize(ctx),
		d.empty(ctx, "soak_effect", d.ledger.effect),
		d.empty(ctx, "soak_step", func(n int64) { d.ledger.story(n).writes++ }))
}

func (d *driver) noteSize(ctx context.Context) error {
	query := `SELECT page_count * page_size FROM pragma_page_count, pragma_page_size`
	if pgstore.IsConnectionString(d.server) {
		query = `SELECT sum(pg_total_relation_size(oid))::bigint FROM pg_class
			WHERE relkind = 'r' AND relnamespace = 'jobmill'::regnamespace`
	} else if d.server != "" {
		return nil // A SQL Server login needs further rights to see it.
	}
	var size int64
	err := d.store.DB().QueryRowContext(ctx, query).Scan(&size)
	d.ledger.locked(func() { d.ledger.series["database size"] = append(d.ledger.series["database size"], size) })
	return err
}

// empty deletes the rows of a table, and hands each to the ledger.
func (d *driver) empty(ctx context.Context, table string, note func(n int64)) error {
	query := `DELETE FROM ` + table + ` RETURNING n`
	if d.server != "" && !pgstore.IsConnectionString(d.server) {
		query = `DELETE FROM ` + table + ` OUTPUT deleted.n`
	}
	rows, err := d.store.DB().QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var n int64
		if err := rows.Scan(&n); err != nil {
			return err
		}
		d.ledger.locked(func() { note(n) })
	}
	return rows.Err()
}
