package main

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCheck(t *testing.T) {
	s := newShell(t)
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("broken.json", []byte(`{"Features": `), 0o600))
	gallery := func(text string) string { return `{"galleryDb": {"ConnectionString": "` + text + `"}}` }
	for _, c := range []struct {
		text string
		code int
		want string
	}{
		{"\ufeff{ // A comment.\r\n \"A\": 1, \"B\": [2, 3], \"\": {\"\": 4}}", 0, ""},
		{gallery("Server=db;Password=hunter2"), 0, ""},
		{gallery(""), 0, ""},
		{"{\n\"A\": hunter2}", 1, "line 2"},
		{`{"A": 1, "a": 2}`, 1, "already set"},
		{gallery("Sever=db;Password=hunter2"), 1, `"Sever" is unknown`},
		{gallery("Server=db;Password=$$pw$$;Max Pool Size=lots"), 1, "Max Pool Size must be"},
		{gallery("Server=#{Address};Password=hunter2"), 0, "deployment must fill in"},
		{gallery(`Server=(localdb)\\x`), 0, "LocalDB"},
		{gallery("$$whole$$"), 0, "no vault is named"},
		{gallery("Server=$$host$$;Max Pool Size=$$size$$"), 0, "no vault is named"},
		{`{"CacheDb": {"ConnectionString": "localhost:6379"}}`, 0, "warning: job.json: CacheDb"},
		{`{"Email": {"GalleryOwner": "x"}}`, 0, "GalleryNoReplyAddress"},
		{`{"FeatureFlags": {"RefreshInterval": "soon"}}`, 1, "RefreshInterval"},
		{`{"FeatureFlags": {"Path": "broken.json"}}`, 1, "the feature flags"},
		{`{"FeatureFlags": {"Path": "absent.json"}}`, 0, "names no file here"},
		{`{"Features": {"Search": "Perhaps"}}`, 0, "Search"},
	} {
		require.NoError(t, os.WriteFile("job.json", []byte(c.text), 0o600))
		r := s.run("check", "job.json")
		assert.Equal(t, c.code, r.code, c.text)
		assert.Contains(t, r.stderr, c.want, c.text)
		assert.NotContains(t, r.out+r.stderr, "hunter2")
		assert.Equal(t, c.want == "", s.run("check", "job.json", "--strict").code == 0, c.text)
	}
	assert.Contains(t, s.fails("check", "absent.json"), "cannot read")
	s.fails("check", "")
}
