package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
)

// usingPrefix is testenv.UsingPrefix. Importing it would link every driver and SDK into this program.
const usingPrefix = "using server: "

// event is a line of go test -json.
type event struct{ Action, Package, Test, Output string }

// summarize prints failures as they happen, and then the lists. It fails unless something passed and nothing failed.
func summarize(events io.Reader, out io.Writer) error {
	var servers []string
	output, results := map[string][]string{}, map[string][]string{}
	for decoder := json.NewDecoder(events); decoder.More(); {
		var e event
		if err := decoder.Decode(&e); err != nil {
			_, _ = io.Copy(io.Discard, events) // So that go test can finish.
			return err
		}
		name := path.Base(e.Package) + " " + e.Test
		switch e.Action {
		case "build-output":
			fmt.Fprint(out, e.Output)
		case "output":
			if _, server, ok := strings.Cut(e.Output, usingPrefix); ok {
				servers = append(servers, strings.TrimSpace(server))
			}
			output[name] = append(output[name], e.Output)
		case "pass", "skip", "fail":
			lines := output[name]
			delete(output, name)
			if e.Action == "fail" {
				fmt.Fprint(out, strings.Join(lines, ""))
			} else if e.Test == "" {
				continue
			}
			isChild := func(other string) bool { return strings.HasPrefix(other, name+"/") }
			if e.Action == "pass" && slices.ContainsFunc(results["skip"], isChild) &&
				!slices.ContainsFunc(results["pass"], isChild) {
				continue // go test passes a test whose subtests were all skipped.
			}
			if e.Action == "skip" && len(lines) > 1 {
				_, reason, _ := strings.Cut(lines[len(lines)-2], ": ")
				name += ": " + strings.TrimSpace(reason)
			}
			results[e.Action] = append(results[e.Action], name)
		}
	}
	for _, unfinished := range output { // After a timeout or a crash.
		fmt.Fprint(out, strings.Join(unfinished, ""))
	}
	list(out, "Servers", servers)
	list(out, "Passed", results["pass"])
	list(out, "Not run", results["skip"])
	list(out, "Failed", results["fail"])
	switch {
	case len(results["fail"]) > 0:
		return errors.New("tests failed")
	case len(results["pass"]) == 0:
		return errors.New("no test ran")
	}
	return nil
}

func list(out io.Writer, title string, lines []string) {
	slices.Sort(lines)
	lines = slices.Compact(lines)
	fmt.Fprintf(out, "%s (%d)\n", title, len(lines))
	for _, line := range lines {
		fmt.Fprintln(out, "   ", line)
	}
}
