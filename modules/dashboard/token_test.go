package dashboard

import (
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work"
)

// fetch sends a request to a server that the test has started.
func fetch(t *testing.T, client *http.Client, method, url string, header ...string) (status int, body string) {
	t.Helper()
	r, err := http.NewRequestWithContext(t.Context(), method, url, nil)
	require.NoError(t, err)
	for i := 0; i < len(header); i += 2 {
		r.Header.Set(header[i], header[i+1])
	}
	response, err := client.Do(r)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func newBrowser(t *testing.T) *http.Client {
	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	return &http.Client{Jar: jar}
}

// serve runs a server that was given no token until the test ends, and returns its sign-in link.
func serve(t *testing.T, telemetry work.Telemetry, handler http.HandlerFunc) string {
	server, err := NewServer(ServerConfig{Address: "127.0.0.1:0", Telemetry: telemetry})
	require.NoError(t, err)
	links, ended := make(chan string, 1), make(chan error, 1)
	go func() { ended <- server.Serve(t.Context(), handler, func(link string) { links <- link }) }()
	t.Cleanup(func() { assert.NoError(t, <-ended) })
	return <-links
}

func TestAServerWithoutATokenAdmitsOnlyThoseWithItsLink(t *testing.T) {
	echo := func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }
	link, otherLink := serve(t, work.Telemetry{}, echo), serve(t, work.Telemetry{}, echo)
	url, _, _ := strings.Cut(link, "?")
	_, otherQuery, _ := strings.Cut(otherLink, "?")
	browser := newBrowser(t)
	for _, address := range []string{url, url + "?token=", url + "?" + otherQuery} {
		status, advice := fetch(t, browser, "GET", address)
		assert.Equal(t, 401, status)
		assert.Contains(t, advice, "sign-in link")
	}

	_, landed := fetch(t, browser, "GET", link)
	require.Regexp(t, `^/\w+/$`, landed, "the token leaves the address")
	url += landed[1:]
	fetch(t, browser, "GET", otherLink)
	status, _ := fetch(t, browser, "POST", url+"api/limits")
	assert.Equal(t, 200, status, "signing in to a second server leaves the first signed in")
	status, _ = fetch(t, browser, "POST", url+"api/limits", "Sec-Fetch-Site", "same-site")
	assert.Equal(t, 403, status, "a page on another port cannot use the cookie")

	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.Header.Get("Cookie"))
	}))
	defer neighbour.Close()
	_, cookies := fetch(t, browser, "GET", neighbour.URL)
	assert.Empty(t, cookies, "nor does a server on another port get it")
}

func TestATokensFinalNewlineIsNoPartOfIt(t *testing.T) {
	for _, given := range []string{testToken + "\n", testToken + "\r\n"} {
		authorize, err := Token(given, Operate)
		require.NoError(t, err)
		_, role := authorize(request("GET", "/", "", "Authorization", "Bearer "+testToken))
		assert.Equal(t, Operate, role)
	}
	_, err := NewServer(ServerConfig{Token: strings.Repeat("\n", MinToken)})
	require.ErrorContains(t, err, "too short")
	_, err = Token(testToken+"\n"+testToken, Operate)
	require.ErrorContains(t, err, "line break")
	assert.NotContains(t, err.Error(), testToken)
}

// lines is a log that hands over each line as it is written.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

func hosted(t *testing.T, temporary string, log lines) func(context.Context) error {
	f := newFixture(t, Config{})
	t.Setenv("TMPDIR", temporary)
	t.Setenv("TMP", temporary)
	run, err := newService(dependencies{
		Queue: f.queue, Arguments: Arguments{Listen: "127.0.0.1:0"}, Getenv: func(string) string { return "" },
		Telemetry: work.Telemetry{Logger: slog.New(slog.NewJSONHandler(log, nil))},
	})
	require.NoError(t, err)
	return run
}

func TestUnderAHostTheLinkIsInAFileThatOnlyItsOwnerReads(t *testing.T) {
	log, ended := make(lines, 10), make(chan error, 1)
	run := hosted(t, t.TempDir(), log)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() { ended <- run(ctx) }()
	line := <-log
	quoted := regexp.MustCompile(`"file":("[^"]+")`).FindStringSubmatch(line)
	require.NotNil(t, quoted, line)
	file, err := strconv.Unquote(quoted[1])
	require.NoError(t, err)
	if runtime.GOOS != "windows" {
		info, err := os.Stat(file)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode().Perm())
	}
	content, err := os.ReadFile(file)
	require.NoError(t, err)
	link := strings.TrimSpace(string(content))
	url, token, _ := strings.Cut(link, "?token=")
	assert.NotContains(t, line, token)

	status, _ := fetch(t, newBrowser(t), "GET", url+"dashboard/api/jobs")
	assert.Equal(t, 401, status)
	_, page := fetch(t, newBrowser(t), "GET", link)
	assert.Contains(t, page, "Throughput")
	stop()
	require.NoError(t, <-ended)
	assert.NoFileExists(t, file)
}

func TestAHostThatCannotWriteTheLinkSaysWhatToDo(t *testing.T) {
	run := hosted(t, filepath.Join(t.TempDir(), "missing"), make(lines, 10))
	require.ErrorContains(t, run(t.Context()), TokenVariable)
}
