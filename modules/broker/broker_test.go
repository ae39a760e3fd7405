package broker_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/jobmill/jobmill/modules/broker"
	"github.com/jobmill/jobmill/modules/credential"
	"github.com/jobmill/jobmill/modules/settings"
	"github.com/jobmill/jobmill/modules/work"
)

type audit struct{ At time.Time }

type order struct {
	audit
	ID     int `json:"orderId"`
	Quoted int `json:",string"`
	Note   string
	Waits  map[string][]*time.Duration
}

func TestDecodeReadsWhatDotNetWrites(t *testing.T) {
	want := order{audit{time.Date(2027, 1, 2, 3, 4, 5, 5e8, time.UTC)}, 7, 8, "blå 00:05:00", map[string][]*time.Duration{
		"a": {new(26 * time.Hour)},
	}}
	plain := `{"at":"2027-01-02T03:04:05.5Z","orderId":7,"Quoted":"8","note":"blå 00:05:00","waits":{"a":[93600000000000]}}`
	dotnet := `{"$type":"Order","At":"2027-01-02T03:04:05.5000000","OrderId":"7","Quoted":"8",` +
		`"Note":"bl\u00E5 00:05:00","Waits":{"a":["1.02:00:00"]}}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(dotnet)
	require.NoError(t, err)
	for _, body := range []string{
		plain, "\ufeff" + plain, dotnet, utf16, "// An order.\r\n" + strings.Replace(dotnet, "]}}", "],},}", 1),
		strings.Replace(dotnet, "2027-01-02T03:04:05.5000000", `\/Date(1798859045500+0100)\/`, 1),
	} {
		var got order
		require.NoError(t, broker.Decode([]byte(body), &got), body)
		assert.Equal(t, want, got, body)
	}
	var raw []byte
	body, err := broker.Body([][]byte{[]byte("not "), []byte("JSON")}, nil, nil)
	require.NoError(t, err)
	require.NoError(t, broker.Decode(body, &raw))
	assert.Equal(t, "not JSON", string(raw))
}

func TestDecodeNamesTheCauseAndQuotesNothing(t *testing.T) {
	for body, cause := range map[string]string{
		"":                          "empty",
		"null":                      "null",
		"hunter2":                   "line 1",
		`{"orderId":"hunter2"}`:     "ID must be",
		`{"at":"hunter2"}`:          "At must be",
		`{"waits":{"a":["5"]}}`:     "TimeSpan",
		`{"note":1}`:                "Note cannot be",
		"{\"note\":\"bl\xe5\"}":     "UTF-8",
		strings.Repeat("[", 200000): "limit",
	} {
		err := broker.Decode([]byte(body), new(order))
		require.ErrorIs(t, err, broker.ErrUndecodable)
		require.ErrorContains(t, err, cause)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

const keyed = "Endpoint=sb://Shop.servicebus.windows.net/;SharedAccessKeyName=k;SharedAccessKey=hunter2="

func TestEndpoint(t *testing.T) {
	token, err := credential.New(credential.Config{}).Default()
	require.NoError(t, err)
	for _, c := range []broker.Connection{
		{Namespace: "shop"}, {Namespace: "shop.servicebus.windows.net"},
		{Namespace: "https://shop.servicebus.windows.net:443/"},
		{ConnectionString: "sb://shop.servicebus.windows.net/"}, {ConnectionString: "shop.servicebus.windows.net"},
		{ConnectionString: "Endpoint=sb://shop.servicebus.windows.net/;Authentication=Managed Identity"},
	} {
		_, err := c.Endpoint()
		require.ErrorContains(t, err, "needs a Credential")
		c.Credential = token
		endpoint, err := c.Endpoint()
		require.NoError(t, err)
		assert.Equal(t, broker.Endpoint{Host: "shop.servicebus.windows.net", Credential: token}, endpoint)
	}
	endpoint, err := broker.Connection{
		ConnectionString: strings.ReplaceAll(keyed, ";", "; ") + ";entitypath=orders\r\n",
	}.Endpoint()
	require.NoError(t, err)
	const clean = "endpoint=sb://Shop.servicebus.windows.net/;entitypath=orders;sharedaccesskey=hunter2=;sharedaccesskeyname=k;"
	assert.Equal(t, broker.Endpoint{
		Host: "shop.servicebus.windows.net", Entity: "orders", ConnectionString: clean,
	}, endpoint)

	for _, c := range []broker.Connection{
		{}, {Namespace: keyed}, {Namespace: "shop", ConnectionString: keyed}, {ConnectionString: "hunter2"},
		{ConnectionString: keyed + ";TransportType=NetMessaging"}, {ConnectionString: keyed, Proxy: "user:hunter2@proxy"},
	} {
		_, err := c.Endpoint()
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestCurrentFollowsTheKeyButNotTheNamespace(t *testing.T) {
	source, err := settings.Open("", settings.Config{Getenv: func(name string) string {
		return map[string]string{"Bus__ConnectionString": "$$bus$$"}[name]
	}})
	require.NoError(t, err)
	secret := keyed
	all := settings.New(source, func(context.Context, string) (string, error) { return secret, nil })
	var c struct{ broker.Connection }
	require.NoError(t, broker.Dependencies{Settings: all}.Bind("Bus", &c, &c.Connection))

	secret = strings.Replace(keyed, "hunter2", "rotated", 1)
	endpoint, err := c.Current(t.Context())
	require.NoError(t, err)
	assert.Contains(t, endpoint.ConnectionString, "rotated")

	secret = strings.Replace(keyed, "Shop", "other", 1)
	_, err = c.Current(t.Context())
	assert.ErrorContains(t, err, "restart")
}

func TestOutageBacksOffAndStartsOver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage := broker.Outage{Telemetry: work.Telemetry{Logger: slog.New(slog.DiscardHandler)}}
		pauseAfter := func(failures int) (pause time.Duration) {
			for range failures {
				began := time.Now()
				outage.Wait(t.Context(), errors.New("down"))
				pause = time.Since(began)
			}
			return pause
		}
		assert.InEpsilon(t, 30*time.Second, pauseAfter(20), 0.2)
		outage.End(t.Context())
		assert.InEpsilon(t, time.Second, pauseAfter(3), 0.2)
		time.Sleep(time.Hour)
		assert.InEpsilon(t, 250*time.Millisecond, pauseAfter(1), 0.2)
	})
}

func TestAnyFailureThatLastsIsUnhealthy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		telemetry := work.Telemetry{Logger: slog.New(slog.DiscardHandler), Health: &work.Health{}}
		monitor, err := broker.NewMonitor(telemetry, "servicebus", "orders")
		require.NoError(t, err)
		outage, began := broker.Outage{Telemetry: telemetry, Monitor: monitor}, time.Now()
		for telemetry.Health.Failing() == 0 {
			outage.Connected(t.Context()) // A connection that fails at once ends nothing.
			outage.Wait(t.Context(), errors.New("no such host"))
		}
		assert.WithinRange(t, time.Now(), began.Add(2*time.Minute), began.Add(3*time.Minute))
		outage.Connected(t.Context())
		time.Sleep(4 * time.Second)
		assert.Zero(t, telemetry.Health.Failing())
	})
}

func TestANamespaceIsInTheCloudOfTheLogin(t *testing.T) {
	environment := map[string]string{"AZURE_AUTHORITY_HOST": "https://login.microsoftonline.us/"}
	credentials := credential.New(credential.Config{Getenv: func(name string) string { return environment[name] }})
	c := struct{ broker.Connection }{broker.Connection{Namespace: "shop"}}
	require.NoError(t, broker.Dependencies{Credentials: credentials}.Bind("Bus", &c, &c.Connection))
	endpoint, err := c.Endpoint()
	require.NoError(t, err)
	assert.Equal(t, "shop.servicebus.usgovcloudapi.net", endpoint.Host)
}
