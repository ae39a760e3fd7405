package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
)

// readPeers returns each peer's figures; a peer on several lines gets their medians.
func readPeers(path string) (map[string]figures, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	runs := map[string][]figures{}
	for number, line := range strings.Split(string(text), "\n") {
		name, data, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == "" {
			continue
		}
		var run figures
		if err := json.Unmarshal([]byte(data), &run); err != nil {
			return nil, fmt.Errorf("%s:%d: want a name and a JSON object of figures: %w", path, number+1, err)
		}
		runs[name] = append(runs[name], run)
	}
	peers := map[string]figures{}
	for name := range runs {
		peers[name] = medianFigures(runs[name])
	}
	return peers, nil
}

func printAgainstPeers(out io.Writer, load workload, ours figures, peers map[string]figures) error {
	fmt.Fprintf(out, "%d jobs with a body of %d bytes, %d slots\n\n", load.jobs, load.bytes, load.slots)
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Workload\tjobmill\tAgainst the faster River\tAgainst the floor")
	for _, row := range []struct {
		title, figure string
		river, floor  float64 // The targets, as ratios.
	}{
		{"Bulk enqueue, 1,000 a call", bulkEnqueue, 2, .6},
		{"Concurrent enqueue, 32 callers", concurrentEnqueue, 10, .75},
		{"Drain", drain, 3, .5},
		{"Enqueue to start when idle", pickup, 2, 0},
	} {
		value := fmt.Sprintf("%.0f/s", ours[row.figure])
		ratio := func(peer string) float64 { return ours[row.figure] / peers[peer][row.figure] }
		if row.figure == pickup {
			value = fmt.Sprintf("%.2f ms", ours[pickup])
			ratio = func(peer string) float64 { return peers[peer][pickup] / ours[pickup] }
		}
		against := func(target float64, names ...string) string {
			lowest, measured := 0.0, false
			for _, name := range names {
				if peers[name][row.figure] > 0 && (!measured || ratio(name) < lowest) {
					lowest, measured = ratio(name), true
				}
			}
			switch {
			case target == 0:
				return ""
			case !measured:
				return fmt.Sprintf("not measured (target %gx)", target)
			}
			return fmt.Sprintf("%.2fx (target %gx, %s)", lowest, target, verdict(lowest >= target))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", row.title, value, against(row.river, "river-sqlite", "river-postgres"), against(row.floor, "floor"))
	}
	return table.Flush()
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}
