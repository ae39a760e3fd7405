package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jobmill/jobmill/modules/argparse/scalar"
	"github.com/jobmill/jobmill/modules/work"
)

// Resolver replaces the secret placeholders in a value. A nil Resolver leaves values as written.
type Resolver func(ctx context.Context, text string) (string, error)

// Bind fills what target points to from key, which is a section, a single setting, or "" for the root.
// What the settings lack keeps its value, so target holds the defaults. After an error, which lists
// every bad setting, target is unchanged.
//
// A struct's exported fields match keys in any case, and other keys are ignored; a [Source] logs those that
// are nearly a field's name. The tag
// settings:"Name,required" renames a field or makes it mandatory, and settings:"-" skips it. Fields
// may be scalars (see [scalar.Set]), structs, pointers, slices, maps or any; those that no text could
// fill, such as functions, interfaces and loggers, are skipped. An array replaces a default slice,
// and an object adds to a default map. Each struct with a method Validate() error is validated.
func (f *File) Bind(ctx context.Context, key string, target any, resolve Resolver) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("settings: Bind needs a pointer to fill, not %T", target)
	}
	b := binder{ctx: ctx, file: f, resolve: resolve}
	bound := copyOf(pointer.Elem())
	f.warnOfMisspeltSection(key)
	// The resolver, Validate and UnmarshalText are the caller's code.
	if err := work.Isolate(func() error { b.bind(key, bound); return nil }); err != nil {
		b.fail(b.current, fmt.Errorf("cannot be read: %w", err))
	}
	if b.problems == nil {
		pointer.Elem().Set(bound)
	}
	return errors.Join(b.problems...)
}

// binder never writes through a pointer, slice or map of the defaults, which many reads may share.
type binder struct {
	ctx      context.Context
	file     *File
	resolve  Resolver
	problems []error
	current  string // The key that is being read or validated.
	noSecret bool   // A secret could not be read. The rest are not tried, since each might wait as long.
}

func copyOf(original reflect.Value) reflect.Value {
	clone := reflect.New(original.Type()).Elem()
	clone.Set(original)
	return clone
}

func (b *binder) fail(key string, cause error) {
	b.problems = append(b.problems, b.file.Problem(key, work.Safe(cause)))
}

func (b *binder) bind(key string, target reflect.Value) {
	b.current = key
	text, _ := b.file.Lookup(key)
	names := b.file.Names(key)
	switch kind := target.Kind(); {
	case scalar.Name(target.Type()) != "":
		b.bindScalar(key, target)
	case kind == reflect.Interface:
		b.bindAny(key, target, names != nil)
	case text != "" && names == nil && kind == reflect.Slice:
		b.fail(key, errors.New("must be an array, in brackets"))
	case text != "" && names == nil:
		b.fail(key, errors.New("must be a section, in braces"))
	case kind == reflect.Struct:
		before := len(b.problems)
		b.file.warnOfMisspeltKeys(key, b.bindFields(key, target))
		b.current = key
		if validator, ok := target.Addr().Interface().(interface{ Validate() error }); ok &&
			len(b.problems) == before && !b.noSecret {
			if err := validator.Validate(); err != nil {
				b.fail(key, fmt.Errorf("is not valid: %w", err))
			}
		}
	case names == nil:
		if kind == reflect.Slice && b.file.emptyArrays[strings.ToLower(key)] {
			target.SetZero()
		}
	case kind == reflect.Pointer:
		element := reflect.New(target.Type().Elem())
		if !target.IsNil() {
			element.Elem().Set(target.Elem())
		}
		b.bind(key, element.Elem())
		target.Set(element)
	case kind == reflect.Slice:
		b.bindSlice(key, names, target)
	case kind == reflect.Map:
		b.bindMap(key, names, target)
	}
}

func (b *binder) bindScalar(key string, target reflect.Value) {
	text, ok := b.file.Lookup(key)
	if !ok && b.file.Has(key) {
		b.fail(key, errors.New("must be a single value, not a section or an array"))
	}
	// An empty text or null leaves a number, a date and the like at its default.
	if !ok || text == "" && target.Kind() != reflect.String {
		return
	}
	if b.resolve != nil {
		if b.noSecret {
			return
		}
		var err error
		text, err = b.resolve(b.ctx, text)
		if err != nil {
			b.noSecret = true
			b.fail(key, fmt.Errorf("cannot be read: %w", err))
			return
		}
	}
	if err := scalar.Set(target, text); err != nil {
		b.fail(key, err)
	} else if duration, ok := reflect.TypeAssert[time.Duration](reflect.Indirect(target)); ok {
		b.file.warnOfDays(key, text, duration)
	}
}

func (b *binder) bindAny(key string, target reflect.Value, isSection bool) {
	if !b.file.Has(key) || target.NumMethod() > 0 {
		return
	}
	open := reflect.ValueOf(new(string)).Elem()
	if isSection {
		open = reflect.ValueOf(new(map[string]any)).Elem()
	}
	b.bind(key, open)
	target.Set(open)
}

// bindFields returns the names of the keys that the fields take.
func (b *binder) bindFields(section string, target reflect.Value) (names []string) {
	for field, value := range target.Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("settings"), ",")
		switch {
		case name == "-" || !bindable(field.Type, nil):
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct && scalar.Name(field.Type) == "":
			names = append(names, b.bindFields(section, value)...)
		case field.IsExported():
			names = append(names, cmp.Or(name, field.Name))
			key, before := join(section, cmp.Or(name, field.Name)), len(b.problems)
			b.bind(key, value)
			text, _ := b.file.Lookup(key)
			if option == "required" && len(b.problems) == before && value.IsZero() && text == "" {
				b.fail(key, errors.New("is required; set it in the file, "+
					"or in the environment variable "+strings.ReplaceAll(key, ":", "__")))
			}
		}
	}
	return names
}

func (b *binder) bindSlice(key string, names []string, target reflect.Value) {
	indexes := make([]int, len(names))
	for i, name := range names {
		var err error
		indexes[i], err = strconv.Atoi(name)
		if err != nil || strconv.Itoa(indexes[i]) != name {
			b.fail(key, errors.New("must be an array, in brackets"))
			return
		}
	}
	slices.Sort(indexes)
	target.Set(reflect.MakeSlice(target.Type(), len(indexes), len(indexes)))
	for i, index := range indexes {
		b.bind(join(key, strconv.Itoa(index)), target.Index(i))
	}
}

func (b *binder) bindMap(section string, names []string, target reflect.Value) {
	merged := reflect.MakeMap(target.Type())
	for key, element := range target.Seq2() {
		merged.SetMapIndex(key, element)
	}
	for _, name := range names {
		key, element := reflect.New(target.Type().Key()).Elem(), reflect.New(target.Type().Elem()).Elem()
		if err := scalar.Set(key, name); err != nil {
			b.fail(join(section, name), fmt.Errorf("has a name that %w", err))
			continue
		}
		if fallback := merged.MapIndex(key); fallback.IsValid() {
			element.Set(fallback)
		}
		b.bind(join(section, name), element)
		merged.SetMapIndex(key, element)
	}
	target.Set(merged)
}

// bindable reports whether settings could put anything into a t. within holds the types around it.
func bindable(t reflect.Type, within []reflect.Type) bool {
	if scalar.Name(t) != "" {
		return true
	}
	if slices.Contains(within, t) {
		return false
	}
	switch t.Kind() {
	case reflect.Interface:
		return t.NumMethod() == 0
	case reflect.Pointer, reflect.Slice, reflect.Map:
		return bindable(t.Elem(), append(within, t))
	case reflect.Struct:
		for field := range t.Fields() {
			if (field.IsExported() || field.Anonymous) && bindable(field.Type, append(within, t)) {
				return true
			}
		}
	}
	return false
}
