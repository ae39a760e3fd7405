package argparse

import (
	"fmt"
	"math"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// maxShownName is the longest unknown name that a warning repeats.
const maxShownName = 48

// Warnings returns a sentence for each argument that is repeated, or that no set declares; the
// latter names the nearest known argument. -ConsoleLogOnly and -Verbose, which old scripts pass
// to no effect, are accepted in silence.
func Warnings(args *Args, sets ...*Set) []string {
	names := []string{ArgHelp}
	kinds := map[string]string{"help": "bool", "consolelogonly": "bool", "verbose": "bool"}
	for _, set := range ordered(sets) {
		for _, f := range set.fields {
			names = append(names, f.name)
			kinds[strings.ToLower(f.name)] = f.kind
		}
	}
	var warnings []string
	valueWasDue := false
	for _, e := range args.orEmpty().given {
		kind, known := kinds[strings.ToLower(e.name)]
		if !known {
			warnings = append(warnings, unknown(e, names, valueWasDue))
		} else if args.repeats(e) {
			warnings = append(warnings, fmt.Sprintf("-%s is given more than once; the first one counts", e.name))
		}
		valueWasDue = e.bare && kind != "bool"
	}
	return warnings
}

// unknown shows a name only where it cannot be a value: "-Password -s3cret" and "--password=s3cret"
// both parse as names.
func unknown(e entry, known []string, valueWasDue bool) string {
	name, _, hasValue := strings.Cut(e.name, "=")
	plain := len(name) <= maxShownName && !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.", r)
	})
	suggestion, distance := nearest(strings.TrimLeft(name[:min(len(name), maxShownName)], "-"), known)
	subject := "argument -" + name
	if !plain || valueWasDue && distance > 2 {
		subject = fmt.Sprintf("the argument at word %d", e.position)
	}
	warning := fmt.Sprintf("%s is unknown; the nearest known one is -%s", subject, suggestion)
	if hasValue {
		warning += ", and a value follows its name after a space, not after an equals sign"
	}
	return warning
}

func nearest(name string, known []string) (best string, distance int) {
	name, distance = strings.ToLower(name), math.MaxInt
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		d := levenshtein.ComputeDistance(name, lower)
		if len(name) > 2 && strings.HasPrefix(lower, name) {
			d = min(d, 2) // An abbreviation is as near as a slip of the finger.
		}
		if d < distance {
			best, distance = candidate, d
		}
	}
	return best, distance
}
