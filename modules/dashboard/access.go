package dashboard

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/jobmill/jobmill/modules/work/endpoint"
	"github.com/jobmill/jobmill/modules/work/redact"
)

// Role is what a user may do.
type Role uint8

// The roles. Any other value counts as None.
const (
	None    Role = iota // Sees nothing.
	Read                // Sees every page, and changes nothing.
	Operate             // Also retries, cancels and deletes jobs, and changes settings.
)

// An Authorizer says who sent a request and what they may do. It is called for every request,
// from many goroutines. The user's name goes into the log of actions.
type Authorizer func(r *http.Request) (user string, role Role)

// Loopback gives role to requests that come from this machine and name it in their Host header,
// which a page that rebinds its own DNS name to a loopback address cannot do.
// A proxy on this machine passes too, so whatever is published through one needs [Token].
func Loopback(role Role) Authorizer {
	return func(r *http.Request) (string, Role) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		if peer.Addr().IsLoopback() && endpoint.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
			return "local", role
		}
		return deny(r, http.StatusForbidden, "This server answers only as localhost, 127.0.0.1 or [::1]. To reach it by another name, give it a token.")
	}
}

// MinToken is the length of the shortest token that [Token] accepts.
const MinToken = 16

// Token gives role to requests that carry the token. A browser asks for a name, which is for the log
// of actions, and for the token as the password; a script can also send "Authorization: Bearer TOKEN".
// The token crosses the network with each request, so use TLS on one that you do not trust.
func Token(token string, role Role) (Authorizer, error) {
	if len(token) < MinToken {
		return nil, fmt.Errorf("dashboard: the token is too short; use at least %d random characters, as from \"openssl rand -hex 16\"", MinToken)
	}
	wanted := sha256.Sum256([]byte(token)) // Digests have one length, so the comparison does not tell the token's.
	return func(r *http.Request) (string, Role) {
		name, given, _ := r.BasicAuth()
		if scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
			given = value
		}
		if digest := sha256.Sum256([]byte(given)); subtle.ConstantTimeCompare(digest[:], wanted[:]) != 1 {
			return deny(r, http.StatusUnauthorized, "Sign in with your name, and with the token as the password.")
		}
		if name == "" || strings.Contains(name, token) {
			return "token", role
		}
		return redact.Cut(name, 64) + " (token)", role
	}, nil
}

// Guard protects any handler as the dashboard protects itself: a GET or HEAD needs [Read], and
// any other method needs [Operate] and must not come from another origin's page.
func (a Authorizer) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, refusal := a.admit(w, r); refusal != nil {
			refusal.write(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// visitor is the sender of a request that was admitted.
type visitor struct {
	User     string
	Operates bool
}

type (
	visitorKey struct{}
	refusalKey struct{}
)

func withVisitor(ctx context.Context, who visitor) context.Context {
	return context.WithValue(ctx, visitorKey{}, who)
}

func visitorOf(r *http.Request) visitor { return r.Context().Value(visitorKey{}).(visitor) }

// deny lets this package's authorizers, also inside someone else's, say why they refuse.
func deny(r *http.Request, status int, why string) (string, Role) {
	if refusal, ok := r.Context().Value(refusalKey{}).(*problem); ok {
		*refusal = problem{status, why}
	}
	return "", None
}

func (a Authorizer) admit(w http.ResponseWriter, r *http.Request) (visitor, *problem) {
	refusal := &problem{http.StatusForbidden, "You have no access to this dashboard. Sign in, or ask whoever runs it."}
	user, role := a(r.WithContext(context.WithValue(r.Context(), refusalKey{}, refusal)))
	switch {
	case role != Read && role != Operate:
		if refusal.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="jobmill", charset="UTF-8"`)
		}
		return visitor{}, refusal
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
	case role != Operate:
		return visitor{}, &problem{http.StatusForbidden, "You may look, but not change anything. That needs the role Operate."}
	case !sameOrigin(r):
		return visitor{}, &problem{http.StatusForbidden, "Changes must come from this server's own pages. Behind a proxy, have it pass on Host or set X-Forwarded-Host."}
	}
	return visitor{user, role == Operate}, nil
}

// sameOrigin also accepts the host that a proxy reports. Browsers say where a request comes from only
// over TLS or loopback; elsewhere Origin is compared with the host, which a proxy may have rewritten.
// Another origin's page cannot set that header, as its preflight gets no consent.
func sameOrigin(r *http.Request) bool {
	var protection http.CrossOriginProtection
	proxied := *r
	host, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ",")
	proxied.Host = strings.TrimSpace(host)
	return protection.Check(r) == nil || proxied.Host != "" && protection.Check(&proxied) == nil
}
