package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/work"
)

// processCases have their workers in processes of their own.
func processCases() []benchCase {
	return []benchCase{
		{"size", bySize}, {"processes", fourProcesses}, {"pickup", pickupAcrossProcesses}, {"idle", idleWorker}, {"recovery", recovery},
	}
}

// drained is how some children have worked off a backlog.
type drained struct {
	rate       float64
	leastShare float64 // Of the jobs, that of the child which ran the fewest.
	megabytes  float64 // The highest peak of a child's memory.
	cost       cost
}

func (b *bench) drainInChildren(jobs, processes int, latency time.Duration) (result drained, _ error) {
	err := b.onFresh(func(d *database) error {
		_, err := d.enqueue(jobs, shape{})
		children := make([]*child, processes)
		for i := 0; i < processes && err == nil; i++ {
			children[i], err = d.newChild(part{location: location{Latency: latency}})
		}
		if err != nil {
			return err
		}
		result.cost, err = d.costOf(jobs, func() (err error) {
			result.rate, err = queuebench.Rate(jobs, func() error { return d.startAndAwait(children) })
			return err
		})
		result.leastShare = 1
		for _, c := range children {
			peak, peakErr := c.peakMegabytes()
			ran, stopErr := c.stop()
			result.leastShare, result.megabytes = min(result.leastShare, float64(ran)/float64(jobs)), max(result.megabytes, peak)
			err = errors.Join(err, peakErr, stopErr)
		}
		return err
	})
	return result, err
}

// startAndAwait starts the children, and returns when no job is left.
func (d *database) startAndAwait(children []*child) error {
	for _, c := range children {
		if err := c.start(); err != nil {
			return err
		}
	}
	for work.Sleep(d.ctx, 25*time.Millisecond) == nil {
		if counts, err := d.q.Counts(d.ctx); err != nil || counts.Unfinished() == 0 {
			return err
		}
	}
	return d.ctx.Err()
}

// comparing returns the medians of two drains, taken by turns.
func (b *bench) comparing(jobs, processes [2]int) (first, second drained, _ error) {
	both, err := b.medians(func() (figures []float64, _ error) {
		for i := range jobs {
			one, err := b.drainInChildren(jobs[i], processes[i], 0)
			if err != nil {
				return nil, err
			}
			figures = append(figures, one.rate, one.leastShare, one.megabytes)
		}
		return figures, nil
	})
	if err != nil {
		return first, second, err
	}
	first = drained{rate: both[0], leastShare: both[1], megabytes: both[2]}
	return first, drained{rate: both[3], leastShare: both[4], megabytes: both[5]}, nil
}

func bySize(b *bench) ([]row, error) {
	small, large, err := b.comparing([2]int{b.load.Jobs, 10 * b.load.Jobs}, [2]int{1, 1})
	rate := share("Drain of ten times the jobs", large.rate, small.rate, 80, "the rate")
	memory := fmt.Sprintf("%.1f MB against %.1f MB", large.megabytes, small.megabytes)
	return []row{
		judged(rate.title, rate.figure, "the same rate within 20%", math.Abs(large.rate/small.rate-1) <= .2),
		judged("", memory, "the same memory within 10%", large.megabytes <= 1.1*small.megabytes),
		under("A draining worker's resident memory", large.megabytes, 50, "MB"),
	}, err
}

func fourProcesses(b *bench) ([]row, error) {
	one, four, err := b.comparing([2]int{4 * b.load.Jobs, 4 * b.load.Jobs}, [2]int{1, 4})
	return []row{
		share("4 processes on one database", four.rate, one.rate, 70, "one process"),
		judged("", fmt.Sprintf("the least busy ran %.0f%%", 100*four.leastShare), "none starved (10% or more)", four.leastShare >= .1),
	}, err
}

// besideChild runs watch beside a worker in another process.
func (d *database) besideChild(p part, watch func(*child) error) error {
	c, err := d.newChild(p)
	if err != nil {
		return err
	}
	err = errors.Join(c.start(), watch(c))
	_, stopErr := c.stop()
	return errors.Join(err, stopErr)
}

func pickupAcrossProcesses(b *bench) ([]row, error) {
	medians, err := b.medians(func() ([]float64, error) {
		var across, inOne float64
		err := b.onFresh(func(d *database) (err error) {
			inOne, err = d.pickup()
			if err != nil {
				return err
			}
			return d.besideChild(part{}, func(c *child) (err error) {
				waits := make(chan time.Duration)
				go func() {
					for range queuebench.PickupSamples {
						wait, _ := c.next()
						waits <- time.Duration(wait)
					}
				}()
				across, err = d.load.MedianPickup(d.ctx, d.q, waits)
				return err
			})
		})
		return []float64{across, inOne}, err
	})
	if err != nil {
		return nil, err
	}
	return []row{within("Enqueue in one process to start in another", medians[0], medians[1], "ms", 3, "that in one")}, nil
}

func idleWorker(b *bench) ([]row, error) {
	alone, aloneErr := b.idlePercent(0)
	awaited, awaitedErr := b.idlePercent(10_000)
	return []row{
		under("An idle worker", alone, .5, "% of a core"),
		under("An idle worker with 10,000 callers in Wait", awaited, 2, "% of a core"),
	}, errors.Join(aloneErr, awaitedErr)
}

// idlePercent returns the share of a core that a worker uses once it has settled.
func (b *bench) idlePercent(waiters int) (percent float64, _ error) {
	const settling, span = 8 * time.Second, 6 * time.Second
	err := b.onFresh(func(d *database) error {
		return d.besideChild(part{Waiters: waiters}, func(c *child) error {
			time.Sleep(settling)
			median, err := b.medians(func() ([]float64, error) {
				before, beforeErr := c.processorTime()
				time.Sleep(span)
				after, afterErr := c.processorTime()
				return []float64{100 * (after - before).Seconds() / span.Seconds()}, errors.Join(beforeErr, afterErr)
			})
			if err == nil {
				percent = median[0]
			}
			return err
		})
	})
	return percent, err
}

// recovery times a job's second start, in an idle process, from the kill of the process that was running it.
func recovery(b *bench) ([]row, error) {
	if b.server.kind != onSQLite {
		return nil, nil // Across a network, only the end of its lease shows that a process is gone.
	}
	var worst time.Duration
	for range 3 * b.runs {
		err := b.onFresh(func(d *database) error {
			victim, victimErr := d.newChild(part{})
			heir, heirErr := d.newChild(part{})
			_, err := sendMail.Enqueue(d.ctx, d.q, mail{To: stuck, Sent: 1})
			if err := errors.Join(victimErr, heirErr, err); err != nil {
				return err
			}
			err = victim.start()
			_, startedErr := victim.next()
			err = errors.Join(err, startedErr, heir.start())
			time.Sleep(100*time.Millisecond + rand.N(time.Second))

			killed := time.Now()
			err = errors.Join(err, victim.cmd.Process.Kill())
			_ = victim.cmd.Wait() // It reports the kill.
			_, restartedErr := heir.next()
			worst = max(worst, time.Since(killed))
			_, stopErr := heir.stop()
			return errors.Join(err, restartedErr, stopErr)
		})
		if err != nil {
			return nil, err
		}
	}
	return []row{under("A killed process's job starts again, at worst", worst.Seconds(), 2, "s")}, nil
}
