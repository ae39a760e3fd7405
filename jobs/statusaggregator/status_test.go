package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWiring(t *testing.T) { require.NoError(t, program().Check()) }

func TestEvents(t *testing.T) {
	const day = 24 * 60
	now := time.Date(2025, 3, 1, 12, 0, 0, 0, time.UTC)
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	var cfg config
	cfg.SetDefaults()
	cfg.Components = []string{"Gallery", "Search", "Upload", "Idle"}

	got := buildStatus(cfg, []incident{
		{Component: "gallery", Severity: 1, Created: ago(185), Mitigated: ago(170)}, // 15 minutes after the next: one event.
		{Component: "Gallery", Severity: 3, Created: ago(300), Mitigated: ago(200)},
		{Component: "Gallery", Severity: 3, Created: ago(290), Mitigated: ago(280)},
		{Component: "Gallery", Severity: 2, Created: ago(154), Mitigated: ago(16)},
		{Component: "Gallery", Severity: 1, Created: ago(12 * day), Mitigated: ago(10*day + 1)},
		{Component: "Search", Severity: 2, Created: ago(60), Mitigated: ago(14)},
		{Component: "Upload", Severity: 1, Created: ago(20 * day)},
		{Component: "Internal", Severity: 1, Created: ago(5)},
	}, now)

	assert.Equal(t, []component{{"Gallery", up}, {"Search", degraded}, {"Upload", down}, {"Idle", up}}, got.Components)
	assert.Equal(t, []event{
		{"Search", degraded, ago(60), time.Time{}},
		{"Gallery", degraded, ago(154), ago(16)},
		{"Gallery", down, ago(300), ago(170)},
		{"Upload", down, ago(20 * day), time.Time{}},
	}, got.Events)
}

func TestBadPages(t *testing.T) {
	for body, want := range map[string]string{
		`{"value": [], "nextLink": "http://127.0.0.1:0/"}`: "leads away", `<html>`: "not the JSON",
		`{"error": "x"}`: `no array "value"`,
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, body)
		}))
		var last error
		for _, err := range (incidentAPI{apiConfig{BaseURI: server.URL}, server.Client()}).modifiedSince(t.Context(),
			time.Time{}) {
			last = err
		}
		server.Close()
		require.ErrorContains(t, last, want)
	}
	require.ErrorContains(t, (&apiConfig{BaseURI: "http://incidents.test"}).Validate(), "https")
}
