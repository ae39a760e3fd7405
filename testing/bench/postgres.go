package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/work"
)

// postgresCases are about a server: its snapshots, its distance, and what a job costs it.
func postgresCases() []benchCase {
	return []benchCase{{"snapshot", underOldSnapshot}, {"distance", roundTrips}, {"scale", acrossMachines}, {"cost", costOfAJob}}
}

// underOldSnapshot enqueues and drains by turns while no dead row can be removed.
func underOldSnapshot(b *bench) (rows []row, _ error) {
	const minutes = 5
	seconds, title := b.shrunk(minutes*60, "Drain after 5 minutes under an old snapshot")
	span := time.Duration(seconds) * time.Second
	plain, err := b.medians(func() ([]float64, error) {
		measured, err := b.freshCycle(shape{})
		return []float64{measured.drain}, err
	})
	if err != nil {
		return nil, err
	}
	err = b.onFresh(func(d *database) error {
		old, err := d.store.DB().BeginTx(d.ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
		if err != nil {
			return err
		}
		defer old.Rollback()
		if _, err := old.Exec(`SELECT count(*) FROM pg_class`); err != nil {
			return err
		}
		var lastMinute []float64
		for began := time.Now(); time.Since(began) < span; {
			measured, err := d.cycle(shape{})
			if err != nil {
				return err
			}
			if time.Since(began) > span-span/minutes {
				lastMinute = append(lastMinute, measured.drain)
			}
		}
		rows = []row{share(title, queuebench.Median(lastMinute), plain[0], 70, plainDrain)}
		return nil
	})
	return rows, err
}

func roundTrips(b *bench) (rows []row, _ error) {
	const mostTrips = 0.05
	for _, latency := range []time.Duration{time.Millisecond, 10 * time.Millisecond} {
		figures, err := b.medians(func() (figures []float64, _ error) {
			err := b.onFresh(func(near *database) error {
				at, load := near.location, near.load
				at.Latency, load.Jobs = latency, load.Jobs/2
				far, err := openDatabase(b.ctx, at, load)
				if err != nil {
					return err
				}
				defer far.store.Close()
				measured, err := far.cycle(shape{})
				figures = []float64{measured.drain, float64(far.distant.roundTrips.Load()) / float64(load.Jobs)}
				return err
			})
			return figures, err
		})
		if err != nil {
			return nil, err
		}
		figure := fmt.Sprintf("%s, %.4f round trips a job", perSecond(figures[0]), figures[1])
		title := fmt.Sprintf("Drain with %v added to each round trip", latency)
		rows = append(rows, judged(title, figure, "at most 0.05 a job", figures[1] <= mostTrips))
	}
	return rows, nil
}

// acrossMachines drains with several processes, at several distances.
func acrossMachines(b *bench) (rows []row, _ error) {
	for _, latency := range []time.Duration{0, time.Millisecond, 10 * time.Millisecond} {
		for _, processes := range []int{1, 2, 4, 8} {
			figures, err := b.medians(func() ([]float64, error) {
				drained, err := b.drainInChildren(b.load.Jobs, processes, latency)
				return []float64{drained.rate, drained.cost.microseconds, drained.cost.logBytes}, err
			})
			if err != nil {
				return nil, err
			}
			rows = append(rows, row{
				title:  fmt.Sprintf("Drain by %d processes, %v away", processes, latency),
				figure: fmt.Sprintf("%s; %v", perSecond(figures[0]), cost{figures[1], figures[2]}),
			})
		}
	}
	return rows, nil
}

// costOfAJob follows jobs through their whole life, up to the vacuum that frees their room.
func costOfAJob(b *bench) (rows []row, _ error) {
	jobs := 4 * b.load.Jobs
	stages := []struct {
		name string
		run  filler
	}{
		{"enqueue", backlog(shape{})},
		{"drain", func(d *database, jobs int) error {
			_, err := d.drain(jobs, shape{})
			return err
		}},
		{"purge", purge},
		{"vacuum", func(d *database, _ int) error {
			_, err := d.store.DB().Exec(`VACUUM ` + d.table("job") + `, ` + d.table("place"))
			return err
		}},
	}
	figures, err := b.medians(func() (figures []float64, _ error) {
		err := b.onFresh(func(d *database) error {
			for _, stage := range stages {
				spent, err := d.costOf(jobs, func() error { return stage.run(d, jobs) })
				if err != nil {
					return err
				}
				figures = append(figures, spent.microseconds, spent.logBytes)
			}
			return nil
		})
		return figures, err
	})
	if err != nil {
		return nil, err
	}
	for i, stage := range stages {
		rows = append(rows, row{title: "What a job costs the server: " + stage.name, figure: cost{figures[2*i], figures[2*i+1]}.String()})
	}
	return rows, nil
}

// purge has a worker delete the jobs that have succeeded.
func purge(d *database, _ int) error {
	worker, err := d.worker(shape{}, new(atomic.Int64))
	if err := errors.Join(err, d.q.SetRetention(d.ctx, queue.Succeeded, time.Second)); err != nil {
		return err
	}
	return queuebench.While(d.ctx, worker, func(ctx context.Context) error {
		for work.Sleep(ctx, 100*time.Millisecond) == nil {
			if counts, err := d.q.Counts(ctx); err != nil || counts[queue.Succeeded] == 0 {
				return err
			}
		}
		return ctx.Err()
	})
}

// cost is what a PostgreSQL server has spent on each job.
type cost struct {
	microseconds float64 // Processor time. Zero unless the server runs on this machine, under Linux.
	logBytes     float64
}

func (c cost) String() string {
	if c.microseconds == 0 {
		return fmt.Sprintf("%.0f bytes of log", c.logBytes)
	}
	return fmt.Sprintf("%.1f µs, %.0f bytes of log", c.microseconds, c.logBytes)
}

// costOf returns what the server spends during run, for each of the given jobs. On SQLite that is zero.
func (d *database) costOf(jobs int, run func() error) (cost, error) {
	before, beforeErr := d.spentSoFar()
	runErr := run()
	after, afterErr := d.spentSoFar()
	each := cost{(after.microseconds - before.microseconds) / float64(jobs), (after.logBytes - before.logBytes) / float64(jobs)}
	return each, errors.Join(beforeErr, runErr, afterErr)
}

func (d *database) spentSoFar() (spent cost, _ error) {
	if d.location.Kind != onPostgres {
		return spent, nil
	}
	var backend string
	const query = `SELECT pg_backend_pid()::text, (pg_current_wal_insert_lsn() - '0/0')::float8`
	err := d.store.DB().QueryRowContext(d.ctx, query).Scan(&backend, &spent.logBytes)
	spent.microseconds = float64(serverTime(backend).Microseconds())
	return spent, err
}

// serverTime returns the processor time of the server to which a backend belongs, or zero if Linux does not show it.
func serverTime(backend string) (total time.Duration) {
	const tick = 10 * time.Millisecond
	// These are indexes among the fields that follow a process's name in /proc/PID/stat.
	const parent, firstTime, timeFields = 1, 11, 4
	fieldsOf := func(path string) []string {
		stat, _ := os.ReadFile(path) // The process may have ended.
		_, fields, _ := strings.Cut(string(stat), " (postgres) ")
		return strings.Fields(fields)
	}
	own := fieldsOf("/proc/" + backend + "/stat")
	if len(own) == 0 {
		return 0
	}
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		fields := fieldsOf(path)
		if len(fields) == 0 || fields[parent] != own[parent] && path != "/proc/"+own[parent]+"/stat" {
			continue
		}
		for _, field := range fields[firstTime : firstTime+timeFields] { // Its own, and that of its children that have ended.
			ticks, _ := strconv.Atoi(field)
			total += time.Duration(ticks) * tick
		}
	}
	return total
}
