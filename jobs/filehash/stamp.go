package main

import (
	"io/fs"
	"strconv"
	"time"
)

// stamp is what is known of a file without reading it. Any write changes it, because it holds the
// change time, which unlike the modification time cannot be set or copied.
type stamp struct {
	size, modified, changed int64
	inode                   uint64
}

func stampOf(path string, info fs.FileInfo) stamp {
	s := stamp{size: info.Size(), modified: info.ModTime().UnixNano()}
	s.changed, s.inode = changeTimeAndInode(path, info)
	return s
}

func (s stamp) String() string {
	text := make([]byte, 0, 64)
	for _, field := range [...]uint64{uint64(s.size), uint64(s.modified), uint64(s.changed), s.inode} {
		text = append(strconv.AppendUint(text, field, 32), '.')
	}
	return string(text)
}

// settlesIn returns how long a further write might still leave the stamp as it is, because file systems
// read a coarse clock: one that ticks every 16 ms at worst, or every 2 s if it shows whole seconds.
func (s stamp) settlesIn(now time.Time) time.Duration {
	tick := 20 * time.Millisecond
	if s.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return min(time.Unix(0, s.changed).Add(tick).Sub(now), tick)
}
