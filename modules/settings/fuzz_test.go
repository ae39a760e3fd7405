package settings_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/jobmill/jobmill/modules/settings"
)

// Each name that is listed leads to a setting, and a file binds alike as UTF-8 and as Windows saves it.
func FuzzParse(f *testing.F) {
	f.Add("{\"A\": {\"b\": [1, null, {\"c:d\": \"é\"}],}, // c\n\"a:e\": true, \"f\": []}")
	f.Add(`{"": {"a": 1}, "b": {"": 2}, "c:": {":": 3}}`)
	f.Add(`{":": 1, ":a": 2}`)
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.NewReplacer("\ufeff", "", "\r", "").Replace(strings.ToValidUTF8(text, ""))
		file, err := settings.Parse([]byte(text))
		if err != nil {
			return
		}
		var walk func(prefix string)
		walk = func(prefix string) {
			for _, name := range file.Names(strings.TrimSuffix(prefix, ":")) {
				require.NotEmpty(t, prefix+name, "the root lists itself")
				require.True(t, file.Has(prefix+name), "%q is listed, and absent", prefix+name)
				walk(prefix + name + ":")
			}
		}
		walk("")

		saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(
			strings.ReplaceAll(text, "\n", "\r\n"))
		require.NoError(t, err)
		fromWindows, err := settings.Parse([]byte(saved))
		require.NoError(t, err)
		var want, got map[string]any
		require.Equal(t, file.Bind(t.Context(), "", &want, nil), fromWindows.Bind(t.Context(), "", &got, nil))
		require.Equal(t, want, got)
	})
}
