package endpoint_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/jobmill/jobmill/modules/work/endpoint"
)

func TestCloudOf(t *testing.T) {
	for authority, vault := range map[string]string{
		"":                                   "vault.azure.net",
		"https://login.microsoftonline.com/": "vault.azure.net",
		"https://Login.MicrosoftOnline.us":   "vault.usgovcloudapi.net",
		"login.chinacloudapi.cn/":            "vault.azure.cn",
	} {
		cloud, err := endpoint.CloudOf(func(string) string { return authority })
		require.NoError(t, err)
		assert.Equal(t, vault, cloud.Vault)
	}
	_, err := endpoint.CloudOf(func(string) string { return "https://login.invalid/" })
	assert.ErrorContains(t, err, "give the whole address")
}
