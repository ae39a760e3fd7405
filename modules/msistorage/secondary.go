package msistorage

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
)

// Option adjusts one client.
type Option uint8

const (
	// SecondaryReads lets a read that the primary region fails go to the secondary, whose data may be
	// minutes old. The account must have read-access geo-redundancy.
	SecondaryReads Option = iota + 1
	// SecondaryOnly sends every read to the secondary and refuses writes. It needs SecondaryReads too.
	SecondaryOnly
)

func (a account) secondaryEndpoint() *url.URL {
	if a.secondary != nil {
		return a.secondary
	}
	const suffix = "-secondary"
	u := *a.endpoint
	label, rest, dotted := strings.Cut(u.Host, ".")
	if _, err := netip.ParseAddr(u.Hostname()); err == nil || !dotted { // An emulator has the account in the path.
		u.Path = strings.TrimSuffix(u.Path, "/") + suffix + "/"
	} else {
		u.Host = label + suffix + "." + rest
	}
	return &u
}

// secondaryPolicy runs after a request is signed; a signature is good for both regions.
type secondaryPolicy struct {
	secondary redirect
	only      bool
}

func (p secondaryPolicy) Do(request *policy.Request) (*http.Response, error) {
	raw := request.Raw()
	read := raw.Method == http.MethodGet || raw.Method == http.MethodHead
	if p.only {
		if !read {
			return nil, readOnlyError{}
		}
		return p.secondary.Do(request)
	}
	response, err := request.Next()
	if !read || raw.Context().Err() != nil || err == nil && response.StatusCode < http.StatusInternalServerError {
		return response, err
	}
	// The secondary lags, so its "not found" proves nothing: only a success replaces the primary's failure.
	other, otherErr := p.secondary.Do(request)
	if otherErr == nil && other.StatusCode < http.StatusBadRequest {
		response, err, other = other, nil, response
	}
	if other != nil {
		other.Body.Close()
	}
	return response, err
}

// redirect is a policy that sends a request for one endpoint to another.
type redirect struct{ from, to *url.URL }

func (r redirect) Do(request *policy.Request) (*http.Response, error) {
	clone := request.Clone(request.Raw().Context())
	raw := clone.Raw()
	raw.URL.Scheme, raw.URL.Host, raw.Host = r.to.Scheme, r.to.Host, r.to.Host
	raw.URL.RawPath = r.to.Path + strings.TrimPrefix(raw.URL.EscapedPath(), r.from.Path)
	raw.URL.Path = r.to.Path + strings.TrimPrefix(raw.URL.Path, r.from.Path)
	return clone.Next()
}

type readOnlyError struct{}

func (readOnlyError) Error() string {
	return "msistorage: a SecondaryOnly client cannot write; make another without that option"
}

// NonRetriable tells the SDK not to try again.
func (readOnlyError) NonRetriable() {}
