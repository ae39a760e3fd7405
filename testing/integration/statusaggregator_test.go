//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/flagrefresh"
	"github.com/jobmill/jobmill/testing/testenv"
)

func (c *cloud) statusSettings(api string) (variables []string, place string) {
	place = testenv.UniqueName("status")
	return slices.Clip([]string{
		"IncidentApi__BaseUri=" + api, "FeatureFlags__ConnectionString=" + c.azurite.BlobURL(first),
		"StatusAggregator__StorageAccount=" + c.azurite.BlobURL(first),
		"StatusAggregator__TableAccount=" + c.azurite.TableURL(first),
		"StatusAggregator__TableName=" + place, "StatusAggregator__ContainerName=" + place,
	}), place
}

func (c *cloud) setPublishing(status string) {
	c.upload(first, flagrefresh.ContainerName, flagrefresh.BlobName,
		`{"Features": {"StatusAggregator.Publish": "`+status+`"}}`)
}

func TestStatusAggregator(t *testing.T) {
	c, now := newCloud(t, map[string]string{"IncidentApi-Token": "api-token"}), time.Now().UTC()
	ago := func(hours int) string { return now.Add(-time.Duration(hours) * time.Hour).Format(time.RFC3339) }
	incident := func(id, component string, created int, mitigated string, modified int) string {
		return fmt.Sprintf(`{"id":%q,"component":%q,"severity":1,"created":%q,"mitigated":%s,"modified":%q}`,
			id, component, ago(created), mitigated, ago(modified))
	}
	var failing atomic.Bool
	api := env.Certificate(t).Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Authorization") != "Bearer api-token", r.URL.Path != "/api/incidents", failing.Load():
			w.WriteHeader(http.StatusServiceUnavailable)
		case r.FormValue("page") == "2":
			fmt.Fprintf(w, `{"value":[%s,%s]}`, incident("a/b'#", "Upload", 7, "null", 7),
				incident("old", "Gallery", 300, `"`+ago(290)+`"`, 290))
		case r.FormValue("modifiedSince") == ago(5):
			fmt.Fprintf(w, `{"value":[%s]}`, incident("1", "Search", 5, `"`+ago(2)+`"`, 2))
		default:
			fmt.Fprintf(w, `{"value":[%s],"nextLink":"incidents?page=2"}`, incident("1", "Search", 5, "null", 5))
		}
	}))
	variables, place := c.statusSettings(api.URL + "/api")
	published := func() (status struct {
		LastBuilt, LastUpdated time.Time
		Components, Events     json.RawMessage
	}) {
		require.NoError(t, json.Unmarshal([]byte(c.download(first, place)["status.json"]), &status))
		return status
	}

	c.setPublishing("Disabled")
	c.mustRun("statusaggregator", variables)
	assert.Empty(t, c.download(first, place))

	c.setPublishing("Enabled")
	c.mustRun("statusaggregator", variables)
	good := published()
	assert.JSONEq(t,
		`[{"Name":"Gallery","Status":"Up"},{"Name":"Search","Status":"Up"},{"Name":"Upload","Status":"Down"}]`,
		string(good.Components))
	assert.JSONEq(t,
		fmt.Sprintf(
			`[{"Component":"Search","Status":"Down","StartTime":%q,"EndTime":%q},{"Component":"Upload","Status":"Down","StartTime":%q}]`,
			ago(5), ago(2), ago(7)), string(good.Events))

	failing.Store(true)
	output, code := c.run("statusaggregator", variables)
	assert.Equal(t, 1, code, output)
	assert.Contains(t, output, "503")
	stale := published()
	assert.True(t, stale.LastBuilt.After(good.LastBuilt))
	assert.Equal(t, good.LastUpdated, stale.LastUpdated)
	assert.Equal(t, good.Events, stale.Events)
	assert.Equal(t, map[string]bool{"https://vault.azure.net ": true, "https://storage.azure.com ": true}, c.audiences())
}
