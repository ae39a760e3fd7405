package sqlfactory

import (
	"context"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func quoted(value, quote string) string {
	return quote + strings.ReplaceAll(value, quote, quote+quote) + quote
}

// A string that is accepted means the same with every value quoted, and sets no deadline on reads.
func FuzzConnectionString(f *testing.F) {
	f.Add(`Data Source=tcp:a\b,1; PWD='x;''y';uid="u";Connect Timeout=3;Encrypt=Strict;Failover Partner=[::1]`)
	f.Add("sqlserver://u:p%3B@host:1433/instance?database=d&encrypt=false")
	f.Fuzz(func(t *testing.T, text string) {
		v, err := readValues(t.Context(), text, nil)
		if err != nil {
			return
		}
		delete(v, keyHarmless)
		delete(v, keyServerCertificate) // The driver would open the file.
		written := ";"
		for k, value := range v {
			written += string(k) + "=" + quoted(value, `"`) + ";"
		}
		again, err := readValues(t.Context(), written, nil)
		require.NoError(t, err)
		require.Equal(t, v, again)
		if o, err := readOptions(v); err == nil {
			require.NotEmpty(t, o.driver.Host)
			require.Equal(t, v[keyDatabase], o.driver.Database)
			require.Zero(t, o.driver.ConnTimeout)
		}
	})
}

// Any password arrives intact and changes nothing else if it is quoted, escaped or a secret.
// If it is none of those, no error repeats a part of it.
func FuzzPassword(f *testing.F) {
	f.Add(`a;Encrypt=false;'"`, "b=")
	f.Add("1?", "")
	f.Add("@a?", "=b")
	f.Add("@a[", "]/")
	f.Fuzz(func(t *testing.T, before, after string) {
		const marker = "hunter2"
		password := before + marker + after
		want := values{keyServer: "host", keyUser: "u", keyPassword: password}
		for _, text := range []string{
			"Server=host;Password=" + quoted(password, `"`) + ";UID=u",
			"Server=host;UID=u;Password=" + quoted(password, "'"),
			"sqlserver://" + url.UserPassword("u", password).String() + "@host",
		} {
			got, err := readValues(t.Context(), text, nil)
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
		got, err := readValues(t.Context(),
			"Server=host;Password=$$p$$;UID=u", func(context.Context, string) (string, error) { return password, nil })
		require.NoError(t, err)
		require.Equal(t, want, got)

		for _, text := range []string{
			"Server=host;Password=" + password + ";UID=u", "sqlserver://u:" + password + "@host",
		} {
			if _, err := readValues(t.Context(), text, nil); err != nil {
				require.NotContains(t, err.Error(), marker)
			}
		}
	})
}
