package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"text/tabwriter"

	"golang.org/x/term"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// console is the only way out to the user. Its methods mask secrets and spell out control characters.
// Results go to stdout; notes, questions and progress go to stderr.
type console struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	secrets        *redact.Secrets
	raw            bool // JSON is printed as it is stored, with no secret masked.

	stdinIsTerminal, stdoutIsTerminal, stderrIsTerminal bool

	writeErr error      // The first failure to write a result.
	mu       sync.Mutex // Guards stderr.
}

func newConsole(stdin io.Reader, stdout, stderr io.Writer) *console {
	isTerminal := func(stream any) bool {
		file, ok := stream.(*os.File)
		return ok && term.IsTerminal(int(file.Fd()))
	}
	return &console{
		stdin: stdin, stdout: stdout, stderr: stderr, secrets: new(redact.Secrets),
		stdinIsTerminal: isTerminal(stdin), stdoutIsTerminal: isTerminal(stdout), stderrIsTerminal: isTerminal(stderr),
	}
}

func (c *console) safe(text, keep string) string { return redact.SpellOut(c.secrets.Mask(text), keep) }

func (c *console) write(text string) {
	if _, err := io.WriteString(c.stdout, text); err != nil && c.writeErr == nil {
		c.writeErr = fmt.Errorf("write the output: %w", err)
	}
}

// printf writes a line of the result.
func (c *console) printf(format string, args ...any) {
	c.write(c.safe(fmt.Sprintf(format, args...), "\n") + "\n")
}

// printIndented writes stored text so that none of its lines can pass for one of ours.
func (c *console) printIndented(text string) { c.printMasked(c.secrets.Mask(text)) }

// printMasked is printIndented for text whose secrets are masked already.
func (c *console) printMasked(text string) {
	c.write("  " + redact.SpellOut(strings.NewReplacer("\r\n", "\n  ", "\n", "\n  ", "\t", "    ").Replace(
		strings.TrimRight(text, "\n")), "\n") + "\n")
}

// table writes rows in columns.
func (c *console) table(rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(columns, c.safe(cell, ""), "\t")
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // Writing to a strings.Builder cannot fail.
	for line := range strings.Lines(text.String()) {
		c.write(strings.TrimRight(line, " \n") + "\n")
	}
}

// printJSON writes value on one line.
func (c *console) printJSON(value any) error {
	var encoded bytes.Buffer
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	line := bytes.TrimSpace(encoded.Bytes())
	if !c.raw {
		line = c.secrets.MaskJSON(line)
	}
	c.write(redact.SpellOutInJSON(string(line)) + "\n")
	return nil
}

func (c *console) writeNote(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	fmt.Fprint(c.stderr, text)
}

func (c *console) notef(format string, args ...any) {
	c.writeNote(c.safe(strings.TrimRight(fmt.Sprintf(format, args...), "\n"), "\n\t") + "\n")
}

// notes returns stderr for code that wants a writer.
func (c *console) notes() io.Writer { return noteWriter{c} }

type noteWriter struct{ *console }

func (w noteWriter) Write(text []byte) (int, error) {
	w.writeNote(w.safe(string(text), "\n\t"))
	return len(text), nil
}

// progress overwrites a terminal's last line. The empty text clears it.
func (c *console) progress(text string) {
	if c.stderrIsTerminal {
		c.writeNote(fmt.Sprintf("\r%-60s\r", text))
	}
}

// confirm returns nil only if the user answers yes.
func (c *console) confirm(ctx context.Context, deed string) error {
	if !c.stdinIsTerminal {
		return fmt.Errorf("this would %s, and there is no terminal to ask on; add --yes to go ahead", deed)
	}
	c.writeNote(c.safe("This will "+deed+". Go ahead? [y/N] ", ""))
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.stdin).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-ctx.Done():
		c.writeNote("\n")
	}
	return errors.New("nothing was changed")
}
