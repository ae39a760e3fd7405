package redact

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
)

// SpellOut makes text safe to show in a terminal. Each character that a terminal might obey, or that reorders
// or breaks a line, is written as Go would write it in a string, such as \x1b. Those in keep stay as they are.
func SpellOut(text, keep string) string {
	return replaceControls(text, keep, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

// SpellOutInJSON is [SpellOut] for lines of compact JSON, which decode to the same values afterwards.
// JSON itself allows DEL, the C1 controls and the marks that reorder text within a string.
func SpellOutInJSON(lines string) string {
	return replaceControls(lines, "\n", func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}

func replaceControls(text, keep string, spell func(rune) string) string {
	var replaced strings.Builder
	replaced.Grow(len(text))
	for _, r := range text {
		if isControl(r) && !strings.ContainsRune(keep, r) {
			replaced.WriteString(spell(r))
		} else {
			replaced.WriteRune(r)
		}
	}
	return replaced.String()
}

func isControl(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}
