package main

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

func processCases() []benchCase {
	return []benchCase{{"size", bySize}, {"processes", fourProcesses}, {"pickup", pickupAcrossProcesses}, {"idle", idleWorker}, {"recovery", recovery}}
}

// drainInChildren returns the rate, the smallest share of the jobs that a child ran, and the largest peak of memory.
func (b *bench) drainInChildren(jobs, processes int) (figures []float64, _ error) {
	err := b.onFresh(func(d *database) error {
		_, err := d.enqueue(jobs, shape{})
		children := make([]*child, processes)
		for i := 0; i < processes && err == nil; i++ {
			children[i], err = d.newChild()
		}
		if err != nil {
			return err
		}
		rate, err := queuebench.Rate(jobs, func() (err error) {
			for _, c := range children {
				err = errors.Join(err, c.start())
			}
			for ; err == nil; time.Sleep(5 * time.Millisecond) {
				if counts, countErr := d.q.Counts(d.ctx); countErr != nil || counts.Unfinished() == 0 {
					return countErr
				}
			}
			return err
		})
		figures = []float64{rate, 1, 0}
		for _, c := range children {
			peak, peakErr := c.peakMegabytes()
			ran, stopErr := c.stop()
			figures[1], figures[2], err = min(figures[1], float64(ran)/float64(jobs)), max(figures[2], peak), errors.Join(err, peakErr, stopErr)
		}
		return err
	})
	return figures, err
}

// comparing returns the median figures of drainInChildren for two set-ups, taken by turns.
func (b *bench) comparing(jobs, processes [2]int) (first, second []float64, _ error) {
	both, err := b.medians(func() ([]float64, error) {
		first, firstErr := b.drainInChildren(jobs[0], processes[0])
		second, secondErr := b.drainInChildren(jobs[1], processes[1])
		return slices.Concat(first, second), errors.Join(firstErr, secondErr)
	})
	if err != nil {
		return nil, nil, err
	}
	return both[:3], both[3:], nil
}

func bySize(b *bench) ([]row, error) {
	small, large, err := b.comparing([2]int{b.load.Jobs, 10 * b.load.Jobs}, [2]int{1, 1})
	if err != nil {
		return nil, err
	}
	rate := share("Drain of ten times the jobs", large[0], small[0], 80, "the rate")
	return []row{
		judged(rate.title, rate.figure, "the same rate within 20%", math.Abs(large[0]/small[0]-1) <= .2),
		judged("", fmt.Sprintf("%.1f MB against %.1f MB", large[2], small[2]), "the same memory within 10%", large[2] <= 1.1*small[2]),
		under("A draining worker's resident memory", large[2], 50, "MB"),
	}, nil
}

func fourProcesses(b *bench) ([]row, error) {
	one, four, err := b.comparing([2]int{4 * b.load.Jobs, 4 * b.load.Jobs}, [2]int{1, 4})
	if err != nil {
		return nil, err
	}
	return []row{
		share("4 processes on one SQLite file", four[0], one[0], 70, "one process"),
		judged("", fmt.Sprintf("the least busy ran %.0f%%", 100*four[1]), "none starved (10% or more)", four[1] >= .1),
	}, nil
}

// besideChild runs watch beside a worker in another process, and returns the processor time that the worker used.
func (b *bench) besideChild(watch func(*database, *child) error) (used time.Duration, _ error) {
	err := b.onFresh(func(d *database) error {
		c, err := d.newChild()
		if err != nil {
			return err
		}
		err = errors.Join(c.start(), watch(d, c))
		_, stopErr := c.stop()
		used = c.cmd.ProcessState.UserTime() + c.cmd.ProcessState.SystemTime()
		return errors.Join(err, stopErr)
	})
	return used, err
}

func pickupAcrossProcesses(b *bench) ([]row, error) {
	median, err := b.medians(func() ([]float64, error) {
		var milliseconds float64
		_, err := b.besideChild(func(d *database, c *child) (err error) {
			waits := make(chan time.Duration)
			go func() {
				for range queuebench.PickupSamples {
					wait, _ := c.next()
					waits <- time.Duration(wait)
				}
			}()
			milliseconds, err = d.load.MedianPickup(d.ctx, d.q, waits)
			return err
		})
		return []float64{milliseconds}, err
	})
	if err != nil {
		return nil, err
	}
	return []row{under("Enqueue in one process to start in another, median", median[0], 20, "ms")}, nil
}

// idleWorker takes the difference between a long and a short life, which leaves out the start and the exit.
func idleWorker(b *bench) ([]row, error) {
	const short, long = time.Second, 11 * time.Second
	live := func(d time.Duration) (time.Duration, error) {
		return b.besideChild(func(*database, *child) error {
			time.Sleep(d)
			return nil
		})
	}
	percent, err := b.medians(func() ([]float64, error) {
		little, shortErr := live(short)
		more, longErr := live(long)
		return []float64{100 * (more - little).Seconds() / (long - short).Seconds()}, errors.Join(shortErr, longErr)
	})
	if err != nil {
		return nil, err
	}
	return []row{under("An idle worker", percent[0], .5, "% of a core")}, nil
}

// recovery times a job's second start, in an idle process, from the kill of the process that was running it.
func recovery(b *bench) ([]row, error) {
	var worst time.Duration
	for range 3 * b.runs {
		err := b.onFresh(func(d *database) error {
			victim, victimErr := d.newChild()
			heir, heirErr := d.newChild()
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
