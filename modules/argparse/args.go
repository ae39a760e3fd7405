// Package argparse reads command lines of the form "-Name value -Switch", as NuGet.Jobs does, and
// binds them to structs.
//
// Names ignore case, and the first of a repeated name wins. Any value may be a secret, so no error
// or warning of this package repeats one.
package argparse

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// switchValue is the value of a name that is followed by none.
const switchValue = "True"

// Resolver replaces the secret placeholders in a value. A nil Resolver leaves values as written.
type Resolver func(ctx context.Context, text string) (string, error)

// Getenv reads an environment variable, as [os.Getenv] does. A host provides one, so that tests can
// give a program an environment of its own.
type Getenv func(name string) string

// Args is a parsed command line. It never changes, so it is safe for concurrent use.
// A nil *Args is an empty command line.
type Args struct {
	given    []entry
	defaults []entry
}

type entry struct {
	name     string
	value    string
	bare     bool // No value followed the name.
	position int  // Of the name among the tokens, from 1.
}

// Parse reads tokens, which exclude the program's name. A name that is last, or is followed by a
// token that starts with a hyphen, has the value "True". A first token "-dbg" is dropped.
func Parse(tokens []string) (*Args, error) {
	args := &Args{}
	for i := 0; i < len(tokens); i++ {
		name, isName := strings.CutPrefix(tokens[i], "-")
		switch {
		case tokens[i] == "":
			return nil, fmt.Errorf("word %d of the command line is empty; give a value, or leave its argument out", i+1)
		case !isName:
			return nil, fmt.Errorf("word %d of the command line is a value with no name; write -Name value, "+
				"and quote a value that has spaces", i+1)
		case name == "":
			return nil, fmt.Errorf("word %d of the command line is a lone hyphen; write -Name, "+
				"with no space after the hyphen", i+1)
		case i == 0 && strings.EqualFold(name, "dbg"):
			continue
		}
		parsed := entry{name: name, value: switchValue, bare: true, position: i + 1}
		if i+1 < len(tokens) && tokens[i+1] != "" && tokens[i+1][0] != '-' {
			i++
			parsed.value, parsed.bare = tokens[i], false
		}
		args.given = append(args.given, parsed)
	}
	return args, nil
}

// WithDefaults returns a command line that falls back on defaults for the names that a lacks.
func (a *Args) WithDefaults(defaults *Args) *Args {
	a, defaults = a.orEmpty(), defaults.orEmpty()
	return &Args{given: a.given, defaults: slices.Concat(a.defaults, defaults.given, defaults.defaults)}
}

// Lookup returns the value of an argument as it was written, before secrets resolve.
func (a *Args) Lookup(name string) (value string, ok bool) {
	found, ok := a.find(name)
	return found.value, ok
}

// Given reports whether name was on the command line itself, and not only among its defaults.
func (a *Args) Given(name string) bool {
	_, ok := find(a.orEmpty().given, name)
	return ok
}

// Names returns the distinct names on the command line, in order and as first spelt.
func (a *Args) Names() []string {
	var names []string
	for _, e := range a.orEmpty().given {
		if !a.repeats(e) {
			names = append(names, e.name)
		}
	}
	return names
}

// WantsHelp reports whether the command line has -Help, --help, -h or -?.
func (a *Args) WantsHelp() bool {
	return slices.ContainsFunc([]string{ArgHelp, "-help", "h", "?"}, a.Given)
}

func (a *Args) repeats(e entry) bool {
	first, _ := find(a.given, e.name)
	return first.position != e.position
}

func (a *Args) find(name string) (entry, bool) {
	if found, ok := find(a.orEmpty().given, name); ok {
		return found, true
	}
	return find(a.orEmpty().defaults, name)
}

func (a *Args) orEmpty() *Args {
	if a == nil {
		return &Args{}
	}
	return a
}

func find(entries []entry, name string) (entry, bool) {
	for _, e := range entries {
		if strings.EqualFold(e.name, name) {
			return e, true
		}
	}
	return entry{}, false
}
