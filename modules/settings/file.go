// Package settings reads a JSON settings file as .NET's configuration system does, and binds its
// sections to structs.
//
// A [File] is one parsed text, flattened to keys such as "GalleryDb:ConnectionString" that ignore
// case. A [Source] is the current File of a path. [Settings] and [Section] are live handles over a
// Source: each read sees the current File, and resolves its secrets. No error quotes a value.
package settings

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/jobmill/jobmill/modules/settings/dotnetjson"
)

// MaxKeyLength is the longest key, in bytes, with the sections that it is in.
const MaxKeyLength = 1024

// MaxKeysLength bounds the sum of those lengths, which can be a thousand times the file's own.
const MaxKeysLength = 16 << 20

// File is a set of settings. It never changes, so it is safe for concurrent use.
// The zero value is empty.
type File struct {
	name     string
	values   map[string]value    // By lower-case key.
	children map[string][]string // The names under each lower-case key, as first spelt.
	getenv   func(string) string
	warnings *warnings // Nil unless it came from a Source.

	emptyArrays map[string]bool // They have no keys, yet replace a default.
	keysLength  int             // Of the keys and sections made so far.
}

type value struct {
	text     string
	line     int    // This is its line, if it is from the file.
	variable string // This names the environment variable that it came from, if any.
}

// Parse reads a settings file in the forms that [dotnetjson] accepts. Its root is an object, and no
// key may occur twice.
func Parse(data []byte) (*File, error) {
	doc, err := dotnetjson.Parse(data)
	if err != nil {
		return nil, err
	}
	if _, ok := doc.Root.Value.(*hujson.Object); !ok {
		return nil, fmt.Errorf("line %d: settings must be one JSON object, in braces", doc.Line(doc.Root))
	}
	f := &File{values: map[string]value{}, children: map[string][]string{}, emptyArrays: map[string]bool{}}
	if err := f.flatten(doc, "", doc.Root); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *File) flatten(doc *dotnetjson.Document, key string, node hujson.Value) error {
	line := doc.Line(node)
	if len(key) > MaxKeyLength {
		return fmt.Errorf("line %d: a key is longer than the limit of %d bytes", line, MaxKeyLength)
	}
	f.keysLength += len(key)
	if f.keysLength > MaxKeysLength {
		return fmt.Errorf("line %d: the keys, each with its sections, are together longer than the limit of %d MiB",
			line, MaxKeysLength>>20)
	}
	switch typed := node.Value.(type) {
	case *hujson.Object:
		for _, member := range typed.Members {
			if err := f.flatten(doc, join(key, member.Name.Value.(hujson.Literal).String()), member.Value); err != nil {
				return err
			}
		}
	case *hujson.Array:
		f.emptyArrays[strings.ToLower(key)] = len(typed.Elements) == 0
		for i, element := range typed.Elements {
			if err := f.flatten(doc, join(key, strconv.Itoa(i)), element); err != nil {
				return err
			}
		}
	case hujson.Literal:
		if first, ok := f.values[strings.ToLower(key)]; ok {
			return fmt.Errorf("line %d: the key %q is already set on line %d; keys ignore case, so remove one",
				line, key, first.line)
		}
		text := typed.String()
		if typed.Kind() == 'n' {
			text = ""
		}
		f.set(key, value{text: text, line: line})
	}
	return nil
}

func (f *File) set(key string, v value) {
	f.link(key)
	f.values[strings.ToLower(key)] = v
}

// link lists a new key under its section, and that section under its own.
func (f *File) link(key string) {
	lower := strings.ToLower(key)
	if _, isValue := f.values[lower]; isValue || key == "" || f.children[lower] != nil {
		return
	}
	at := strings.LastIndexByte(key, ':')
	if at == 0 {
		return // Its section has no name, and is not the root: a walk from there would never end.
	}
	section := key[:max(at, 0)]
	if f.children[strings.ToLower(section)] == nil {
		f.keysLength += len(section)
		f.link(section)
	}
	section = strings.ToLower(section)
	f.children[section] = append(f.children[section], key[at+1:])
}

func join(section, name string) string {
	if section == "" {
		return name
	}
	return section + ":" + name
}

// WithEnvironment returns a copy of f in which environment variables override and add to the
// settings. A variable is named as its key, with "__" for ":". Its case is ignored if the name has an
// underscore, so that PATH or USER is never taken for a setting. An empty variable counts as unset.
func (f *File) WithEnvironment(getenv func(name string) string) *File {
	merged := &File{
		name: f.name, values: map[string]value{}, children: map[string][]string{},
		getenv: getenv, emptyArrays: f.emptyArrays, warnings: f.warnings,
	}
	maps.Copy(merged.values, f.values)
	for key, names := range f.children {
		merged.children[key] = slices.Clip(names)
	}
	// getenv cannot list names, so the process supplies those that may be spelt in another case.
	for _, pair := range slices.Sorted(slices.Values(os.Environ())) {
		name, _, _ := strings.Cut(pair, "=")
		if strings.Contains(name, "_") && name[0] != '_' && getenv(name) != "" {
			key, v := strings.ReplaceAll(name, "__", ":"), value{text: getenv(name), variable: name}
			if key != name {
				merged.link(key)
			}
			merged.values[strings.ToLower(key)] = v
		}
	}
	return merged
}

// Lookup returns a setting as it was written, before secrets resolve. Numbers and booleans come as
// text, and null as "". A section has no value of its own.
func (f *File) Lookup(key string) (text string, ok bool) {
	v, ok := f.lookup(key)
	return v.text, ok
}

// Names returns the names directly under a section, in the file's order. The root is "".
func (f *File) Names(section string) []string {
	return slices.Clone(f.children[strings.ToLower(section)])
}

// Has reports whether key is a setting, or a section with something in it.
func (f *File) Has(key string) bool {
	_, ok := f.lookup(key)
	return ok || f.children[strings.ToLower(key)] != nil
}

func (f *File) lookup(key string) (value, bool) {
	if name := strings.ReplaceAll(key, ":", "__"); f.getenv != nil && f.getenv(name) != "" {
		return value{text: f.getenv(name), variable: name}, true
	}
	v, ok := f.values[strings.ToLower(key)]
	return v, ok
}

// Problem returns an error about key that says where it was set. cause completes the sentence, as in
// errors.New("must be a URL"), and must not quote the value.
func (f *File) Problem(key string, cause error) error {
	origin := ""
	switch v, ok := f.lookup(key); {
	case v.variable != "":
		origin = " (from the environment variable " + v.variable + ")"
	case ok:
		origin = " (line " + strconv.Itoa(v.line) + ")"
	}
	return fmt.Errorf("%s: %s%s %w", cmp.Or(f.name, "settings"), cmp.Or(key, "the root"), origin, cause)
}
