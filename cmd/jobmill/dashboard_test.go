package main

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"regexp"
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

func (s *shell) get(url string, change func(*http.Request)) (status int, body string) {
	request, err := http.NewRequestWithContext(s.Context(), http.MethodGet, url, nil)
	require.NoError(s, err)
	change(request)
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

	url, stop := s.serve(io.Discard, "dashboard")
	_, body := s.get(url+"api/jobs", func(*http.Request) {})
	assert.Contains(t, body, id)
	status, _ := s.get(url, func(r *http.Request) { r.Host = "rebound.example" })
	assert.GreaterOrEqual(t, status, http.StatusBadRequest)
	assert.Zero(t, stop())

	const token = "a-token-of-enough-length"
	s.env[dashboard.TokenVariable] = token
	var log bytes.Buffer
	url, stop = s.serve(&log, "dashboard")
	status, _ = s.get(url, func(*http.Request) {})
	assert.Equal(t, http.StatusUnauthorized, status)
	status, _ = s.get(url, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+token) })
	assert.Equal(t, http.StatusOK, status)
	assert.Zero(t, stop())
	assert.NotContains(t, url+log.String()+s.fails("dashboard", "--listen", token), token)
}

func TestDemoHasFailuresAndLeavesNothingBehind(t *testing.T) {
	s, temporary := newShell(t), t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("TMP", temporary)
	url, stop := s.serve(io.Discard, "demo")
	_, body := s.get(url+"api/jobs?state=failed", func(*http.Request) {})
	assert.Contains(t, body, `"failed"`)
	assert.Zero(t, stop())
	left, err := os.ReadDir(temporary)
	require.NoError(t, err)
	assert.Empty(t, left)
}
