package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"
)

type summary struct {
	entries         map[string]entry
	failures        []failure // From the walk.
	jobs, forgotten int
	took            time.Duration
}

// report prints a pass's results, and returns an error if anything could not be read.
func (p *pass) report(s summary) error {
	var hashed []string
	for _, path := range slices.Sorted(maps.Keys(s.entries)) {
		if e := s.entries[path]; e.hash != "" {
			hashed = append(hashed, path)
		} else {
			s.failures = append(s.failures, failure{
				path, cmp.Or(e.failure, "its job did not finish; the next pass tries again"),
			})
		}
	}
	if p.once {
		if err := writeManifest(p.streams.Stdout, hashed, s.entries); err != nil {
			return fmt.Errorf("print the manifest: %w", err)
		}
	}
	for _, f := range s.failures {
		fmt.Fprintf(p.streams.Stderr, "filehash: cannot read %q: %s\n", f.path, f.reason)
	}
	if p.once || s.jobs+s.forgotten > 0 {
		fmt.Fprintf(p.streams.Stderr,
			"filehash: %d files in the manifest; %d new or changed, %d forgotten, %d unreadable, in %v\n",
			len(hashed), s.jobs, s.forgotten, len(s.failures), s.took.Round(time.Millisecond))
	}
	if len(s.failures) > 0 {
		return fmt.Errorf("%d paths could not be read, and are not in the manifest", len(s.failures))
	}
	return nil
}

// outputBuffer is how many bytes of the manifest are written at once.
const outputBuffer = 64 << 10

// writeManifest writes sha256sum's format, in which a line starts with a backslash if its name has escapes.
func writeManifest(out io.Writer, paths []string, entries map[string]entry) error {
	escapes := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	buffered := bufio.NewWriterSize(out, outputBuffer)
	for _, path := range paths {
		mark, name := "", escapes.Replace(path)
		if name != path {
			mark = `\`
		}
		if name == "-" {
			name = "./-" // A bare hyphen means standard input.
		}
		_, _ = buffered.WriteString(mark + entries[path].hash + "  " + name + "\n") // Flush reports errors.
	}
	return buffered.Flush()
}
