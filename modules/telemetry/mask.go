package telemetry

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// MaskLogs returns a handler that hides secrets in messages, keys and values, and then calls next.
// Errors, structs and other composite values reach next as text.
func MaskLogs(next slog.Handler, secrets *redact.Secrets) slog.Handler {
	return maskingHandler{next, secrets}
}

type maskingHandler struct {
	next    slog.Handler
	secrets *redact.Secrets
}

func (h maskingHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.next.Enabled(ctx, level)
}

func (h maskingHandler) Handle(ctx context.Context, record slog.Record) error {
	masked := slog.NewRecord(record.Time, record.Level, h.secrets.Mask(record.Message), record.PC)
	record.Attrs(func(attr slog.Attr) bool {
		masked.AddAttrs(h.mask(attr))
		return true
	})
	return h.next.Handle(ctx, masked)
}

func (h maskingHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return maskingHandler{h.next.WithAttrs(h.maskAll(attrs)), h.secrets}
}

func (h maskingHandler) WithGroup(name string) slog.Handler {
	return maskingHandler{h.next.WithGroup(h.secrets.Mask(name)), h.secrets}
}

func (h maskingHandler) maskAll(attrs []slog.Attr) []slog.Attr {
	masked := make([]slog.Attr, len(attrs))
	for i, attr := range attrs {
		masked[i] = h.mask(attr)
	}
	return masked
}

func (h maskingHandler) mask(attr slog.Attr) slog.Attr {
	key, value := h.secrets.Mask(attr.Key), attr.Value.Resolve()
	switch {
	case value.Kind() == slog.KindGroup:
		return slog.GroupAttrs(key, h.maskAll(value.Group())...)
	case redact.IsSecretKey(attr.Key):
		return slog.String(key, redact.Placeholder)
	case value.Kind() == slog.KindAny && value.Any() == nil:
		return slog.Attr{Key: key, Value: value}
	case value.Kind() == slog.KindAny:
		return slog.String(key, h.secrets.Mask(plainText(value.Any())))
	}
	text := value.String()
	if masked := h.secrets.Mask(text); masked != text {
		value = slog.StringValue(masked)
	}
	return slog.Attr{Key: key, Value: value}
}

func plainText(value any) string {
	switch value := value.(type) {
	case []byte:
		return string(value)
	case error:
		return work.Safe(value).Error()
	}
	return fmt.Sprintf("%+v", value)
}
