package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"
)

// build compiles a package, and returns the program's path.
func (b *bench) build(pkg string) (string, error) {
	program := filepath.Join(b.dir, filepath.Base(pkg))
	_, err := b.goTool("build", "-o", program, repository+pkg)
	return program, err
}

// timeCommands runs each command by turns, and returns their median times in milliseconds.
func (b *bench) timeCommands(before func() error, commands ...[]string) ([]float64, error) {
	return b.medians(func() (times []float64, _ error) {
		if err := before(); err != nil {
			return nil, err
		}
		for _, command := range commands {
			var stderr bytes.Buffer
			cmd := exec.CommandContext(b.ctx, command[0], command[1:]...)
			cmd.Stderr = &stderr
			began := time.Now()
			if err := cmd.Run(); err != nil {
				return nil, fmt.Errorf("%s: %w\n%s", command[0], err, &stderr)
			}
			times = append(times, time.Since(began).Seconds()*1000)
		}
		return times, nil
	})
}

func jobStart(b *bench) ([]row, error) {
	empty, emptyErr := b.build("testing/bench/programs/empty")
	job, jobErr := b.build("testing/bench/programs/job")
	if err := errors.Join(emptyErr, jobErr); err != nil {
		return nil, err
	}
	often := *b
	often.runs *= 10
	times, err := often.timeCommands(func() error { return nil }, []string{job, "-Once"}, []string{empty})
	if err != nil {
		return nil, err
	}
	return []row{judged("A job's start, one pass and exit", fmt.Sprintf("%.1f ms against %.1f ms", times[0], times[1]),
		"within 20 ms of an empty program", times[0]-times[1] <= 20)}, nil
}

func fileHashing(b *bench) ([]row, error) {
	filehash, err := b.build("jobs/filehash")
	if err != nil {
		return nil, err
	}
	// timeTree returns the times of a first pass, of sha256sum, of a second pass and of find.
	timeTree := func(name string, files, size int) ([]float64, error) {
		tree, state := filepath.Join(b.dir, name), filepath.Join(b.dir, "state")
		if err := plantTree(tree, files, size); err != nil {
			return nil, err
		}
		pass := []string{filehash, "-Once", "-Directory", tree, "-Database", filepath.Join(state, "filehash.db")}
		forget := func() error { return errors.Join(os.RemoveAll(state), os.Mkdir(state, 0o700)) }
		return b.timeCommands(forget, pass, []string{"sh", "-c", `find "$0" -type f -print0 | xargs -0 sha256sum`, tree},
			pass, []string{"find", tree, "-type", "f", "-printf", `%s %T@ %p\n`})
	}
	small, smallErr := timeTree("small", 10_000, 4096)
	large, largeErr := timeTree("large", 4, 128<<20)
	if err := errors.Join(smallErr, largeErr); err != nil {
		return nil, err
	}
	return []row{
		within("filehash, 10,000 files of 4 KiB", small[0], small[1], "ms", 2, "find and sha256sum"),
		within("filehash, 4 files of 128 MiB", large[0], large[1], "ms", 1.0/3, "find and sha256sum"),
		within("filehash, 10,000 unchanged files", small[2], small[3], "ms", 2, "find with stat"),
	}, nil
}

// plantTree writes files of random bytes, a hundred to a directory.
func plantTree(root string, files, size int) error {
	content := make([]byte, size)
	for i := range files {
		dir := filepath.Join(root, strconv.Itoa(i/100))
		rand.Read(content)
		if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), content, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
