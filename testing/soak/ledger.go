//go:build linux

package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"sync"
)

// The letters of the children's lines.
const (
	lineAccepted   = 'a'
	lineTwin       = 't' // A job with the unique key of the one before it, which must never run.
	lineRan        = 'r'
	lineEarly      = 'e' // A job that ran before what it waited for.
	lineFlow       = 'f' // See [flowEvent].
	lineHeap       = 'h'
	lineGoroutines = 'g'
)

type mark uint8

const (
	accepted mark = 1 << iota
	twin
	ran
	wrote
)

// ledger is what the children have said and the effects have shown. It takes nothing on the queue's word.
type ledger struct {
	mu       sync.Mutex
	jobs     map[int64][]mark // By producer's life, and then by count.
	flows    map[int64]*flowStory
	accepted int
	reruns   int
	ticks    map[int64]int // The jobs of each tick,
	tickJobs int           // and their sum.
	series   map[string][]int64
	faults   map[string]int    // How often each promise was broken,
	examples map[string]string // and the first time.
}

func newLedger() *ledger {
	return &ledger{
		jobs: map[int64][]mark{}, flows: map[int64]*flowStory{}, ticks: map[int64]int{},
		series: map[string][]int64{}, faults: map[string]int{}, examples: map[string]string{},
	}
}

func (l *ledger) locked(do func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	do()
}

func (l *ledger) broken(promise string, example any) {
	l.faults[promise]++
	if l.faults[promise] == 1 {
		l.examples[promise] = fmt.Sprint(example)
	}
}

// set returns whether the job had the mark already.
func (l *ledger) set(n int64, m mark) bool {
	life, count := n>>32, int(uint32(n))
	marks := l.jobs[life]
	if count >= len(marks) {
		marks = append(marks, make([]mark, count+1-len(marks))...)
		l.jobs[life] = marks
	}
	had := marks[count]&m != 0
	marks[count] |= m
	return had
}

func (l *ledger) listen(child io.Reader) {
	for lines := bufio.NewReaderSize(child, 64<<10); ; {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return
		}
		n, err := strconv.ParseInt(string(line[2:len(line)-1]), 10, 64)
		l.locked(func() {
			switch letter := line[0]; {
			case letter == lineFlow:
				l.hearFlow(string(line[1:]))
			case err != nil:
				l.broken("a child's line is unreadable", string(line))
			case letter == lineAccepted:
				l.set(n, accepted)
				l.accepted++
			case letter == lineTwin:
				l.set(n, twin)
			case letter == lineRan && l.set(n, ran):
				l.reruns++
			case letter == lineEarly:
				l.broken("a job ran before what it waited for", n)
			case letter == lineHeap:
				l.series["memory"] = append(l.series["memory"], n)
			case letter == lineGoroutines:
				l.series["goroutines"] = append(l.series["goroutines"], n)
			}
		})
	}
}

// effect notes a row of the effects' table: a job's number, or a tick's time negated.
func (l *ledger) effect(n int64) {
	if n < 0 {
		l.ticks[-n]++
		l.tickJobs++
	} else if l.set(n, wrote) {
		l.broken("an effect happened twice", n)
	}
}

// audit runs once all is quiet. stored is the number of successes that the queue has stored.
func (l *ledger) audit(stored int) error {
	done := 0
	for life, marks := range l.jobs {
		for count, m := range marks {
			switch n := life<<32 | int64(count); {
			case m&(ran|wrote) == 0 && m&accepted != 0:
				l.broken("an accepted job never ran", n)
			case m&(ran|wrote) != 0 && m&twin != 0:
				l.broken("two jobs ran for one unique key", n)
			}
			if m&(ran|wrote) != 0 {
				done++
			}
		}
	}
	times := slices.Sorted(maps.Keys(l.ticks))
	for i, at := range times {
		done += l.ticks[at]
		if l.ticks[at] != 1 || i > 0 && at != times[i-1]+1 {
			l.broken("a tick did not make exactly one job", at)
		}
	}
	if len(times) == 0 {
		l.broken("a tick did not make exactly one job", "there was none")
	}
	if stored != done {
		l.broken("an outcome was stored twice, or not at all", fmt.Sprint(stored, " successes for ", done, " jobs"))
	}
	for name := range l.series {
		if before, after, known := l.growth(name); known && after > before*3/2 {
			l.broken("something grows", fmt.Sprint(name, " went from ", before, " to ", after))
		}
	}

	var errs []error
	for _, promise := range slices.Sorted(maps.Keys(l.faults)) {
		errs = append(errs, fmt.Errorf("%s (%d times; first: %s)", promise, l.faults[promise], l.examples[promise]))
	}
	return errors.Join(errs...)
}

// growth returns the peaks of the two halves of a series, and whether it is long enough to judge.
func (l *ledger) growth(name string) (before, after int64, known bool) {
	samples := l.series[name]
	if len(samples) < 2 {
		return 0, 0, false
	}
	return slices.Max(samples[:len(samples)/2]), slices.Max(samples[len(samples)/2:]), len(samples) >= 120
}
