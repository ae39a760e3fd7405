package dashboard

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/queue"
)

const testToken = "0123456789abcdef-token"

func TestThereIsNoDashboardWithoutAnAuthorizer(t *testing.T) {
	_, err := New(newFixture(t, Config{}).queue, nil, Config{})
	require.ErrorContains(t, err, "authorizer")
}

func TestRoles(t *testing.T) {
	f := newFixture(t, Config{})
	job := fail.Job("no")
	f.run(job)
	for _, path := range append(reads(job), "/assets/app.css") {
		for role, status := range map[string]int{"none": 403, "odd": 403, "read": 200, "": 200} {
			w := f.get(path, "Role", role)
			assert.Equal(t, status, w.Code, "%s as %q", path, role)
			assert.Equal(t, securityPolicy, w.Header().Get("Content-Security-Policy"))
		}
	}
	for _, path := range []string{
		"jobs/" + job.ID().String() + "/retry", "jobs/" + job.ID().String() + "/payload", "jobs/" + job.ID().String() + "/skip",
		"bulk/delete", "queues/pause", "scopes/pause", "recurring/run", "limits", "retention",
	} {
		assert.Equal(t, 403, f.post("/api/"+path, "{}", "Role", "read").Code, path)
		w := f.get("/api/" + path)
		assert.Equal(t, 405, w.Code, path)
		assert.Equal(t, "POST", w.Header().Get("Allow"))
	}
	assert.Equal(t, queue.Failed, f.state(job))
	assert.Empty(t, f.log.String())
}

func TestChangesComeFromTheSameOrigin(t *testing.T) {
	f := newFixture(t, Config{})
	for status, cases := range map[int][][]string{
		200: {
			{},
			{"Origin", "http://example.com"},
			{"Origin", "https://ops.example", "Sec-Fetch-Site", "same-origin"},
			{"Origin", "http://ops.example", "X-Forwarded-Host", "ops.example, inner"},
		},
		403: {
			{"Origin", "http://other.example"},
			{"Origin", "http://example.com:81"},
			{"Origin", "null"},
			{"Origin", "null", "X-Forwarded-Host", ","},
			{"Origin", "http://other.example", "X-Forwarded-Host", "ops.example"},
			{"Sec-Fetch-Site", "same-site"},
			{"Sec-Fetch-Site", "cross-site", "Origin", "http://ops.example", "X-Forwarded-Host", "ops.example"},
		},
	} {
		for _, header := range cases {
			assert.Equal(t, status, f.post("/api/queues/pause", `{"name":"a","new":true}`, header...).Code, header)
		}
	}
}

func TestLoopback(t *testing.T) {
	role := func(host, peer string) Role {
		r := request("GET", "/", "")
		r.Host, r.RemoteAddr = host, peer
		_, role := Loopback(Read)(r)
		return role
	}
	for _, host := range []string{"localhost", "LOCALHOST:80", "127.0.0.1:8080", "[::1]:8080", "[::1]"} {
		assert.Equal(t, Read, role(host, "127.0.0.1:1"), host)
		assert.Equal(t, None, role(host, "192.0.2.1:1"), host)
	}
	for _, host := range []string{"", "rebound.example:8080", "localhost.example", "127.0.0.1.example", "0.0.0.0"} {
		assert.Equal(t, None, role(host, "[::1]:1"), host)
	}
}

func TestToken(t *testing.T) {
	_, err := Token("short", Operate)
	require.ErrorContains(t, err, "too short")
	authorize, err := Token(testToken, Operate)
	require.NoError(t, err)
	for name, logged := range map[string]string{"ada": "ada (token)", "": "token", testToken: "token"} {
		r := request("GET", "/", "")
		r.SetBasicAuth(name, testToken)
		user, role := authorize(r)
		assert.Equal(t, logged, user)
		assert.Equal(t, Operate, role)
	}
	handler, err := New(newFixture(t, Config{}).queue, authorize, Config{})
	require.NoError(t, err)
	assert.Equal(t, 200, answer(handler, request("GET", "/", "", "Authorization", "bearer "+testToken)).Code)
	for _, header := range []string{"", "Bearer ", "Bearer " + testToken[1:], "Bearer " + testToken + "x", testToken} {
		w := answer(handler, request("GET", "/", "", "Authorization", header))
		assert.Equal(t, 401, w.Code, header)
		assert.Contains(t, w.Header().Get("WWW-Authenticate"), "Basic")
	}
}

func TestAServerNeedsATokenBeyondLoopback(t *testing.T) {
	for _, address := range []string{":8080", "0.0.0.0:8080", "[::]:8080", "192.0.2.1:80", "shop.example:80"} {
		_, err := NewServer(ServerConfig{Address: address})
		require.ErrorIs(t, err, ErrNeedsToken, address)
		_, err = NewServer(ServerConfig{Address: address, Token: testToken})
		require.NoError(t, err, address)
	}
	_, err := NewServer(ServerConfig{Address: "8080"})
	require.ErrorContains(t, err, "host:port")
}

func TestAServerGuardsEveryHandler(t *testing.T) {
	server, err := NewServer(ServerConfig{Address: "127.0.0.1:0", ReadOnly: true})
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	urls, ended := make(chan string, 1), make(chan error, 1)
	go func() {
		ended <- server.Serve(ctx, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), func(url string) { urls <- url })
	}()
	url, token, _ := strings.Cut(<-urls, "?token=")
	status := func(method, token string) int {
		status, _ := fetch(t, http.DefaultClient, method, url, "Authorization", "Bearer "+token)
		return status
	}
	assert.Equal(t, 200, status("GET", token))
	assert.Equal(t, 401, status("GET", ""))
	assert.Equal(t, 403, status("POST", token))
	stop()
	require.NoError(t, <-ended)
}
