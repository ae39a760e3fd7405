package settings

import "context"

type refreshKey struct{}

// WithRefresh returns a context under which secrets are fetched past their cache.
// Use it to read settings again once a service has refused what they held, since a key may have been rotated.
func WithRefresh(ctx context.Context) context.Context {
	return context.WithValue(ctx, refreshKey{}, true)
}

// WantsRefresh tells a [Resolver] that it is called under [WithRefresh].
func WantsRefresh(ctx context.Context) bool { return ctx.Value(refreshKey{}) != nil }

// RetryRefused calls try, which reads its settings and calls a service. If isRefusal is true of its error,
// it calls try once more, under [WithRefresh].
func RetryRefused(ctx context.Context, isRefusal func(error) bool, try func(context.Context) error) error {
	err := try(ctx)
	if err != nil && isRefusal(err) {
		return try(WithRefresh(ctx))
	}
	return err
}
