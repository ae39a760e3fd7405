package secretinject_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/secretinject"
)

func TestDirectory(t *testing.T) {
	dir := t.TempDir()
	read := func(content string) (string, error) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "key"), []byte(content), 0o600))
		secret, err := secretinject.Directory(dir).ReadSecret(t.Context(), "key")
		return secret.Value, err
	}
	for _, content := range []string{"é ", "é \n", "\uFEFFé \r\n", "\xff\xfe\xe9\x00 \x00\r\x00\n\x00"} {
		got, err := read(content)
		require.NoError(t, err)
		assert.Equal(t, "é ", got)
	}
	for content, want := range map[string]string{
		"\xe9 x": "is not text", strings.Repeat("x", secretinject.MaxFileSize+1): "larger than the limit",
	} {
		_, err := read(content)
		require.ErrorContains(t, err, want)
	}
	for _, name := range []string{"absent", "../key", filepath.Join(dir, "key")} {
		_, err := secretinject.Directory(filepath.Join(dir, "inner")).ReadSecret(t.Context(), name)
		require.ErrorIs(t, err, secretinject.ErrNotFound, name)
	}
}

func TestEnvironmentNamesTheVariableToSet(t *testing.T) {
	_, err := secretinject.Environment(func(string) string { return "" }).ReadSecret(t.Context(), "Dev-Db.key2")
	require.EqualError(t, err, "no such secret: set the environment variable SECRET_DEV_DB_KEY2")
}
