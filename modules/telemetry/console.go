package telemetry

import (
	"io"
	"log/slog"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// These are the formats of console logs.
const (
	FormatText = "text"
	FormatJSON = "json"
)

// Console returns a handler that writes one line for each record, with control characters escaped.
// It masks nothing: wrap it in [MaskLogs].
func Console(w io.Writer, format string, level slog.Leveler) slog.Handler {
	options := &slog.HandlerOptions{Level: level}
	if format == FormatJSON {
		return slog.NewJSONHandler(jsonEscaper{w}, options)
	}
	return slog.NewTextHandler(w, options)
}

// jsonEscaper escapes the controls that JSON allows in a string and that terminals still obey:
// DEL, the C1 range and the marks that reorder text.
type jsonEscaper struct{ w io.Writer }

func (e jsonEscaper) Write(line []byte) (int, error) {
	_, err := io.WriteString(e.w, redact.SpellOutInJSON(string(line)))
	return len(line), err
}
