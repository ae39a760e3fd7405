// Package dotnetjson reads JSON as .NET programs do and as Windows tools save it: UTF-8, or UTF-16
// with a byte order mark; with comments and trailing commas. Errors give the line, and quote no value.
package dotnetjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// These are the limits of a document.
const (
	MaxSize   = 4 << 20 // Bytes.
	MaxDepth  = 64      // Levels of nesting, as in .NET.
	MaxValues = 500_000 // Values of any type, each of which takes some 200 bytes to parse.
)

// Document is a parsed text.
type Document struct {
	Root     hujson.Value
	lineEnds []int
}

// Line returns the line, counted from 1, on which a value of d starts.
func (d *Document) Line(value hujson.Value) int {
	before, _ := slices.BinarySearch(d.lineEnds, value.StartOffset)
	return before + 1
}

// ReadAll reads r up to just past [MaxSize], so that [Parse] refuses a longer text and none fills the memory.
func ReadAll(r io.Reader) ([]byte, error) { return io.ReadAll(io.LimitReader(r, MaxSize+1)) }

// Parse reads data, which it neither changes nor keeps.
func Parse(data []byte) (*Document, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the text is larger than the limit of %d MiB", MaxSize>>20)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	switch {
	case err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0:
		return nil, errors.New("the text is neither UTF-8 nor UTF-16 with a byte order mark; save it as UTF-8")
	case len(bytes.TrimSpace(text)) == 0:
		return nil, errors.New("the text is empty; it needs at least {}")
	}
	// hujson ends a line comment only at "\n".
	text = append(bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), '\n')
	if err := checkShape(text); err != nil {
		return nil, err
	}
	doc := &Document{}
	for offset, b := range text {
		if b == '\n' {
			doc.lineEnds = append(doc.lineEnds, offset)
		}
	}
	doc.Root, err = hujson.Parse(text)
	if err != nil {
		return nil, syntaxError(err)
	}
	return doc, nil
}

// checkShape comes before the parser, whose stack and tree would grow to hundreds of times the text's size.
// It leaves bad syntax to the parser, which stops there.
func checkShape(text []byte) error {
	depth, values := 0, 0
	for at := 0; at < len(text); at++ {
		switch rest := text[at:]; {
		case rest[0] == '"':
			for at++; at < len(text) && text[at] != '"'; at++ {
				if text[at] == '\\' {
					at++
				}
			}
		case bytes.HasPrefix(rest, []byte("//")):
			at += bytes.IndexByte(rest, '\n') // The text ends in one.
		case bytes.HasPrefix(rest, []byte("/*")):
			comment, _, _ := bytes.Cut(rest[2:], []byte("*/"))
			at += len("/**") + len(comment)
		case rest[0] == '{' || rest[0] == '[':
			depth++
			if depth > MaxDepth {
				return fmt.Errorf("line %d: the nesting is deeper than the limit of %d levels",
					1+bytes.Count(text[:at], []byte("\n")), MaxDepth)
			}
			fallthrough
		case rest[0] == ',':
			values++
			if values > MaxValues {
				return fmt.Errorf("the text has more than the limit of %d values", MaxValues)
			}
		case rest[0] == '}' || rest[0] == ']':
			depth--
		}
	}
	return nil
}

// syntaxError rewords hujson's error, which quotes the text at fault.
func syntaxError(err error) error {
	place, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		cause = "the text ends too early; look for an unclosed quote, bracket or comment"
	case strings.HasPrefix(cause, `invalid literal: "`):
		cause = `a string has a bad escape, a tab or a line break, or lacks its closing quote; write a backslash as \\`
	case strings.HasSuffix(cause, "after top-level value"):
		cause = "there is more text after the end of the document"
	case strings.Contains(cause, "after object value"), strings.Contains(cause, "after array value"):
		cause = "a comma or a closing bracket is missing"
	case strings.HasSuffix(cause, "after object name"):
		cause = "a colon is missing after a name"
	default:
		cause = "a name or a value is missing or malformed; put text in double quotes, and fill in any template"
	}
	return fmt.Errorf("%s: %s", place, cause)
}

// Unmarshal decodes data into target by the rules of [json.Unmarshal], so fields match in any case
// and unknown ones are ignored. Two names in one object that differ at most in case are an error.
func Unmarshal(data []byte, target any) error {
	doc, err := Parse(data)
	if err != nil {
		return err
	}
	for value := range doc.Root.All() {
		if object, ok := value.Value.(*hujson.Object); ok {
			seen := make(map[string]bool, len(object.Members))
			for _, member := range object.Members {
				name := member.Name.Value.(hujson.Literal).String()
				if seen[strings.ToLower(name)] {
					return fmt.Errorf("line %d: the name %q is used twice, and case does not tell names apart",
						doc.Line(member.Name), name)
				}
				seen[strings.ToLower(name)] = true
			}
		}
	}
	doc.Root.Standardize() // This keeps every offset as it is.
	err = json.Unmarshal(doc.Root.Pack(), target)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		found, _, _ := strings.Cut(mismatch.Value, " ") // "number 1.5" quotes the value.
		line := doc.Line(hujson.Value{StartOffset: int(mismatch.Offset)})
		return fmt.Errorf("line %d: %s cannot be this %s", line, cmp.Or(mismatch.Field, "the document"), found)
	}
	return err
}
