package sqlite

import (
	"crypto/rand"

	"github.com/ncruces/go-sqlite3/vfs"
)

// SQLite writes each page of a commit to its log in two calls to the system, which cost more than the flush that follows.
// The types in this file join those writes. They do so only during [Conn.Commit], while the connection holds the write lock,
// and nothing is held back past the flush that makes the commit durable.

// joiningVFS is the system's files, with a [joiningLog] in place of the log. It serves one connection.
type joiningVFS struct {
	vfs.VFSFilename
	name string
	log  *joiningLog // Nil until SQLite has opened the log.
}

func registerJoiningVFS() *joiningVFS {
	system := &joiningVFS{VFSFilename: vfs.Find("").(vfs.VFSFilename), name: "jobmill-" + rand.Text()}
	vfs.Register(system.name, system)
	return system
}

func (v *joiningVFS) OpenFilename(name *vfs.Filename, flags vfs.OpenFlag) (vfs.File, vfs.OpenFlag, error) {
	file, opened, err := v.VFSFilename.OpenFilename(name, flags)
	if err != nil || flags&vfs.OPEN_WAL == 0 {
		return file, opened, err
	}
	v.log = &joiningLog{File: file}
	return v.log, opened, nil
}

// joiningLog holds back writes that follow each other, for as long as it is joining.
type joiningLog struct {
	vfs.File
	joining bool
	held    []byte
	heldAt  int64
}

// mostHeld is how many bytes a log holds back before it writes them.
const mostHeld = 96 << 10

func (l *joiningLog) WriteAt(data []byte, at int64) (int, error) {
	if !l.joining {
		return l.File.WriteAt(data, at)
	}
	if at != l.heldAt+int64(len(l.held)) || len(l.held) >= mostHeld {
		if err := l.writeHeld(); err != nil {
			return 0, err
		}
		l.heldAt = at
	}
	l.held = append(l.held, data...)
	return len(data), nil
}

func (l *joiningLog) writeHeld() error {
	if len(l.held) == 0 {
		return nil
	}
	_, err := l.File.WriteAt(l.held, l.heldAt)
	l.held = l.held[:0]
	return err
}

func (l *joiningLog) Sync(flags vfs.SyncFlag) error {
	if err := l.writeHeld(); err != nil {
		return err
	}
	return l.File.Sync(flags)
}

func (l *joiningLog) ReadAt(data []byte, at int64) (int, error) {
	if err := l.writeHeld(); err != nil {
		return 0, err
	}
	return l.File.ReadAt(data, at)
}

func (l *joiningLog) Size() (int64, error) {
	if err := l.writeHeld(); err != nil {
		return 0, err
	}
	return l.File.Size()
}

func (l *joiningLog) Truncate(size int64) error {
	if err := l.writeHeld(); err != nil {
		return err
	}
	return l.File.Truncate(size)
}

// Commit commits the open transaction. The connection must have synchronous = FULL, so that the commit ends in a flush.
func (c *Conn) Commit() error {
	if log := c.files.log; log != nil {
		log.joining = true
		// Bytes are left only if the commit has failed. The lock may be gone by then, so they must not be written.
		defer func() { log.joining, log.held = false, log.held[:0] }()
	}
	_, err := c.Run("COMMIT", nil)
	return err
}
