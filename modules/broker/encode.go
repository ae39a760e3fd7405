package broker

import (
	"bytes"
	"encoding"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/tailscale/hujson"

	"github.com/jobmill/jobmill/modules/work"
)

// writing turns the nanoseconds that encoding/json writes for a duration into a TimeSpan.
var writing = translation{
	own:     []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()},
	literal: writeTimeSpan,
}

// Encode returns item as JSON that both .NET and [Decode] read: a duration is a TimeSpan. A []byte is copied as it is.
// Its errors are permanent.
func Encode[T any](item T) ([]byte, error) {
	if raw, ok := any(item).([]byte); ok {
		return bytes.Clone(raw), nil
	}
	var body []byte
	err := work.Recover(func() (err error) { // MarshalJSON is the caller's code.
		body, err = json.Marshal(item)
		return err
	})
	if err != nil {
		return nil, work.Permanent(fmt.Errorf("encode a %T: %w", item, err))
	}
	t := reflect.TypeOf(item)
	switch {
	case string(body) == "null":
		return nil, work.Permanent(fmt.Errorf("the %v is nil, which no consumer can decode", reflect.TypeFor[T]()))
	case string(body) == "{}" && hidesAllFields(t):
		return nil, work.Permanent(fmt.Errorf("no field of %v is exported, so its JSON is empty; "+
			"start their names with capitals", t))
	}
	if !mayHaveDuration(t) {
		return body, nil
	}
	document, err := hujson.Parse(body)
	if err == nil {
		err = writing.rewrite(&document, t, "the body")
	}
	return document.Pack(), work.Permanent(err)
}

// durationTypes keeps the answers of mayHaveDuration, since to rewrite a body costs more than to encode it.
var durationTypes sync.Map

func mayHaveDuration(t reflect.Type) bool {
	has, known := durationTypes.Load(t)
	if !known {
		has = leadsToDuration(t, map[reflect.Type]bool{})
		durationTypes.Store(t, has)
	}
	return has.(bool)
}

func leadsToDuration(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return leadsToDuration(t.Elem(), seen)
	case reflect.Struct:
		return slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool { return leadsToDuration(f.Type, seen) })
	default:
		return t == reflect.TypeFor[time.Duration]()
	}
}

func hidesAllFields(t reflect.Type) bool {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.NumField() == 0 {
		return false
	}
	return !slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
}

// These are the units of a TimeSpan. A tick is its smallest.
const (
	nanosecondsInTick, nanosecondsInSecond     = 100, 1e9
	secondsInMinute, minutesInHour, hoursInDay = 60, 60, 24
	secondsInHour                              = minutesInHour * secondsInMinute
)

func writeTimeSpan(literal hujson.Literal, t reflect.Type, _ string) (hujson.Literal, error) {
	if t != reflect.TypeFor[time.Duration]() || literal.Kind() != '0' {
		return literal, nil
	}
	digits, negative := bytes.CutPrefix(literal, []byte("-"))
	nanoseconds, err := strconv.ParseUint(string(digits), 10, 64)
	seconds := nanoseconds / nanosecondsInSecond
	text := fmt.Sprintf("%02d:%02d:%02d", seconds/secondsInHour%hoursInDay, seconds/secondsInMinute%minutesInHour,
		seconds%secondsInMinute)
	if days := seconds / secondsInHour / hoursInDay; days > 0 {
		text = fmt.Sprintf("%d.%s", days, text)
	}
	if ticks := nanoseconds % nanosecondsInSecond / nanosecondsInTick; ticks > 0 {
		text = fmt.Sprintf("%s.%07d", text, ticks)
	}
	if negative {
		text = "-" + text
	}
	return hujson.String(text), err
}
