//go:build !linux

package sqlitestore

import "io/fs"

// isStillAt is a shortcut that only Linux has.
func isStillAt(string, fs.FileInfo) bool { return false }
