package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

type summary struct {
	rows            []row
	failures        []failure // These are what the walk could not read.
	jobs, forgotten int
	took            time.Duration
}

// report prints a pass's results, and returns an error if anything could not be read.
func (p *pass) report(s summary) error {
	slices.SortFunc(s.rows, func(a, b row) int { return strings.Compare(a.path, b.path) })
	for _, r := range s.rows {
		if r.hash == "" {
			s.failures = append(s.failures, failure{r.path, cmp.Or(r.failure, "its job did not finish; the next pass tries again")})
		}
	}
	hashed := slices.DeleteFunc(s.rows, func(r row) bool { return r.hash == "" })
	if p.once {
		if err := writeManifest(p.streams.Stdout, hashed); err != nil {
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
func writeManifest(out io.Writer, rows []row) error {
	escapes := strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)
	buffered := bufio.NewWriterSize(out, outputBuffer)
	for _, r := range rows {
		mark, name := "", escapes.Replace(r.path)
		if name != r.path {
			mark = `\`
		}
		if name == "-" {
			name = "./-" // A bare hyphen means standard input.
		}
		_, _ = buffered.WriteString(mark + r.hash + "  " + name + "\n") // Flush reports errors.
	}
	return buffered.Flush()
}
