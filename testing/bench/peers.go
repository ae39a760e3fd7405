package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"

	"github.com/jobmill/jobmill/modules/queue/queuebench"
)

// The names of the figures, as the peers print them.
const (
	bulkEnqueue       = "bulk_enqueue_per_s"
	concurrentEnqueue = "single_enqueue_per_s"
	drain             = "drain_per_s"
	pickup            = "pickup_p50_ms"
	steps             = "steps_per_s"
)

// peers is the figures of other queues, and of the floors: a queue's bare SQL, with no queue around it.
type peers struct {
	program string // If it is set, it is run before each of our own runs.
	samples map[sampleName][]float64
}

// sampleName names one figure of one peer. The shape is empty, or a flag of the workload, such as "slots=10".
type sampleName struct{ shape, peer, figure string }

func (p *peers) readFile(path string) error {
	if path == "" {
		return nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return p.read("", string(text))
}

// read takes in lines that each have a peer's name and JSON. One such as "# slots=10" starts those of another shape.
func (p *peers) read(shape, text string) error {
	if p.samples == nil {
		p.samples = map[sampleName][]float64{}
	}
	for line := range strings.Lines(text) {
		peer, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		var figures map[string]float64
		switch {
		case peer == "":
		case peer == "#":
			shape = rest
		case json.Unmarshal([]byte(rest), &figures) != nil:
			return fmt.Errorf("the peers' line %.40q must have a name, and then a JSON object of figures", line)
		}
		for figure, value := range figures {
			name := sampleName{shape, peer, figure}
			p.samples[name] = append(p.samples[name], value)
		}
	}
	return nil
}

// takeTurn has the program time the peers whose names match a pattern, on a shape.
func (p *peers) takeTurn(ctx context.Context, shape, pattern string) error {
	if p.program == "" {
		return nil
	}
	cmd := exec.CommandContext(ctx, p.program)
	if shape != "" {
		cmd.Args = append(cmd.Args, "-"+shape)
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "ONLY="+pattern), os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("time the peers with %s: %w", p.program, err)
	}
	return p.read(shape, string(output))
}

// rival is a peer's median figure. Its value is zero if there is none.
type rival struct {
	name  string
	value float64
}

// best returns the best figure among the peers whose names start in one of the given ways.
func (p *peers) best(shape, figure string, starts ...string) (best rival) {
	for name, samples := range p.samples {
		named := slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(name.peer+" ", start) })
		if !named || name.shape != shape || name.figure != figure {
			continue
		}
		value := queuebench.Median(samples)
		if best.value == 0 || (value < best.value) == (figure == pickup) {
			best = rival{name.peer, value}
		}
	}
	return best
}
