package msistorage

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/jobmill/jobmill/modules/work/endpoint"
)

// This is the emulator's account. Microsoft publishes the key, which is the same everywhere.
const (
	EmulatorAccount = "devstoreaccount1"
	EmulatorKey     = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="
)

// account is what a setting says of one service of a storage account.
type account struct {
	endpoint, secondary  *url.URL // Without a query, and ending in a slash. The secondary may be nil.
	name, key, signature string
	nameOnly, emulator   bool
}

var accountName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-zA-Z0-9]{3,24}$`) })

// The emulator listens on these ports.
const emulatorBlobPort, emulatorTablePort = 10000, 10002

// parseAccount reads text as .NET does. The SDK's own reader needs keys in one letter case, and knows
// neither the emulator nor an endpoint that stands alone. No error repeats any of text.
func parseAccount(text, service string, getenv func(string) string) (a account, err error) {
	text = strings.TrimSpace(text)
	pairs := map[string]string{}
	switch lower := strings.ToLower(text); {
	case text == "":
		return a, errors.New("the storage account is empty; give a connection string, an endpoint's URL or an account's name")
	case strings.HasPrefix(lower, "https://"), strings.HasPrefix(lower, "http://"):
		pairs[service+"endpoint"] = text
	case accountName().MatchString(text):
		pairs["accountname"], a.nameOnly = lower, true
	default:
		pairs, err = splitPairs(text)
		if err != nil {
			return a, fmt.Errorf("the storage connection string: %w", err)
		}
	}
	a.name = pairs["accountname"]
	a.key = pairs["accountkey"]
	a.signature = strings.TrimPrefix(pairs["sharedaccesssignature"], "?")

	endpoint := pairs[service+"endpoint"]
	if development, ok := pairs["usedevelopmentstorage"]; ok {
		proxy, err := url.Parse(cmp.Or(pairs["developmentstorageproxyuri"], "http://127.0.0.1"))
		if err != nil || !strings.EqualFold(development, "true") {
			return a, errors.New("UseDevelopmentStorage must be true or left out, and DevelopmentStorageProxyUri a URL")
		}
		a.name, a.key, a.emulator = EmulatorAccount, EmulatorKey, true
		port := map[string]int{"blob": emulatorBlobPort, "table": emulatorTablePort}[service]
		endpoint = cmp.Or(endpoint, fmt.Sprintf("%s://%s:%d/%s", proxy.Scheme, proxy.Hostname(), port, a.name))
	}
	if endpoint == "" {
		if !accountName().MatchString(a.name) {
			return a, fmt.Errorf("the connection string needs a %s endpoint, "+
				"or an AccountName of 3 to 24 letters and digits", service)
		}
		suffix, err := suffixOr(pairs["endpointsuffix"], getenv)
		if err != nil {
			return a, err
		}
		endpoint = fmt.Sprintf("%s://%s.%s.%s", cmp.Or(pairs["defaultendpointsprotocol"], "https"), a.name, service, suffix)
	}
	var query string
	a.endpoint, query, err = parseEndpoint(endpoint)
	if err != nil {
		return a, err
	}
	a.signature = cmp.Or(a.signature, query)
	if secondary := pairs[service+"secondaryendpoint"]; secondary != "" {
		a.secondary, _, err = parseEndpoint(secondary)
	}
	return a, err
}

// suffixOr returns suffix, or else that of the cloud where the program signs in.
func suffixOr(suffix string, getenv func(string) string) (string, error) {
	if suffix != "" {
		return suffix, nil
	}
	cloud, err := endpoint.CloudOf(getenv)
	return cloud.Storage, err
}

func splitPairs(text string) (map[string]string, error) {
	return endpoint.Pairs(text,
		"AccountName", "AccountKey", "AccountKeyName", "SharedAccessSignature",
		"DefaultEndpointsProtocol", "EndpointSuffix",
		"BlobEndpoint", "TableEndpoint", "QueueEndpoint", "FileEndpoint", "UseDevelopmentStorage",
		"DevelopmentStorageProxyUri",
		"BlobSecondaryEndpoint", "TableSecondaryEndpoint", "QueueSecondaryEndpoint", "FileSecondaryEndpoint",
	)
}

func parseEndpoint(text string) (_ *url.URL, query string, _ error) {
	u, err := url.Parse(text)
	if err != nil || u.Host == "" || u.User != nil || u.Scheme != "https" && u.Scheme != "http" {
		return nil, "", errors.New("the storage endpoint is not a URL like https://name.blob.core.windows.net; " +
			"check it, DefaultEndpointsProtocol and EndpointSuffix")
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: strings.TrimSuffix(u.Path, "/") + "/"}, u.RawQuery, nil
}

func (a account) checkKey() error {
	_, err := base64.StdEncoding.DecodeString(a.key)
	switch {
	case err != nil:
		return errors.New("AccountKey is not base64; copy it again from the storage account")
	case a.key != "" && a.name == "":
		return errors.New("the connection string has an AccountKey and no AccountName; add it")
	case a.key == "" && a.name != "" && a.signature == "":
		return errors.New("the connection string has no AccountKey or SharedAccessSignature; add one, " +
			"or set Storage_UseManagedIdentity")
	}
	return nil
}
