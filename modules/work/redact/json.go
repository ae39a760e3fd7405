package redact

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var jsonString = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"`) })

// MaskJSON is [Secrets.Mask] for each string of a JSON document, however that is escaped, and for JSON within
// those strings. The result is JSON too. If an added value lies outside the strings, as a number may, it is one string.
func (s *Secrets) MaskJSON(document []byte) []byte {
	if text := string(document); !bytes.ContainsRune(document, '\\') && s.Mask(text) == text {
		return document
	}
	document = s.maskStrings(document, maxNesting)
	if slices.ContainsFunc(s.known(), func(value string) bool { return bytes.Contains(document, []byte(value)) }) {
		return quote(s.Mask(string(document)))
	}
	return document
}

// maxNesting is how many levels of JSON within strings are unescaped, which bounds the work.
const maxNesting = 4

func (s *Secrets) maskStrings(document []byte, levels int) []byte {
	return jsonString().ReplaceAllFunc(document, func(quoted []byte) []byte {
		var value string
		_ = json.Unmarshal(quoted, &value) // What is not a string stays as it is.
		masked := value
		if levels > 1 && strings.ContainsRune(value, '\\') {
			masked = string(s.maskStrings([]byte(value), levels-1))
		}
		masked = s.Mask(masked)
		if masked != value {
			return quote(masked)
		}
		return quoted
	})
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always marshals.
	return quoted
}
