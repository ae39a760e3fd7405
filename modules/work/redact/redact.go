// Package redact makes text safe to log, trace or store: it masks secrets and bounds the length.
package redact

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"unicode/utf8"
)

// Placeholder stands where a secret was.
const Placeholder = "***"

// MinLength is the shortest value that [Secrets.Add] accepts. Masking every "1" or "on" would
// ruin a log, and its pattern would give the value away.
const MinLength = 4

// Secrets is a growing set of values to mask. The zero value is empty and safe for concurrent use.
// A nil *Secrets masks only what is recognisable by its form.
type Secrets struct {
	mu     sync.Mutex
	values atomic.Pointer[[]string]
}

// Add makes Mask hide value from now on, also where it is escaped for a URL, JSON, Go or a quoted
// connection string value.
func (s *Secrets) Add(value string) {
	value = strings.TrimSpace(value)
	if s == nil || len(value) < MinLength {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.known()
	if slices.Contains(known, value) {
		return
	}
	asJSON, _ := json.Marshal(value) // A string always marshals.
	asGo := strconv.Quote(value)
	known = append(slices.Clone(known), value,
		url.QueryEscape(value), url.PathEscape(value), url.User(value).String(),
		string(asJSON[1:len(asJSON)-1]), asGo[1:len(asGo)-1],
		strings.ReplaceAll(value, `"`, `""`), strings.ReplaceAll(value, `'`, `''`))
	slices.Sort(known)
	known = slices.Compact(known)
	s.values.Store(&known)
}

func (s *Secrets) known() []string {
	if s != nil {
		if values := s.values.Load(); values != nil {
			return *values
		}
	}
	return nil
}

const secretKeys = "password|pwd|accountkey|sharedaccesskey|aadcertificate"

// tokenStart is how a JSON Web Token, such as an access token, begins.
const tokenStart = "eyJ"

// secretForms match a secret by what surrounds it; the first group is the secret.
// A connection string's value may hold spaces, so it runs to the next semicolon or line end.
var secretForms = sync.OnceValue(func() []*regexp.Regexp {
	return []*regexp.Regexp{
		regexp.MustCompile(`(?i)(?:` + secretKeys + `)[ \t]*=[ \t]*` +
			`((?:\\"(?:\\"\\"|[^"\\]|\\[^"])*\\"|"(?:""|[^"])*"|'(?:''|[^'])*'|\{(?:\}\}|[^}])*\})?[^;\r\n]*)`),
		regexp.MustCompile(`(?i)(?:\b|\\u0026)sig=([^&;\s"']+)`),
		regexp.MustCompile(`://[^/\s:@]*:([^/\s]+)@`),
		regexp.MustCompile(`(` + tokenStart + `[\w-]+\.[\w-]+(?:\.[\w-]*)*)`),
	}
})

// IsSecretKey reports whether [Secrets.Mask] would hide the value in "key=value". It serves logs and
// spans, which keep the two apart.
func IsSecretKey(key string) bool {
	key = strings.ToLower(key)
	for name := range strings.SplitSeq(secretKeys, "|") {
		if strings.HasSuffix(key, name) {
			return true
		}
	}
	return key == "sig"
}

// Mask returns text with [Placeholder] in place of each added value, each access token and URL's password, and the values
// of Password=, Pwd=, AccountKey=, SharedAccessKey=, AadCertificate= and sig=, in any letter case.
func (s *Secrets) Mask(text string) string {
	// All spans are found in the original text, so that masking one secret cannot expose the rest of another.
	var spans [][]int
	for _, value := range s.known() {
		for at := 0; ; at++ {
			found := strings.Index(text[at:], value)
			if found < 0 {
				break
			}
			at += found
			spans = append(spans, []int{at, at + len(value)})
		}
	}
	if strings.ContainsAny(text, "=@") || strings.Contains(text, tokenStart) {
		for _, form := range secretForms() {
			for _, match := range form.FindAllStringSubmatchIndex(text, -1) {
				if match[2] < match[3] {
					spans = append(spans, match[2:4])
				}
			}
		}
	}
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b []int) int { return a[0] - b[0] })
	var masked strings.Builder
	copied := 0
	for i, span := range spans {
		if i == 0 || span[0] > copied {
			masked.WriteString(text[copied:span[0]])
			masked.WriteString(Placeholder)
		}
		copied = max(copied, span[1])
	}
	masked.WriteString(text[copied:])
	return masked.String()
}

// Cut returns text as valid UTF-8 without NUL, at most limit bytes long. Longer text is cut at a
// character boundary and ends in an ellipsis. Mask first: half a secret is no longer recognised.
func Cut(text string, limit int) string {
	const replacement, ellipsis = "\uFFFD", "…"
	long := len(text) > limit
	if long {
		text = text[:min(len(text), limit+utf8.UTFMax)]
	}
	text = strings.ReplaceAll(strings.ToValidUTF8(text, replacement), "\x00", replacement)
	if !long && len(text) <= limit {
		return text
	}
	end := min(max(limit-len(ellipsis), 0), len(text))
	for end > 0 && end < len(text) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}
