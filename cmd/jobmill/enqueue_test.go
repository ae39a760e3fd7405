package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/queue/queuebench"
	"github.com/jobmill/jobmill/modules/sqlitestore"
)

func TestEnqueueOne(t *testing.T) {
	s := newShell(t)
	args := strings.Fields(`enqueue mail {"n":12345678901234567890} --queue bulk --priority -3 --after 1h --max-attempts 2
		--unique k --limit-key tenant:a --start-within 2h`)
	id := s.ok(args...)
	job := decode[queue.Job](s, "jobs", "show", strings.TrimSuffix(id, "\n"))
	assert.Equal(t, job.ID.String()+"\n", id)
	assert.Equal(t,
		[]any{`{"n":12345678901234567890}`, "bulk", -3, time.Hour, 2, "k", "tenant:a", 2 * time.Hour},
		[]any{
			string(job.Payload), job.Queue, job.Priority, job.At.Sub(job.CreatedAt), job.MaxAttempts, job.UniqueKey,
			job.LimitKey, job.Deadline.Sub(job.CreatedAt),
		})
	assert.Equal(t, queue.Receipt{ID: job.ID, Duplicate: true}, decode[queue.Receipt](s, args...))
	assert.Contains(t, s.fails("enqueue", "mail", "--unique", "k"), "one job of all the lines")
	s.terminal = true
	assert.Contains(t, s.fails("enqueue", "mail"), "payload is missing")
}

func TestEnqueueCreatesAQueueButNeverUpgradesOne(t *testing.T) {
	s := newShell(t)
	db := filepath.Join(t.TempDir(), "app.db")
	require.NoError(t, os.WriteFile(db, nil, 0o600))
	s.ok("enqueue", "mail", "1", "--db", db)

	store, err := sqlitestore.Open(t.Context(), db)
	require.NoError(t, err)
	_, err = store.DB().Exec(`UPDATE jobmill_schema SET version = 1, usable_from = 1`)
	require.NoError(t, errors.Join(err, store.Close()))
	for _, command := range []string{"enqueue mail 2", "stats"} {
		assert.Regexp(t, `has version 1 and this program needs \d+; migrate it with "jobmill migrate"`,
			s.fails(append(strings.Fields(command), "--db", db)...))
	}
}

func (s *shell) payloads() []string {
	return namesOf(decode[queue.JobPage](s, "jobs", "list", "--oldest").Jobs, func(job *queue.Job) string {
		return string(job.Payload)
	})
}

func TestLinesAsPeopleSaveThem(t *testing.T) {
	const clean = "{\"to\":\"Åsa 🙂\"}\n[1]\n7\n"
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(clean, "\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	for name, text := range map[string]string{
		"clean": clean, "BOM": "\ufeff" + clean, "no last line end": strings.TrimSpace(clean),
		"CRLF and blanks": "\r\n" + strings.ReplaceAll(clean, "\n", " \r\n\t\r\n"),
		"joined files":    strings.ReplaceAll(clean, "\n", "\n\ufeff"),
		"comments":        "# Mail.\n  // To all.\n" + clean, "UTF-16LE": utf16(unicode.LittleEndian),
		"UTF-16BE": utf16(unicode.BigEndian),
	} {
		s := newShell(t)
		s.stdin = iotest.OneByteReader(strings.NewReader(text))
		assert.Equal(t, "Enqueued 3 jobs.\n", s.ok("enqueue", "mail"), name)
		assert.Equal(t, strings.Split(strings.TrimSpace(clean), "\n"), s.payloads(), name)
	}
}

func TestABadLineStopsAtAKnownPlace(t *testing.T) {
	const good = 2*batchJobs + 17
	for bad, want := range map[string]string{
		"{":                      "a line of its own",
		"\"caf\xe9\"":            "neither UTF-8",
		"1 2":                    "not one JSON value",
		strings.Repeat("1", 1e5): "over the limit of 100 bytes",
		strings.Repeat("1", 101): "over the limit of 100 bytes",
	} {
		s := newShell(t)
		input := "\n" + strings.Repeat("1\n", good) + "%s\n3\n"
		s.stdin = strings.NewReader(fmt.Sprintf(input, bad))
		message := s.fails("enqueue", "mail", "--max-payload", "100")
		assert.Regexp(t, `line 4019 .*`+want+`.*\nStored 4,017 jobs, from lines 1 to 4018, .*--from-line 4019`, message)
		assert.Equal(t, good, s.counts()["ready"])

		s.stdin = strings.NewReader(fmt.Sprintf(input, "2"))
		s.ok("enqueue", "mail", "--from-line", "4019")
		assert.Equal(t, good+2, s.counts()["ready"])
	}
}

func TestHalfALineBeforeAFailedReadIsNotStored(t *testing.T) {
	s := newShell(t)
	s.stdin = io.MultiReader(strings.NewReader("100\n20"), iotest.ErrReader(errors.New("the disk is gone")))
	r := s.run("enqueue", "mail", "--json")
	assert.Contains(t, r.stderr, "read line 2: the disk is gone")
	assert.JSONEq(t, `{"enqueued": 1, "next_line": 2}`, r.out)
	assert.Equal(t, []string{"100"}, s.payloads())
}

// Searching this line again after each byte would read 8 TB.
func TestALongLineIsReadInLinearTime(t *testing.T) {
	s := newShell(t)
	s.stdin = iotest.OneByteReader(strings.NewReader(`"` + strings.Repeat("x", 4<<20) + "\"\n7"))
	began := time.Now()
	assert.Equal(t, "Enqueued 2 jobs.\n", s.ok("enqueue", "mail", "--max-payload", "5000000"))
	assert.Less(t, time.Since(began), time.Minute)
}

func TestASlowInputIsStoredAsItComes(t *testing.T) {
	s := newShell(t)
	reader, writer := io.Pipe()
	defer writer.Close()
	s.stdin = reader
	var stderr bytes.Buffer
	stdout, stop := s.start(&stderr, "enqueue", "mail", "--ids")
	for ids, n := bufio.NewScanner(stdout), 100; n < 102; n++ {
		fmt.Fprintln(writer, n)
		require.True(t, ids.Scan())
		assert.Equal(t, fmt.Sprint(n), string(decode[queue.Job](s, "jobs", "show", ids.Text()).Payload))
	}
	assert.Equal(t, 1, stop())
	assert.Contains(t, stderr.String(), "Stored 2 jobs, from lines 1 to 2")
}

// BenchmarkEnqueueLines uses the payloads of the library's bulk benchmark.
func BenchmarkEnqueueLines(b *testing.B) {
	var lines bytes.Buffer
	load := queuebench.Workload{}.WithDefaults()
	for i := range b.N {
		m := load.Mail(i)
		fmt.Fprintf(&lines, "{\"to\":%q,\"body\":%q,\"sent\":0}\n", m.To, m.Body)
	}
	args := []string{"enqueue", "mail", "--db", filepath.Join(b.TempDir(), "jobs.db")}
	b.ResetTimer()
	require.Zero(b, run(b.Context(), args, func(string) string { return "" }, &lines, io.Discard, io.Discard))
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "jobs/s")
}
