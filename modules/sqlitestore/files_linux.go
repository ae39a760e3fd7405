package sqlitestore

import (
	"io/fs"
	"syscall"

	"golang.org/x/sys/unix"
)

// isStillAt reports whether a path is known to lead to a file. Unlike os.Stat, it does not ask for the file's times.
// Once they have been asked for, Linux records new ones at the very next write, which slows a commit by a tenth.
func isStillAt(path string, file fs.FileInfo) bool {
	var found unix.Statx_t
	wanted, known := file.Sys().(*syscall.Stat_t)
	if !known || unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_INO, &found) != nil {
		return false
	}
	device := uint64(wanted.Dev) //nolint:unconvert // It is narrower on some processors.
	return found.Mask&unix.STATX_INO != 0 && found.Ino == wanted.Ino && unix.Mkdev(found.Dev_major, found.Dev_minor) == device
}
