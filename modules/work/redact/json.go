package redact

import (
	"bytes"
	"encoding/json"
	"regexp"
	"sync"
)

var jsonString = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\]|\\.)*"`) })

// MaskJSON is [Secrets.Mask] for each string of a JSON document, however that is escaped. The result is JSON too.
func (s *Secrets) MaskJSON(document []byte) []byte {
	if text := string(document); !bytes.ContainsRune(document, '\\') && s.Mask(text) == text {
		return document
	}
	return jsonString().ReplaceAllFunc(document, func(quoted []byte) []byte {
		var value string
		_ = json.Unmarshal(quoted, &value) // What is not a string stays as it is.
		if masked := s.Mask(value); masked != value {
			quoted, _ = json.Marshal(masked) // A string always marshals.
		}
		return quoted
	})
}
