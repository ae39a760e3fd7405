package settings

import "context"

// Settings reads a [Source] with secrets resolved. It is safe for concurrent use.
// A nil *Settings is empty, so a module can take it as an optional dependency.
type Settings struct {
	source  *Source
	resolve Resolver
}

// New returns the live settings of source.
func New(source *Source, resolve Resolver) *Settings { return &Settings{source, resolve} }

// File returns the current settings as they are written.
func (s *Settings) File() *File {
	if s == nil {
		return &File{}
	}
	return s.source.File()
}

// Get returns one setting with its secrets resolved, or "" if it is absent.
func (s *Settings) Get(ctx context.Context, key string) (text string, err error) {
	err = s.Bind(ctx, key, &text)
	return text, err
}

// Bind fills target from the current settings, as [File.Bind] does, with secrets resolved.
func (s *Settings) Bind(ctx context.Context, key string, target any) error {
	if s == nil {
		s = &Settings{}
	}
	return s.File().Bind(ctx, key, target, s.resolve)
}
