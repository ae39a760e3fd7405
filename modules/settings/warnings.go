package settings

import (
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// warnings logs the likely mistakes in one version of the settings, each once.
type warnings struct {
	log    *slog.Logger
	logged sync.Map
}

// warn logs a sentence about key, as [File.Problem] words it.
func (f *File) warn(key string, format string, args ...any) {
	if f.warnings == nil {
		return
	}
	text := f.Problem(key, fmt.Errorf(format, args...)).Error()
	if _, repeated := f.warnings.logged.LoadOrStore(text, true); !repeated {
		f.warnings.log.Warn(text)
	}
}

// warnOfMisspeltKeys looks in a section for keys that are nearly one of the known ones.
// Other keys pass in silence, since several structs may read one section.
func (f *File) warnOfMisspeltKeys(section string, known []string) {
	for _, name := range f.children[strings.ToLower(section)] {
		if slices.ContainsFunc(known, func(candidate string) bool { return strings.EqualFold(candidate, name) }) {
			continue
		}
		if meant := nearest(name, known); meant != "" {
			f.warn(join(section, name), "is unknown, and is ignored; the nearest known key is %s", meant)
		}
	}
}

// warnOfMisspeltSection looks for a near miss of a key that is asked for and absent.
func (f *File) warnOfMisspeltSection(key string) {
	if key == "" || f.Has(key) {
		return
	}
	at := strings.LastIndexByte(key, ':')
	f.warnOfMisspeltKeys(key[:max(at, 0)], []string{key[at+1:]})
}

// nearest returns the known name that name is a slip of the finger from, or "".
func nearest(name string, known []string) (best string) {
	name = strings.ToLower(name)
	least := 3
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		if len(name) > 2*len(lower) || differOnlyInNumber(name, lower) {
			continue
		}
		distance := levenshtein.ComputeDistance(name, lower)
		// Two changes would turn a short word into any other, unless they only swap its letters.
		near := distance <= len(lower)/3 || haveSameLetters(name, lower)
		if near && distance < least {
			best, least = candidate, distance
		}
	}
	return best
}

// differOnlyInNumber is true of "Orders1" and "Orders2", which are two things and no misspelling.
func differOnlyInNumber(a, b string) bool {
	return strings.TrimRightFunc(a, unicode.IsDigit) == strings.TrimRightFunc(b, unicode.IsDigit)
}

func haveSameLetters(a, b string) bool {
	return slices.Equal(slices.Sorted(slices.Values([]rune(a))), slices.Sorted(slices.Values([]rune(b))))
}

// unmarkedDays matches the forms of a TimeSpan that can mean days without looking like it: "5" and "24:00:00".
var unmarkedDays = regexp.MustCompile(`^\s*\d+(:\d+:\d+)?\s*$`)

// warnOfDays points out a duration that is read as days, as in .NET, though it looks like less.
func (f *File) warnOfDays(key, text string, duration time.Duration) {
	if duration >= 24*time.Hour && unmarkedDays.MatchString(text) {
		f.warn(key, "starts with a number of days, as in .NET; write a unit, such as 30s or 24h, or write days as 1.00:00:00")
	}
}
