package settings

import (
	"cmp"
	"crypto/sha512"
	"encoding/hex"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

// Config tunes a [Source]. The zero value is ready to use.
type Config struct {
	Getenv func(name string) string // Supplies overrides. Nil means os.Getenv.
	Logger *slog.Logger             // Receives the file's hash when it changes, and warnings. Nil means slog.Default().
}

// Source holds the last good [File] of a path, with the environment over it. It resolves no secrets,
// so the vault can be configured from it. It is safe for concurrent use; a nil *Source is empty.
type Source struct {
	cfg        Config
	name, path string
	current    atomic.Pointer[File]

	mu       sync.Mutex // Guards what follows, and orders reloads.
	hash     [sha512.Size]byte
	readOnce bool // The path is a pipe, or there is none.
}

// Open reads the settings file at path. With an empty path, the settings are the environment alone.
func Open(path string, cfg Config) (*Source, error) {
	if cfg.Getenv == nil {
		cfg.Getenv = os.Getenv
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	s := &Source{cfg: cfg, name: path, readOnce: path == ""}
	if path == "" {
		s.current.Store((&File{warnings: &warnings{log: cfg.Logger}}).WithEnvironment(cfg.Getenv))
		return s, nil
	}
	var err error
	s.path, err = filepath.Abs(path)
	if err == nil { // The job may change its directory.
		err = s.Reload()
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

// File returns the current settings.
func (s *Source) File() *File {
	if s == nil {
		return &File{}
	}
	return s.current.Load()
}

// Reload reads the file again. After an error, the last good settings stay in force.
func (s *Source) Reload() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.readOnce {
		return nil
	}
	data, isRegular, err := read(s.path)
	if err != nil {
		return fmt.Errorf("cannot read the settings file: %w", err)
	}
	hash := sha512.Sum512(data)
	if hash == s.hash {
		return nil
	}
	file, err := Parse(data)
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	file.name, file.warnings = s.name, &warnings{log: s.cfg.Logger}
	s.current.Store(file.WithEnvironment(s.cfg.Getenv))
	s.hash, s.readOnce = hash, !isRegular
	s.cfg.Logger.Info("settings loaded", "file", s.name, "bytes", len(data), "sha512", hex.EncodeToString(hash[:]))
	return nil
}

func read(path string) (data []byte, isRegular bool, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, false, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, false, err
	}
	data, err = dotnetjson.ReadAll(file)
	return data, info.Mode().IsRegular(), err
}
