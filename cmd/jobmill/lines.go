package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/jobmill/jobmill/modules/queue"
)

// A commit holds up the workers, so it is kept to these sizes.
const batchJobs, batchBytes = 2000, 4 << 20

// batch is the jobs of a run of lines.
type batch struct {
	specs           []queue.Spec
	bytes, lastLine int
}

// lines stores a job for each line of stdin. It reads on during each commit, and commits what has come
// meanwhile, so a fast input makes large commits and a slow one waits for nothing.
func (e *enqueuer) lines(ctx context.Context, q *queue.Queue) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	pending := make(chan *batch, 1)
	var readErr error
	go func() {
		defer close(pending)
		readErr = e.read(ctx, pending)
	}()

	stored, nextLine, shown := 0, max(e.fromLine, 1), time.Now()
	finish := func(cause error) error {
		e.progress("")
		if cause == nil && e.printIDs {
			return nil
		}
		if cause == nil {
			return e.report(map[string]int{"enqueued": stored}, "Enqueued %s.", count(stored, "job"))
		}
		if e.json && !e.printIDs {
			cause = errors.Join(cause, e.printJSON(map[string]int{"enqueued": stored, "next_line": nextLine}))
		}
		return fmt.Errorf("%w\n%s", cause, e.account(stored, nextLine, cause))
	}
	for ctx.Err() == nil && e.writeErr == nil {
		var b *batch
		select {
		case <-ctx.Done():
			continue
		case b = <-pending:
		}
		if b == nil && ctx.Err() == nil {
			return finish(readErr)
		} else if b == nil {
			break
		}
		// An interrupt lets the commit end, so that what was stored is known.
		receipts, err := q.Enqueue(context.WithoutCancel(ctx), b.specs...)
		if _, unknown := errors.AsType[*queue.OutcomeUnknownError](err); unknown {
			err = &unsureError{first: b.specs[0].ID(), lastLine: b.lastLine, cause: errors.Unwrap(err)}
		}
		if err != nil {
			return finish(err)
		}
		stored, nextLine = stored+len(receipts), b.lastLine+1
		if e.printIDs {
			e.printReceipts(receipts)
		} else if time.Since(shown) > 100*time.Millisecond {
			e.progress("Enqueued " + count(stored, "job") + "...")
			shown = time.Now()
		}
	}
	return finish(errors.Join(e.writeErr, context.Cause(ctx)))
}

// unsureError is a commit that the database did not answer.
type unsureError struct {
	first    queue.ID
	lastLine int
	cause    error
}

func (e *unsureError) Error() string { return e.cause.Error() }

// account says exactly what a run that stopped early has stored.
func (e *enqueuer) account(stored, nextLine int, cause error) string {
	text := "Nothing was stored."
	if stored > 0 {
		text = fmt.Sprintf("Stored %s, from lines %d to %d, and nothing after. To go on, "+
			"send the input again with --from-line %d.",
			count(stored, "job"), max(e.fromLine, 1), nextLine-1, nextLine)
	}
	if unsure, ok := errors.AsType[*unsureError](cause); ok {
		text = fmt.Sprintf("Stored %s before line %d. Lines %d to %d are either all stored or not at all: "+
			"if \"jobmill jobs show %v\" finds a job, go on with --from-line %d, or else with --from-line %d.",
			count(stored, "job"), nextLine, nextLine, unsure.lastLine, unsure.first, unsure.lastLine+1, nextLine)
	}
	return text
}

func (e *enqueuer) printReceipts(receipts []queue.Receipt) {
	format := "%v\n"
	if e.json {
		format = `{"id":"%v"}` + "\n"
	}
	var text strings.Builder
	for _, receipt := range receipts {
		fmt.Fprintf(&text, format, receipt.ID)
	}
	e.write(text.String())
}

// read sends the jobs of the lines up to the first bad one. It is pending's only sender.
func (e *enqueuer) read(ctx context.Context, pending chan *batch) error {
	lines := bufio.NewScanner(transform.NewReader(e.stdin, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(make([]byte, bufio.MaxScanTokenSize), e.maxPayload+len("\ufeff\r\n"))
	lines.Split(scanLinesOnce())
	number := 1
	for ; lines.Scan() && ctx.Err() == nil; number++ {
		if lines.Err() != nil {
			break // What came before a failed read may be half a line.
		}
		// Each of several joined files may start with a byte order mark.
		payload := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
		if len(payload) == 0 || isComment(payload) || number < e.fromLine {
			continue
		}
		if err := e.checkPayload(payload); err != nil {
			return fmt.Errorf("line %d %w%s", number, err, lineHint(payload))
		}
		spec := e.kind.Job(payload, e.options...)
		b := new(batch)
		select {
		case waiting := <-pending:
			if len(waiting.specs) < batchJobs && waiting.bytes < batchBytes {
				b = waiting
			} else {
				pending <- waiting
				b.specs = make([]queue.Spec, 0, len(waiting.specs))
			}
		default:
		}
		b.specs, b.bytes, b.lastLine = append(b.specs, spec), b.bytes+len(payload), number
		select {
		case pending <- b:
		case <-ctx.Done():
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d %w", number, e.tooLarge())
	case err != nil:
		return fmt.Errorf("read line %d: %w", number, err)
	}
	return nil
}

// scanLinesOnce is [bufio.ScanLines], but does not search the start of a long line again after each read.
func scanLinesOnce() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

// isComment is false for a line with a bare CR, which may hide further lines.
func isComment(line []byte) bool {
	return (line[0] == '#' || bytes.HasPrefix(line, []byte("//"))) && !bytes.ContainsRune(line, '\r')
}

func lineHint(payload []byte) string {
	switch last := payload[len(payload)-1]; {
	case bytes.ContainsRune(payload, '\r'):
		return "; lines must end in LF or CRLF"
	case last == '{' || last == '[' || last == ',':
		return "; put each payload on a line of its own, with no array around them, as \"jq -c\" does"
	}
	return ""
}
