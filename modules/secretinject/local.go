package secretinject

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileSize is the largest secret, in bytes, that a [Directory] reads.
const MaxFileSize = 1 << 20

// Directory reads each secret from the file of that name, as Docker and Kubernetes mount them.
// The file is UTF-8, or UTF-16 with a byte order mark; line ends at its end are dropped.
type Directory string

func (d Directory) String() string { return "the directory " + string(d) }

// ReadSecret implements [Reader].
func (d Directory) ReadSecret(_ context.Context, name string) (Secret, error) {
	if !filepath.IsLocal(name) || strings.ContainsAny(name, `/\`) {
		return Secret{}, fmt.Errorf("%w: a secret's name must be a plain file name", ErrNotFound)
	}
	file, err := os.Open(filepath.Join(string(d), name))
	if errors.Is(err, fs.ErrNotExist) {
		return Secret{}, fmt.Errorf("%w: %v has no file of that name", ErrNotFound, d)
	} else if err != nil {
		return Secret{}, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxFileSize+1))
	switch {
	case err != nil:
		return Secret{}, err
	case len(data) > MaxFileSize:
		return Secret{}, fmt.Errorf("%s is larger than the limit of %d MiB", file.Name(), MaxFileSize>>20)
	case !utf8.Valid(data) || strings.Contains(string(data), "\x00"):
		return Secret{}, fmt.Errorf("%s is not text; save it as UTF-8, and binary data as base64", file.Name())
	}
	return Secret{Value: strings.TrimRight(string(data), "\r\n")}, nil
}

// Environment reads each secret from the variable that [VariableName] gives: Environment(os.Getenv).
type Environment func(name string) string

func (Environment) String() string { return "the environment" }

// ReadSecret implements [Reader].
func (e Environment) ReadSecret(_ context.Context, name string) (Secret, error) {
	value := e(VariableName(name))
	if value == "" {
		return Secret{}, fmt.Errorf("%w: set the environment variable %s", ErrNotFound, VariableName(name))
	}
	return Secret{Value: value}, nil
}

// VariableName returns "SECRET_" and name in capitals, with "_" for all but letters and digits.
func VariableName(name string) string {
	return "SECRET_" + strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
			return r
		}
		return '_'
	}, strings.ToUpper(name))
}
