package telemetry_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/telemetry"
	"github.com/jobmill/jobmill/modules/work/redact"
)

type lazy string

func (l lazy) LogValue() slog.Value { return slog.StringValue(string(l)) }

func TestLogsAreMaskedAndEscaped(t *testing.T) {
	const secret = `hunter"2`
	secrets := &redact.Secrets{}
	secrets.Add(secret)
	secrets.Add("987654321")
	for _, format := range []string{telemetry.FormatText, telemetry.FormatJSON} {
		var out strings.Builder
		log := slog.New(telemetry.MaskLogs(telemetry.Console(&out, format, slog.LevelInfo), secrets))
		log.With("early", secret).WithGroup(secret).Info("message "+secret,
			"error", errors.New(secret), "bytes", []byte(secret), "struct", &struct{ A string }{secret},
			"lazy", lazy(secret),
			secret, 1, slog.Group("group", "inner", secret), "pin", 987654321,
			"DbPassword", "hunter3", "dsn", "Server=s;Password=hunter4",
			"controls", "a\nb\x1b[2J\x7f\u009b\u202e", "count", 42, "none", nil)
		log.Debug("below the level")

		line, rest, _ := strings.Cut(out.String(), "\n")
		assert.Empty(t, rest)
		assert.NotRegexp(t, "hunter|987654321|[\x1b\x7f\u009b\u202e]", line)
		assert.Regexp(t, `count"?[=:]42`, line)
		assert.Contains(t, line, "Server=s;Password=***")
		if format == telemetry.FormatJSON {
			require.True(t, json.Valid([]byte(line)))
		}
	}
}
