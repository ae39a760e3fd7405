package endpoint

import (
	"errors"
	"net/url"
	"os"
	"strings"
)

// Cloud is one of Azure's clouds: the domains that complete a short name there.
type Cloud struct {
	Vault, Storage, ServiceBus string // These are domains, such as "vault.azure.net".
	Ingestion                  string // This is the host of Application Insights, if only a key is given.
	Monitor                    string // This is the audience of tokens for Application Insights.
}

// PublicCloud returns Azure's public cloud.
func PublicCloud() Cloud {
	return Cloud{
		Vault: "vault.azure.net", Storage: "core.windows.net", ServiceBus: "servicebus.windows.net",
		Ingestion: "dc.services.visualstudio.com", Monitor: "https://monitor.azure.com/",
	}
}

// CloudOf returns the cloud whose login AZURE_AUTHORITY_HOST names; without it, the public one.
// A nil getenv means os.Getenv. An unknown login is an error, since a guess could send its tokens to a stranger.
func CloudOf(getenv func(name string) string) (Cloud, error) {
	if getenv == nil {
		getenv = os.Getenv
	}
	host := strings.ToLower(strings.TrimSpace(getenv("AZURE_AUTHORITY_HOST")))
	if parsed, err := url.Parse(host); err == nil && parsed.Host != "" {
		host = parsed.Hostname()
	}
	switch strings.TrimSuffix(host, "/") {
	case "", "login.microsoftonline.com", "login.microsoft.com", "login.windows.net":
		return PublicCloud(), nil
	case "login.microsoftonline.us":
		return Cloud{
			Vault: "vault.usgovcloudapi.net", Storage: "core.usgovcloudapi.net", ServiceBus: "servicebus.usgovcloudapi.net",
			Ingestion: "dc.applicationinsights.us", Monitor: "https://monitor.azure.us/",
		}, nil
	case "login.chinacloudapi.cn", "login.partner.microsoftonline.cn":
		return Cloud{
			Vault: "vault.azure.cn", Storage: "core.chinacloudapi.cn", ServiceBus: "servicebus.chinacloudapi.cn",
			Ingestion: "dc.applicationinsights.azure.cn", Monitor: "https://monitor.azure.cn/",
		}, nil
	}
	if IsLoopback(host) {
		return PublicCloud(), nil // The login is a stand-in on this machine.
	}
	return Cloud{}, errors.New("AZURE_AUTHORITY_HOST names an unknown cloud, so a short name is not enough; " +
		"give the whole address")
}
