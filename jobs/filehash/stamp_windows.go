package main

import (
	"io/fs"
	"time"

	"github.com/djherbis/times"
)

const openFlags = 0

// Windows gives the change time only for an open file. Without it the file counts as changed.
func changeTimeAndInode(path string, _ fs.FileInfo) (int64, uint64) {
	if known, err := times.Lstat(path); err == nil && known.HasChangeTime() {
		return known.ChangeTime().UnixNano(), 0
	}
	return time.Now().UnixNano(), 0
}
