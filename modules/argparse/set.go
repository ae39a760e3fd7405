package argparse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/jobmill/jobmill/modules/argparse/scalar"
)

// Set is a struct of arguments with its defaults. Each exported field is an argument, described by tags:
//
//	arg:"Name,required,literal"  the name (default: the field's); "-" skips the field.
//	                             A literal value is never searched for secret placeholders.
//	help:"..."                   the line that -Help shows
//	min:"1" max:"64"             bounds of a number
//	oneof:"text,json"            the only values allowed, in any case; the field gets this spelling
//
// A field is a string, bool, number, [time.Duration], [time.Time] or [encoding.TextUnmarshaler], or a
// pointer to one, which stays nil when the argument is absent. If the struct has a method
// Validate() error, it is called after binding.
type Set struct {
	Title   string // The heading in -Help. Empty marks the program's own arguments, which come first.
	Literal bool   // Treats every field as literal.

	defaults reflect.Value
	fields   []field
}

type field struct {
	index             int
	name, kind, help  string
	required, literal bool
	min, max          *float64
	oneOf             []string
}

// Describe returns the Set of the struct defaults, whose values are those of absent arguments.
func Describe(defaults any) (*Set, error) {
	set := &Set{defaults: reflect.ValueOf(defaults)}
	if set.defaults.Kind() != reflect.Struct {
		return nil, fmt.Errorf("argparse: arguments are declared by a struct, not by %T", defaults)
	}
	for declared := range set.defaults.Type().Fields() {
		if !declared.IsExported() || declared.Tag.Get("arg") == "-" {
			continue
		}
		f, err := describeField(declared)
		if err != nil {
			return nil, fmt.Errorf("argparse: field %s of %T %w", declared.Name, defaults, err)
		}
		set.fields = append(set.fields, f)
	}
	return set, nil
}

func describeField(declared reflect.StructField) (field, error) {
	options := strings.Split(declared.Tag.Get("arg"), ",")
	f := field{
		index: declared.Index[0], name: cmp.Or(options[0], declared.Name), kind: scalar.Name(declared.Type),
		help: declared.Tag.Get("help"),
	}
	if f.kind == "" {
		return f, fmt.Errorf(`has the type %v, which no argument can have; change it, or tag it arg:"-"`, declared.Type)
	}
	if f.name == "required" || f.name == "literal" {
		return f, fmt.Errorf(`has an option in the place of its name; write arg:",%s"`, f.name)
	}
	for _, option := range options[1:] {
		switch option {
		case "required":
			f.required = true
		case "literal":
			f.literal = true
		default:
			return f, fmt.Errorf("has the unknown option %q; use required or literal", option)
		}
	}
	for tag, bound := range map[string]**float64{"min": &f.min, "max": &f.max} {
		if text, ok := declared.Tag.Lookup(tag); ok {
			n, err := strconv.ParseFloat(text, 64)
			if err != nil || f.kind != "integer" && f.kind != "number" {
				return f, fmt.Errorf("has the tag %s, which needs a number and a numeric field", tag)
			}
			*bound = &n
		}
	}
	if choices := declared.Tag.Get("oneof"); choices != "" {
		f.oneOf = strings.Split(choices, ",")
	}
	return f, nil
}

// Bind fills the struct that target points to, as described at [Set]. Fields whose argument is
// absent keep their values. The error lists every bad argument, one to a line.
func Bind[T any](ctx context.Context, args *Args, target *T, resolve Resolver) error {
	set, err := Describe(*target)
	if err != nil {
		return err
	}
	bound, err := set.Bind(ctx, args, resolve)
	if err == nil {
		*target = bound.(T)
	}
	return err
}

// Type returns the struct type that s describes.
func (s *Set) Type() reflect.Type { return s.defaults.Type() }

// Bind returns a new struct of s's type, filled from args over the defaults.
func (s *Set) Bind(ctx context.Context, args *Args, resolve Resolver) (any, error) {
	target := reflect.New(s.Type())
	target.Elem().Set(s.defaults)
	var problems []error
	complete := true
	for _, f := range s.fields {
		f.literal = f.literal || s.Literal
		if err := f.bind(ctx, args, target.Elem().Field(f.index), resolve); errors.Is(err, errDeferred) {
			complete = false
		} else if err != nil {
			problems = append(problems, fmt.Errorf("-%s %w", f.name, err))
		}
	}
	if validator, ok := target.Interface().(interface{ Validate() error }); ok && complete && problems == nil {
		problems = append(problems, validator.Validate())
	}
	if err := errors.Join(problems...); err != nil {
		return nil, err
	}
	return target.Elem().Interface(), nil
}

var errDeferred = errors.New("the value waits for a secret")

// Check reports every missing or bad argument of sets, one to a line. It fetches nothing, so a value
// with a secret placeholder is checked only when it is bound.
func Check(args *Args, sets ...*Set) error {
	deferSecrets := func(_ context.Context, text string) (string, error) {
		if strings.Count(text, "$$") > 1 {
			return "", errDeferred
		}
		return text, nil
	}
	var problems []error
	for _, set := range ordered(sets) {
		_, err := set.Bind(context.Background(), args, deferSecrets)
		if err != nil && !slices.ContainsFunc(problems, func(seen error) bool { return seen.Error() == err.Error() }) {
			problems = append(problems, err)
		}
	}
	return errors.Join(problems...)
}

func (f field) bind(ctx context.Context, args *Args, target reflect.Value, resolve Resolver) (err error) {
	found, ok := args.find(f.name)
	switch {
	case !ok && f.required:
		return errors.New(strings.TrimSuffix("is required: "+f.help, ": "))
	case !ok:
		return nil
	case found.bare && f.kind != "bool":
		return errors.New("needs a value after it, and a value cannot start with a hyphen")
	}
	text := found.value
	if resolve != nil && !f.literal {
		text, err = resolve(ctx, text)
		if err != nil {
			return fmt.Errorf("cannot be read: %w", err)
		}
	}
	if f.oneOf != nil {
		choice := slices.IndexFunc(f.oneOf, func(allowed string) bool { return strings.EqualFold(allowed, text) })
		if choice < 0 {
			return errors.New("must be one of " + strings.Join(f.oneOf, ", "))
		}
		text = f.oneOf[choice]
	}
	// A TimeSpan would read "30" as 30 days, which nobody means on a command line.
	if n, err := strconv.Atoi(strings.TrimSpace(text)); f.kind == "duration" && err == nil && n != 0 {
		return errors.New("needs a unit, as in 30s or 5m")
	}
	if err := scalar.Set(target, text); err != nil {
		return err
	}
	return f.checkBounds(reflect.Indirect(target))
}

func (f field) checkBounds(value reflect.Value) error {
	if f.min == nil && f.max == nil {
		return nil
	}
	switch n := value.Convert(reflect.TypeFor[float64]()).Float(); {
	case f.min != nil && n < *f.min:
		return fmt.Errorf("must be %s or more", strconv.FormatFloat(*f.min, 'f', -1, 64))
	case f.max != nil && n > *f.max:
		return fmt.Errorf("must be %s or less", strconv.FormatFloat(*f.max, 'f', -1, 64))
	}
	return nil
}

// ordered sorts sets by title and then by type, since dig hands them over shuffled.
func ordered(sets []*Set) []*Set {
	return slices.SortedFunc(slices.Values(sets), func(a, b *Set) int {
		return cmp.Or(cmp.Compare(a.Title, b.Title), cmp.Compare(a.Type().String(), b.Type().String()))
	})
}
