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

// The limits of a document.
const (
	MaxSize       = 4 << 20 // Bytes.
	MaxDepth      = 64      // Levels of nesting, as in .NET.
	MaxContainers = 100_000 // Opening braces and brackets. The parser recurses, so this bounds its stack.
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
	case bytes.Count(text, []byte("{"))+bytes.Count(text, []byte("[")) > MaxContainers:
		return nil, fmt.Errorf("the text has more than the limit of %d objects and arrays", MaxContainers)
	}
	// hujson ends a line comment only at "\n".
	text = append(bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), '\n')
	doc := &Document{}
	for offset, b := range text {
		if b == '\n' {
			doc.lineEnds = append(doc.lineEnds, offset)
		}
	}
	if doc.Root, err = hujson.Parse(text); err != nil {
		return nil, syntaxError(err)
	}
	if err := doc.checkDepth(doc.Root, 0); err != nil {
		return nil, err
	}
	return doc, nil
}

func (d *Document) checkDepth(value hujson.Value, depth int) error {
	var children []hujson.Value
	switch typed := value.Value.(type) {
	case *hujson.Object:
		for _, member := range typed.Members {
			children = append(children, member.Value)
		}
	case *hujson.Array:
		children = typed.Elements
	default:
		return nil
	}
	if depth == MaxDepth {
		return fmt.Errorf("line %d: the nesting is deeper than the limit of %d levels", d.Line(value), MaxDepth)
	}
	for _, child := range children {
		if err := d.checkDepth(child, depth+1); err != nil {
			return err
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
					return fmt.Errorf("line %d: the name %q is used twice, and case does not tell names apart", doc.Line(member.Name), name)
				}
				seen[strings.ToLower(name)] = true
			}
		}
	}
	doc.Root.Standardize() // Keeps every offset.
	err = json.Unmarshal(doc.Root.Pack(), target)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		found, _, _ := strings.Cut(mismatch.Value, " ") // "number 1.5" quotes the value.
		line := doc.Line(hujson.Value{StartOffset: int(mismatch.Offset)})
		return fmt.Errorf("line %d: %s cannot be this %s", line, cmp.Or(mismatch.Field, "the document"), found)
	}
	return err
}
