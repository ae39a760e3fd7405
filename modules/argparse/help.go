package argparse

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"
)

// ArgHelp is the argument that asks for [Help].
const ArgHelp = "Help"

// Help lists the arguments of sets under their titles, with types and defaults. The defaults that
// args has from [Args.WithDefaults] replace the structs' own.
func Help(args *Args, sets ...*Set) string {
	width := 0
	for _, set := range sets {
		for _, f := range set.fields {
			width = max(width, len(f.usage()))
		}
	}
	var help strings.Builder
	listed, lastTitle := map[string]bool{}, ""
	for _, set := range ordered(sets) {
		for _, f := range set.fields {
			if listed[strings.ToLower(f.name)] {
				continue
			}
			listed[strings.ToLower(f.name)] = true
			if title := cmp.Or(set.Title, "Arguments"); title != lastTitle {
				fmt.Fprintf(&help, "\n%s:\n", title)
				lastTitle = title
			}
			line := fmt.Sprintf("  %-*s  %s", width, f.usage(),
				strings.TrimSpace(f.help+f.note(args, set.defaults.Field(f.index))))
			help.WriteString(strings.TrimRight(line, " ") + "\n")
		}
	}
	return strings.TrimPrefix(help.String(), "\n")
}

func (f field) usage() string {
	if f.kind == "bool" {
		return "-" + f.name
	}
	return "-" + f.name + " " + cmp.Or(strings.Join(f.oneOf, "|"), f.kind)
}

func (f field) note(args *Args, fallback reflect.Value) string {
	if preset, ok := find(args.orEmpty().defaults, f.name); ok {
		return " (default " + preset.value + ")"
	}
	switch {
	case f.required:
		return " (required)"
	case fallback.IsZero():
		return ""
	}
	return fmt.Sprintf(" (default %v)", reflect.Indirect(fallback))
}
