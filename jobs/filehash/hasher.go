package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/url"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// hashJob names one file. Its path is escaped.
type hashJob struct {
	Path string `json:"path"`
}

const (
	// hashFile is the kind for a file that is worth a slot of its own.
	hashFile = queue.Kind[hashJob]("filehash.hash")
	// hashSmallFile is the kind for a file that takes less time to read than to commit. Many share a slot and a commit.
	hashSmallFile = queue.Kind[hashJob]("filehash.hash-small")
)

// smallFilesAtOnce is the most jobs that share a slot. It must not pass rowsAtOnce.
const smallFilesAtOnce = 125

// These are sizes in bytes.
const bufferSize, smallFile, largeFile = 128 << 10, 64 << 10, 1 << 20

// kindFor picks a file's kind. One whose stamp has yet to settle would make the others of its slot wait with it.
func kindFor(s stamp) queue.Kind[hashJob] {
	if s.size > smallFile || s.settlesIn(time.Now()) > 0 {
		return hashFile
	}
	return hashSmallFile
}

type hasher struct {
	tree     *tree
	manifest *manifest
	buffers  sync.Pool
	busy     atomic.Int32 // It counts the handlers that are running.
	// Large files take turns, one for each processor: then an interruption loses little, and a disk seeks less.
	largeFiles chan struct{}
	// Each transaction on a server takes a connection, so only a few are open at once.
	transactions chan struct{}
}

func newHasher(t *tree, m *manifest, d *database, o options) *hasher {
	h := &hasher{tree: t, manifest: m, largeFiles: make(chan struct{}, runtime.GOMAXPROCS(0))}
	h.transactions = make(chan struct{}, cmp.Or(d.mostTransactions, o.Slots))
	h.buffers.New = func() any { return new([bufferSize]byte) }
	return h
}

func (h *hasher) forOne() work.Handler[hashJob] {
	return func(ctx context.Context, job hashJob) error {
		h.busy.Add(1)
		defer h.busy.Add(-1)
		found, err := h.examine(ctx, job)
		if err != nil {
			return err
		}
		return h.complete(ctx, []result{found})
	}
}

func (h *hasher) forMany() work.Handler[[]hashJob] {
	return func(ctx context.Context, jobs []hashJob) error {
		h.busy.Add(1)
		defer h.busy.Add(-1)
		results := make([]result, 0, len(jobs))
		for i, job := range jobs {
			found, err := h.examine(queue.Item(ctx, i), job)
			switch {
			case ctx.Err() != nil:
				return ctx.Err()
			case err != nil:
				queue.FailItem(ctx, i, err)
			default:
				results = append(results, found)
			}
		}
		if len(results) == 0 {
			return nil
		}
		return h.complete(ctx, results)
	}
}

// examine returns a file's hash, or why it has none. An error is the outcome of the job, and nothing is stored for it.
func (h *hasher) examine(ctx context.Context, job hashJob) (result, error) {
	relative, err := url.PathUnescape(job.Path)
	if err != nil {
		return result{}, work.Permanent(err)
	}
	found, err := h.hash(ctx, h.tree.osPath(relative))
	switch {
	case ctx.Err() != nil:
		return result{}, ctx.Err()
	case errors.Is(err, syscall.EMFILE):
		return result{}, work.Snooze(50 * time.Millisecond)
	case err != nil:
		found = entry{failure: reasonOf(err)}
	}
	info, _ := queue.Current(ctx)
	found.job = info.ID.String()
	gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR)
	return result{row{relative, found}, gone}, nil
}

// complete stores results in the transaction that finishes their jobs.
func (h *hasher) complete(ctx context.Context, results []result) error {
	select {
	case h.transactions <- struct{}{}:
		defer func() { <-h.transactions }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return queue.Complete(ctx, func(tx *sql.Tx) error { return h.manifest.record(ctx, tx, results) })
}

// hash reads the file again if it changes meanwhile. One that never holds still gets no stamp,
// so that the next pass returns to it.
func (h *hasher) hash(ctx context.Context, path string) (result entry, err error) {
	for range 3 {
		result, err = h.read(ctx, path)
		if err != nil || result.stamp != "" {
			break
		}
	}
	return result, err
}

func (h *hasher) read(ctx context.Context, path string) (entry, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|openFlags, 0)
	if err != nil {
		return entry{}, err
	}
	defer file.Close()
	before, err := stampOpenFile(file)
	if err != nil {
		return entry{}, err
	}
	if wait := before.settlesIn(time.Now()); wait > 0 {
		if err := work.Sleep(ctx, wait); err != nil {
			return entry{}, err
		}
	}
	if before.size > largeFile {
		h.largeFiles <- struct{}{}
		defer func() { <-h.largeFiles }()
	}

	buffer := h.buffers.Get().(*[bufferSize]byte)
	defer h.buffers.Put(buffer)
	digest := sha256.New()
	if _, err := io.CopyBuffer(digest, interruptible{ctx, file}, buffer[:]); err != nil {
		return entry{}, err
	}
	result := entry{hash: hex.EncodeToString(digest.Sum(nil))}
	after, err := stampOpenFile(file)
	if after == before {
		result.stamp = after.String()
	}
	return result, err
}

func stampOpenFile(file *os.File) (stamp, error) {
	info, err := file.Stat()
	if err != nil {
		return stamp{}, err
	}
	if !info.Mode().IsRegular() {
		return stamp{}, fs.ErrNotExist
	}
	return stampOf(file.Name(), info), nil
}

type interruptible struct {
	ctx    context.Context
	reader io.Reader
}

func (r interruptible) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.reader.Read(p)
}
