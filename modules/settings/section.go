package settings

import "context"

// DefaultSection is the section that holds a job's own settings.
const DefaultSection = "Initialization"

// Section is a live, typed handle on one section. It is safe for concurrent use.
type Section[T any] struct {
	settings *Settings
	name     string
	defaults T
}

// NewSection returns a handle on the section called name, whose absent keys take the values of defaults.
func NewSection[T any](settings *Settings, name string, defaults T) *Section[T] {
	return &Section[T]{settings, name, defaults}
}

// SectionOf returns the handle that T describes through two optional methods. SectionName() string
// replaces [DefaultSection], and SetDefaults() fills in the defaults.
func SectionOf[T any](settings *Settings) *Section[T] {
	section := &Section[T]{settings: settings, name: DefaultSection}
	if defaulted, ok := any(&section.defaults).(interface{ SetDefaults() }); ok {
		defaulted.SetDefaults()
	}
	if named, ok := any(&section.defaults).(interface{ SectionName() string }); ok {
		section.name = named.SectionName()
	}
	return section
}

// Name returns the section's key.
func (s *Section[T]) Name() string { return s.name }

// Get binds the current settings, resolves their secrets and validates the result. See [File.Bind].
func (s *Section[T]) Get(ctx context.Context) (T, error) {
	bound := s.defaults
	if err := s.settings.Bind(ctx, s.name, &bound); err != nil {
		return *new(T), err
	}
	return bound, nil
}
