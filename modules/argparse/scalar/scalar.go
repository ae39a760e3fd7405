// Package scalar turns the text of an argument or a setting into a typed value, in the forms that
// .NET and Go write. Its errors complete a sentence that starts with the value's name, and never
// repeat the text, which may be a secret.
package scalar

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Name returns a word for values of t, such as "integer", or "" if [Set] cannot fill a t.
func Name(t reflect.Type) string {
	switch {
	case t.Kind() == reflect.Pointer:
		return Name(t.Elem())
	case t == reflect.TypeFor[time.Duration]():
		return "duration"
	case t == reflect.TypeFor[time.Time]():
		return "date"
	case t.Kind() == reflect.String, reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return "text"
	case t.Kind() == reflect.Bool:
		return "bool"
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return "integer"
	case zero.CanFloat():
		return "number"
	}
	return ""
}

// Set stores text in target, which must be addressable. A pointer is set to a new value.
func Set(target reflect.Value, text string) error {
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		return Set(target.Elem(), text)
	}
	trimmed := strings.TrimSpace(text)
	var err error
	switch typed := target.Addr().Interface().(type) {
	case *time.Duration:
		*typed, err = Duration(trimmed)
		return err
	case *time.Time:
		*typed, err = date(trimmed)
		return err
	case encoding.TextUnmarshaler:
		if typed.UnmarshalText([]byte(text)) != nil {
			return fmt.Errorf("is not a valid %v", target.Type())
		}
		return nil
	}
	switch {
	case target.Kind() == reflect.String:
		target.SetString(text)
	case target.Kind() == reflect.Bool:
		isTrue := strings.EqualFold(trimmed, "true")
		if !isTrue && !strings.EqualFold(trimmed, "false") {
			return errors.New("must be true or false")
		}
		target.SetBool(isTrue)
	case target.CanInt():
		n, err := strconv.ParseInt(trimmed, 10, target.Type().Bits())
		target.SetInt(n)
		return integerError(err, "a whole number", target.Type())
	case target.CanUint():
		n, err := strconv.ParseUint(trimmed, 10, target.Type().Bits())
		target.SetUint(n)
		return integerError(err, "a whole number, 0 or more", target.Type())
	case target.CanFloat():
		n, err := strconv.ParseFloat(trimmed, target.Type().Bits())
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("must be a number, such as 1.5")
		}
		target.SetFloat(n)
	default:
		return fmt.Errorf("has the type %v, which cannot be read from text", target.Type())
	}
	return nil
}

func integerError(err error, want string, t reflect.Type) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("is out of range for a %d-bit integer", t.Bits())
	}
	return errors.New("must be " + want)
}

// date reads ISO 8601 only, since 01/02/2024 has two meanings. A time without a zone is UTC.
func date(text string) (time.Time, error) {
	for _, layout := range []string{
		time.RFC3339, "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00",
		"2006-01-02T15:04", time.DateOnly,
	} {
		if parsed, err := time.Parse(layout, strings.Replace(text, " ", "T", 1)); err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, errors.New("must be a date such as 2024-01-31 or 2024-01-31T08:00:00Z")
}
