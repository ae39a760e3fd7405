package dashboard

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// A page shows this much of a document; the API has all of it.
const (
	maxShownBytes  = 64 << 10
	maxShownTokens = 4000
	maxIndent      = 20
	shortestCut    = 8 // What is left of a value that comes when there is no more room.
)

type token struct{ Class, Text string }

type listing struct {
	Tokens []token
	Cut    bool
}

// highlight indents valid JSON and names its parts, in time and space that no document can stretch.
func highlight(document json.RawMessage) (l listing) {
	decoder := json.NewDecoder(bytes.NewReader(document))
	decoder.UseNumber()
	type level struct {
		object bool
		items  int
	}
	var open []level
	room := maxShownBytes
	add := func(class, text string) {
		l.Cut = l.Cut || len(text) > room
		l.Tokens = append(l.Tokens, token{class, redact.Cut(text, max(room, shortestCut))})
		room -= len(text)
	}
	newLine := func() string { return "\n" + strings.Repeat("  ", min(len(open), maxIndent)) }
	for value, err := decoder.Token(); err == nil && !l.Cut; value, err = decoder.Token() {
		if len(l.Tokens) >= maxShownTokens {
			l.Cut = true
			break
		}
		if value == json.Delim('}') || value == json.Delim(']') {
			filled := open[len(open)-1].items > 0
			open = open[:len(open)-1]
			if filled {
				add("", newLine())
			}
			add("", fmt.Sprint(value))
			continue
		}
		class := "string"
		if len(open) > 0 {
			within := &open[len(open)-1]
			switch {
			case within.object && within.items%2 == 1:
				add("", ": ")
			case within.items > 0:
				add("", ","+newLine())
			default:
				add("", newLine())
			}
			within.items++
			if within.object && within.items%2 == 1 {
				class = "key"
			}
		}
		switch value := value.(type) {
		case json.Delim:
			add("", value.String())
			open = append(open, level{object: value == '{'})
		case string:
			add(class, quote(value[:min(len(value), maxShownBytes)]))
		case nil:
			add("literal", "null")
		default:
			add("literal", fmt.Sprint(value))
		}
	}
	return l
}

func quote(text string) string {
	quoted, _ := encodePlainly(text) // A string always encodes.
	return string(quoted)
}
