package broker

import (
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/jobmill/jobmill/modules/argparse/scalar"
)

// The milliseconds are since 1970 in UTC; an offset after them only says where the writer was.
var legacyDate = regexp.MustCompile(`^/Date\((-?\d{1,15})(?:[+-]\d{4})?\)/$`)

// translation rewrites the literals of a JSON document, led by the Go type that the document is for.
type translation struct {
	own     []reflect.Type // A type with one of these interfaces has its own form, and is left alone.
	literal func(literal hujson.Literal, t reflect.Type, name string) (hujson.Literal, error)
}

// reading turns the strings that .NET writes for times, durations and numbers into what encoding/json reads.
var reading = translation{
	own:     []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()},
	literal: translateText,
}

// rewrite translates value, which is for a t. name is the field that holds it.
func (tr translation) rewrite(value *hujson.Value, t reflect.Type, name string) (err error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t != reflect.TypeFor[time.Time]() && slices.ContainsFunc(tr.own, reflect.PointerTo(t).Implements) {
		return nil
	}
	switch node := value.Value.(type) {
	case hujson.Literal:
		value.Value, err = tr.literal(node, t, name)
	case *hujson.Array:
		for i := 0; i < len(node.Elements) && err == nil && (t.Kind() == reflect.Slice || t.Kind() == reflect.Array); i++ {
			err = tr.rewrite(&node.Elements[i], t.Elem(), name)
		}
	case *hujson.Object:
		for i := 0; i < len(node.Members) && err == nil; i++ {
			member := &node.Members[i]
			if t.Kind() == reflect.Map {
				err = tr.rewrite(&member.Value, t.Elem(), name)
			} else if field, ok := fieldFor(t, member.Name.Value.(hujson.Literal).String()); ok {
				err = tr.rewrite(&member.Value, field.Type, field.Name)
			}
		}
	}
	return err
}

func translateText(literal hujson.Literal, t reflect.Type, name string) (hujson.Literal, error) {
	if literal.Kind() != '"' {
		return literal, nil
	}
	text, target := literal.String(), reflect.New(t).Elem()
	isTime, isDuration := t == reflect.TypeFor[time.Time](), t == reflect.TypeFor[time.Duration]()
	switch {
	case isDuration && !strings.Contains(text, ":"):
		return nil, fmt.Errorf("%s must be a TimeSpan, such as 00:05:00, or a number of nanoseconds", name)
	case isTime:
		if match := legacyDate.FindStringSubmatch(text); match != nil {
			milliseconds, _ := strconv.ParseInt(match[1], 10, 64) // The pattern has matched only a number that fits.
			return time.UnixMilli(milliseconds).UTC().MarshalJSON()
		}
	case !target.CanInt() && !target.CanUint() && !target.CanFloat():
		return literal, nil
	}
	if err := scalar.Set(target, text); err != nil {
		return nil, fmt.Errorf("%s %w", name, err)
	}
	return json.Marshal(target.Interface())
}

// fieldFor returns the field that a member fills, unless encoding/json already reads it from a string.
func fieldFor(t reflect.Type, member string) (found reflect.StructField, ok bool) {
	if t.Kind() != reflect.Struct {
		return found, false
	}
	for _, field := range reflect.VisibleFields(t) {
		tag := strings.Split(field.Tag.Get("json"), ",")
		name := tag[0]
		if name == "" && !field.Anonymous {
			name = field.Name
		}
		if field.IsExported() && strings.EqualFold(name, member) &&
			(found.Index == nil || len(field.Index) < len(found.Index)) {
			found, ok = field, !slices.Contains(tag[1:], "string")
		}
	}
	return found, ok
}
