package main

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// tree is the directory being hashed.
type tree struct {
	root string // Absolute, with symbolic links resolved.
	id   string // Keeps its rows and jobs apart from those of other trees in the database.
}

func (t *tree) queue() string { return "filehash-" + t.id }

func newTree(o options) (*tree, error) {
	root, err := realPath(o.Directory)
	if err != nil {
		return nil, fmt.Errorf("-Directory must name a directory that exists: %w", err)
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("-Directory must name a directory, and %q is not one", root)
	}
	var machine string
	if onServer(o.Database) { // The same path on another machine is another tree.
		machine, err = os.Hostname()
		if err != nil {
			return nil, err
		}
	}
	sum := sha256.Sum256([]byte(machine + "\x00" + root))
	return &tree{root: root, id: hex.EncodeToString(sum[:16])}, nil
}

// realPath resolves links before it drops any "..", as the operating system does.
func realPath(name string) (string, error) {
	resolved, err := filepath.EvalSymlinks(name)
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	working, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(working + string(filepath.Separator) + resolved)
}

// osPath turns a slash-separated path within the tree into one that the operating system can open.
func (t *tree) osPath(relative string) string {
	return filepath.Join(t.root, filepath.FromSlash(relative))
}

// failure is a file or directory that could not be read.
type failure struct{ path, reason string }

func reasonOf(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return err.Error()
}
