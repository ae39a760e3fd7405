package main

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/dashboard"
)

func (s *shell) serve(stderr io.Writer, args ...string) (url string, stop func() int) {
	stdout, stop := s.start(stderr, append(args, "--listen", "127.0.0.1:0")...)
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(s, err)
	return regexp.MustCompile(`http://\S+`).FindString(line), stop
}

func (s *shell) get(url, token string) (status int, body string) {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, url, nil)
	require.NoError(s, err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := http.DefaultClient.Do(request)
	require.NoError(s, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	return response.StatusCode, string(text)
}

func TestDashboardIsGuarded(t *testing.T) {
	s := newShell(t)
	id := s.add(s.queue(""), "a")
	assert.Contains(t, s.fails("dashboard", "--listen", ":0"), dashboard.TokenVariable)

	var log bytes.Buffer
	link, stop := s.serve(&log, "dashboard")
	url, made, _ := strings.Cut(link, "?token=")
	status, _ := s.get(url+"api/jobs", "")
	assert.Equal(t, http.StatusUnauthorized, status)
	_, body := s.get(url+"api/jobs", made)
	assert.Contains(t, body, id)
	assert.Zero(t, stop())
	assert.NotContains(t, log.String(), made)

	const token = "a-token-of-enough-length"
	s.env[dashboard.TokenVariable] = token + "\n"
	url, stop = s.serve(&log, "dashboard")
	status, _ = s.get(url, "")
	assert.Equal(t, http.StatusUnauthorized, status)
	status, _ = s.get(url, token)
	assert.Equal(t, http.StatusOK, status)
	assert.Zero(t, stop())
	assert.NotContains(t, url+log.String()+s.fails("dashboard", "--listen", token), token)
}

func TestDemoHasFailuresAndLeavesNothingBehind(t *testing.T) {
	s, temporary := newShell(t), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("TMP", temporary)
	link, stop := s.serve(io.Discard, "demo")
	url, made, _ := strings.Cut(link, "?token=")
	status, _ := s.get(url, "")
	assert.Equal(t, http.StatusUnauthorized, status)
	_, body := s.get(url+"api/jobs?state=failed", made)
	assert.Contains(t, body, `"failed"`)
	assert.Zero(t, stop())
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}
