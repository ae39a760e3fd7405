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
	"syscall"
	"time"

	"github.com/jobmill/jobmill/modules/queue"
	"github.com/jobmill/jobmill/modules/work"
)

// hashJob names one file. Its path is escaped.
type hashJob struct {
	Path string `json:"path"`
}

const hashFile = queue.Kind[hashJob]("filehash.hash")

const bufferSize, largeFile = 128 << 10, 1 << 20

type hasher struct {
	tree     *tree
	manifest *manifest
	buffers  sync.Pool
	// Large files take turns, one for each processor: then an interruption loses little, and a disk seeks less.
	largeFiles chan struct{}
	// Each transaction on a server takes a connection, so only a few are open at once.
	transactions chan struct{}
}

func newHasher(t *tree, m *manifest, d *database, o options) work.Handler[hashJob] {
	h := &hasher{tree: t, manifest: m, largeFiles: make(chan struct{}, runtime.GOMAXPROCS(0))}
	h.transactions = make(chan struct{}, cmp.Or(d.mostTransactions, o.Slots))
	h.buffers.New = func() any { return new([bufferSize]byte) }
	return h.handle
}

// handle stores a file's hash, or why it has none, in the transaction that finishes the job.
func (h *hasher) handle(ctx context.Context, job hashJob) error {
	relative, err := url.PathUnescape(job.Path)
	if err != nil {
		return work.Permanent(err)
	}
	result, err := h.hash(ctx, h.tree.osPath(relative))
	gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.ENOTDIR)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, syscall.EMFILE):
		return work.Snooze(50 * time.Millisecond)
	case err != nil:
		result = entry{failure: reasonOf(err)}
	}
	select {
	case h.transactions <- struct{}{}:
		defer func() { <-h.transactions }()
	case <-ctx.Done():
		return ctx.Err()
	}
	info, _ := queue.Current(ctx)
	return queue.Complete(ctx, func(tx *sql.Tx) error {
		if gone {
			return h.manifest.forget(ctx, tx, relative, info.ID.String())
		}
		result.job = info.ID.String()
		return h.manifest.record(ctx, tx, relative, result)
	})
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
