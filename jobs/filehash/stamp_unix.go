//go:build unix

package main

import (
	"io/fs"
	"syscall"

	"github.com/djherbis/times"
)

// A file that became a link or a pipe since the walk must neither be followed nor block.
const openFlags = syscall.O_NOFOLLOW | syscall.O_NONBLOCK

func changeTimeAndInode(_ string, info fs.FileInfo) (int64, uint64) {
	return times.Get(info).ChangeTime().UnixNano(), info.Sys().(*syscall.Stat_t).Ino
}
