//go:build unix

package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/sqlitestore"
	"github.com/jobmill/jobmill/modules/work"
)

const childVariable = "FILEHASH_TEST_CHILD"

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) != "" {
		main()
	}
	os.Exit(m.Run())
}

type sandbox struct {
	*testing.T
	dir, database string
}

func newSandbox(t *testing.T, files map[string]string) sandbox {
	s := sandbox{t, t.TempDir(), filepath.Join(t.TempDir(), "filehash.db")}
	for name, content := range files {
		s.write(name, content)
	}
	return s
}

func (s sandbox) path(name string) string { return filepath.Join(s.dir, name) }

func (s sandbox) write(name, content string) {
	require.NoError(s, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	require.NoError(s, os.WriteFile(s.path(name), []byte(content), 0o644))
}

func (s sandbox) args(more ...string) []string {
	return append([]string{"-Directory", s.dir, "-Database", s.database}, more...)
}

func (s sandbox) once() (manifest, messages string) {
	var stdout, stderr bytes.Buffer
	code := program().Run(s.Context(), s.args("-Once"), nil, &stdout, &stderr)
	require.Zero(s, code, stderr.String())
	return stdout.String(), stderr.String()
}

func (s sandbox) child() *exec.Cmd {
	cmd := exec.CommandContext(s.Context(), os.Args[0], s.args("-Once", "-Slots", "2")...)
	cmd.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// succeeded returns a function that counts the finished jobs.
func (s sandbox) succeeded() func() int {
	store, err := sqlitestore.Open(s.Context(), s.database)
	require.NoError(s, err)
	s.Cleanup(func() { store.Close() })
	q, err := queue.New(store, queue.Config{})
	require.NoError(s, err)
	return func() int {
		counts, err := q.Counts(s.Context())
		assert.NoError(s, err)
		return counts[queue.Succeeded]
	}
}

func line(content, name string) string {
	return fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(content)), name)
}

func TestTheGraphIsWhole(t *testing.T) { require.NoError(t, program().Check()) }

func TestTheManifestFollowsTheTree(t *testing.T) {
	s := newSandbox(t, map[string]string{"a/b": "1", "a.txt": "2", "gone": "3", "empty": ""})
	manifest, messages := s.once()
	assert.Equal(t, line("2", "a.txt")+line("1", "a/b")+line("", "empty")+line("3", "gone"), manifest)
	assert.Regexp(t, `^filehash: 4 files in the manifest; 4 new or changed, 0 forgotten, 0 unreadable, in \S+\n$`, messages)

	before, err := os.Stat(s.path("a/b"))
	require.NoError(t, err)
	s.write("a/b", "9")
	require.NoError(t, os.Chtimes(s.path("a/b"), before.ModTime(), before.ModTime()))
	require.NoError(t, os.Remove(s.path("gone")))
	manifest, messages = s.once()
	assert.Equal(t, line("2", "a.txt")+line("9", "a/b")+line("", "empty"), manifest)
	assert.Contains(t, messages, "1 new or changed, 1 forgotten")

	again, messages := s.once()
	assert.Equal(t, manifest, again)
	assert.Contains(t, messages, "0 new or changed, 0 forgotten")
}

func TestSha256sumAcceptsOddNames(t *testing.T) {
	checker, err := exec.LookPath("sha256sum")
	if err != nil {
		t.Skip("sha256sum is not installed")
	}
	files := map[string]string{}
	for _, name := range []string{
		"-", " lead", "trail ", "*star", `back\slash`, "new\nline", "return\r", "\xff\xfe", "é/😀", "%41?#", "a:b",
		`"'`, "*", strings.Repeat("é/", 150) + "a", strings.Repeat("é/", 150) + "b",
	} {
		files[name] = name
	}
	s := newSandbox(t, files)
	manifest, _ := s.once()
	listing := filepath.Join(t.TempDir(), "sums")
	require.NoError(t, os.WriteFile(listing, []byte(manifest), 0o600))
	check := exec.Command(checker, "--check", "--strict", listing)
	check.Dir = s.dir
	output, err := check.CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, len(files), strings.Count(string(output), ": OK\n"))
}

func TestPipesLinksAndItsOwnFilesAreSkipped(t *testing.T) {
	s := newSandbox(t, map[string]string{"file": "1", "state.db.txt": "2"})
	require.NoError(t, syscall.Mkfifo(s.path("pipe"), 0o600))
	require.NoError(t, os.Symlink("file", s.path("link")))
	require.NoError(t, os.Symlink(".", s.path("loop")))
	s.database = s.path("loop/state.db")
	sums, err := os.Create(s.path("SHA256SUMS"))
	require.NoError(t, err)
	defer sums.Close()
	child := s.child()
	child.Stdout = sums
	require.NoError(t, child.Run())
	manifest, err := os.ReadFile(sums.Name())
	require.NoError(t, err)
	assert.Equal(t, line("1", "file")+line("2", "state.db.txt"), string(manifest))
}

func TestTreesThatShareADatabaseNeverMix(t *testing.T) {
	first := newSandbox(t, map[string]string{"same": "1", "only": "2"})
	second := newSandbox(t, map[string]string{"same": "3"})
	second.database = first.database
	first.once()
	manifest, _ := second.once()
	assert.Equal(t, line("3", "same"), manifest)
	manifest, messages := first.once()
	assert.Equal(t, line("2", "only")+line("1", "same"), manifest)
	assert.Contains(t, messages, "0 new or changed")
}

func TestUnreadablePathsAreNamedAndTheRestFinish(t *testing.T) {
	s := newSandbox(t, map[string]string{"fine": "1", "secret\x1b": "2", "closed/inner": "3"})
	for _, name := range []string{"secret\x1b", "closed"} {
		require.NoError(t, os.Chmod(s.path(name), 0))
		t.Cleanup(func() { _ = os.Chmod(s.path(name), 0o700) })
	}
	child := s.child()
	if os.Geteuid() == 0 { // Root reads anything, so the child runs as nobody, from a copy that it can reach.
		binary, err := os.ReadFile(child.Path)
		require.NoError(t, err)
		child.Path = filepath.Join(filepath.Dir(s.database), "filehash")
		require.NoError(t, os.WriteFile(child.Path, binary, 0o755))
		for _, dir := range []string{filepath.Dir(s.dir), s.dir, filepath.Dir(s.database)} {
			require.NoError(t, os.Chmod(dir, 0o777))
		}
		child.Dir, child.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	}
	var stderr bytes.Buffer
	child.Stderr = &stderr
	manifest, err := child.Output()
	require.EqualError(t, err, "exit status 1")
	assert.Equal(t, line("1", "fine"), string(manifest))
	assert.Contains(t, stderr.String(), `cannot read "secret\x1b": permission denied`)
	assert.Contains(t, stderr.String(), `cannot read "closed": permission denied`)
}

func TestItResumesAfterAKillWithoutRereading(t *testing.T) {
	const files = 400
	s := newSandbox(t, nil)
	var want strings.Builder
	for i := range files {
		name := fmt.Sprintf("%04d", i)
		s.write(name, name)
		want.WriteString(line(name, name))
	}
	succeeded := s.succeeded()
	child := s.child()
	require.NoError(t, child.Start())
	require.Eventually(t, func() bool { return succeeded() >= 20 }, time.Minute, time.Millisecond)
	_ = child.Process.Kill()
	_ = child.Wait()

	manifest, _ := s.once()
	assert.Equal(t, want.String(), manifest)
	assert.Equal(t, files, succeeded(), "one job for each file")
}

func TestProcessesShareATreeAndEachPrintsItsManifest(t *testing.T) {
	s := newSandbox(t, nil)
	var want string
	const files = 700
	for i := range files {
		name := fmt.Sprintf("%04d", i)
		s.write(name, name)
		want += line(name, name)
	}
	var processes sync.WaitGroup
	for range 4 {
		processes.Go(func() {
			manifest, err := s.child().Output()
			if assert.NoError(t, err) {
				assert.Equal(t, want, string(manifest))
			}
		})
	}
	processes.Wait()
	assert.Equal(t, files, s.succeeded()(), "each file has one job")
}

func TestWithoutOnceItKeepsTheManifestCurrent(t *testing.T) {
	s := newSandbox(t, map[string]string{"first": "1"})
	succeeded := s.succeeded()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var stdout, stderr bytes.Buffer
	code := make(chan int)
	go func() { code <- program().Run(ctx, s.args("-Sleep", "5"), nil, &stdout, &stderr) }()
	require.Eventually(t, func() bool { return succeeded() == 1 }, time.Minute, time.Millisecond)
	staged := newSandbox(t, map[string]string{"second": "2"})
	require.NoError(t, os.Rename(staged.path("second"), s.path("second")))
	require.Eventually(t, func() bool { return succeeded() == 2 }, time.Minute, time.Millisecond)
	stop()
	assert.Zero(t, <-code)
	assert.Empty(t, stdout.String())

	manifest, messages := s.once()
	assert.Equal(t, line("1", "first")+line("2", "second"), manifest)
	assert.Contains(t, messages, "0 new or changed")
}

func TestAFreshStampIsNotTrustedUntilTheClockHasTicked(t *testing.T) {
	now := time.Unix(100, 5e6)
	assert.Equal(t, 16*time.Millisecond, stamp{changed: time.Unix(100, 1e6).UnixNano()}.settlesIn(now))
	assert.Equal(t, 1995*time.Millisecond, stamp{changed: time.Unix(100, 0).UnixNano()}.settlesIn(now))
	assert.Equal(t, 20*time.Millisecond, stamp{changed: time.Unix(999, 1).UnixNano()}.settlesIn(now),
		"a file from the future")
	assert.Negative(t, stamp{changed: 1}.settlesIn(now))
}

func TestOnlySmallSettledFilesShareASlot(t *testing.T) {
	assert.Equal(t, hashSmallFile, kindFor(stamp{size: smallFile, changed: 1}))
	assert.Equal(t, hashFile, kindFor(stamp{size: smallFile + 1, changed: 1}))
	assert.Equal(t, hashFile, kindFor(stamp{changed: time.Now().Add(time.Hour).UnixNano()}))
}

// open returns the sandbox's tree and manifest, and a queue with no worker.
func (s sandbox) open() (*tree, *manifest, *queue.Queue) {
	o := options{Directory: s.dir, Database: s.database}
	root, err := newTree(o)
	require.NoError(s, err)
	d, err := openDatabase(s.Context(), o, root, work.Telemetry{})
	require.NoError(s, err)
	s.Cleanup(func() { d.Close() })
	m, err := openManifest(s.Context(), d, root)
	require.NoError(s, err)
	q, err := queue.New(d, queue.Config{})
	require.NoError(s, err)
	return root, m, q
}

func TestStoredJobsOfEitherKindAreResumed(t *testing.T) {
	for _, kind := range []queue.Kind[hashJob]{"filehash.hash", "filehash.hash-small"} {
		s := newSandbox(t, map[string]string{"a": "1", "b": "2", "gone": "3"})
		root, m, q := s.open()
		p := &pass{tree: root, manifest: m, queue: q}
		for _, name := range []string{"a", "b", "gone"} {
			info, err := os.Lstat(s.path(name))
			require.NoError(t, err)
			p.changed = append(p.changed, change{path: name, stamp: stampOf(s.path(name), info).String(), kind: kind})
		}
		require.NoError(t, p.enqueueChanged(t.Context()))
		_, err := kind.Enqueue(t.Context(), q, hashJob{"%zz"}, queue.On(root.queue()))
		require.NoError(t, err)
		require.NoError(t, os.Remove(s.path("gone")))

		manifest, _ := s.once()
		assert.Equal(t, line("1", "a")+line("2", "b"), manifest)
		assert.Equal(t, 3, s.succeeded()(), "no file gets a second job, and a malformed one fails alone")
	}
}

func TestAResultFillsOnlyTheRowThatWaitsForIt(t *testing.T) {
	for _, embedded := range []bool{true, false} {
		_, m, _ := newSandbox(t, nil).open()
		m.embedded = embedded
		filled, passedOn := row{"filled", entry{job: "1", hash: "h"}}, row{"passed on", entry{job: "newer"}}
		require.NoError(t, m.update(t.Context(), func(tx *sql.Tx) error {
			require.NoError(t, m.replace(t.Context(), tx, nil, []row{{"filled", entry{job: "1"}}, {"gone", entry{job: "2"}}, passedOn}))
			return m.record(t.Context(), tx, []result{
				{row: filled},
				{row: row{"gone", entry{job: "2"}}, gone: true},
				{row: row{"passed on", entry{job: "3", hash: "stale"}}},
				{row: row{"forgotten", entry{job: "4", hash: "stale"}}},
			})
		}))
		rows, err := m.load(t.Context(), nil)
		require.NoError(t, err)
		assert.ElementsMatch(t, []row{filled, passedOn}, rows)
	}
}
