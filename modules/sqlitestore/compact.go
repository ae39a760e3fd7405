package sqlitestore

import (
	"context"
	"errors"
	"fmt"
	"os"
)

// CompactConfig tunes [Compact]. The zero value is ready to use.
type CompactConfig struct {
	// WhileInUse lets it run while programs have the database open. All their writes wait until it is done.
	// If that takes longer than a worker's lease, the worker's running jobs are stopped and run again.
	WhileInUse bool
}

// Compact gives the unused space in the database at path back to the disk, and returns the bytes that the file
// and its log took before and after. SQLite reuses the space of deleted jobs, but never shrinks the file by itself.
//
// It is one transaction, so an interruption loses nothing. It needs free space of the new size twice: beside
// the file, and in the directory for temporary files. If a program has the database open, the error wraps [ErrInUse].
func Compact(ctx context.Context, path string, cfg CompactConfig) (before, after int64, _ error) {
	before = sizeWithLog(path)
	if err := compact(ctx, path, cfg); err != nil {
		return 0, 0, fmt.Errorf("sqlitestore: compact %s: %w", path, err)
	}
	return before, sizeWithLog(path), nil
}

func compact(ctx context.Context, path string, cfg CompactConfig) error {
	if !cfg.WhileInUse {
		if err := checkUnused(ctx, path); errors.Is(err, ErrInUse) { // Opening the file explains any other error better.
			return err
		}
	}
	file, err := openFile(ctx, path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := refuseLoneMount(file.path); err != nil {
		return err
	}
	s := &session{runner: file.Conn}
	s.fail(file.Exec(durable + `PRAGMA temp_store = file; VACUUM`))
	if blocked, _ := s.number(`PRAGMA wal_checkpoint(TRUNCATE)`); blocked != 0 {
		return errors.New("a long transaction keeps the file from shrinking; it shrinks once that has ended")
	}
	return explainFile(ctx, s.err)
}

func sizeWithLog(path string) (bytes int64) {
	path = resolveLinks(path)
	for _, suffix := range []string{"", logSuffix} {
		if info, err := os.Stat(path + suffix); err == nil {
			bytes += info.Size()
		}
	}
	return bytes
}
