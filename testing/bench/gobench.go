package main

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strconv"

	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

const repository = "github.com/jobmill/jobmill/"

// errSkipped is returned by a case that needs something which this machine lacks.
var errSkipped = errors.New("skipped")

// goTool runs the go command and returns all that it printed.
func (b *bench) goTool(args ...string) (string, error) {
	cmd := exec.CommandContext(b.ctx, "go", args...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		err = fmt.Errorf("go %s: %w\n%s", args[0], err, output)
	}
	return string(output), err
}

// goResult is the median figures of a Go benchmark.
type goResult struct{ nanoseconds, allocations float64 }

func (r goResult) rate() float64 { return 1e9 / r.nanoseconds }

var resultLine = regexp.MustCompile(`(?m)^Benchmark(\S+?)(?:-\d+)?\s+\d+\s+([\d.]+) ns/op.*\s(\d+) allocs/op`)

// goBench runs a package's benchmarks b.runs times, and returns them by name, without "Benchmark".
func (b *bench) goBench(pkg, pattern, benchtime string) (map[string]goResult, error) {
	samples := map[string][2][]float64{}
	for range b.runs {
		output, err := b.goTool("test", "-tags=integration", "-run=^$", "-benchmem",
			"-bench="+pattern, "-benchtime="+benchtime, repository+pkg)
		if err != nil {
			return nil, err
		}
		for _, line := range resultLine.FindAllStringSubmatch(output, -1) {
			both := samples[line[1]]
			for i := range both {
				figure, _ := strconv.ParseFloat(line[2+i], 64) // The pattern admits only numbers.
				both[i] = append(both[i], figure)
			}
			samples[line[1]] = both
		}
	}
	if len(samples) == 0 {
		return nil, fmt.Errorf("%w: no benchmark of %s ran; docs/testing.md says what it needs", errSkipped, pkg)
	}
	results := map[string]goResult{}
	for name, both := range samples {
		results[name] = goResult{queuebench.Median(both[0]), queuebench.Median(both[1])}
	}
	return results, nil
}

func slowest(results map[string]goResult) (worst goResult) {
	for _, r := range results {
		worst = goResult{max(worst.nanoseconds, r.nanoseconds), max(worst.allocations, r.allocations)}
	}
	return worst
}
