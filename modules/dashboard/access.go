package dashboard

import (
	"context"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/jobmill/jobmill/modules/work"
	"github.com/jobmill/jobmill/modules/work/endpoint"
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
// from many goroutines. The user's name goes into the log of actions. If it panics, that request fails.
// To send a browser to a sign-in page, return [SignInAt].
type Authorizer func(r *http.Request) (user string, role Role)

// Loopback gives role to requests that come from this machine and name it in their Host header,
// which a page that rebinds its own DNS name to a loopback address cannot do.
// Every user of this machine passes, and so does a proxy on it. Where that is too many, use [Token].
func Loopback(role Role) Authorizer {
	return func(r *http.Request) (string, Role) {
		peer, _ := netip.ParseAddrPort(r.RemoteAddr)
		if peer.Addr().IsLoopback() && endpoint.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
			return "local", role
		}
		return deny(r, http.StatusForbidden, "This server answers only as localhost, 127.0.0.1 or [::1]. "+
			"To reach it by another name, give it a token.")
	}
}

// Guard protects any handler as the dashboard protects itself: a GET or HEAD needs [Read], and
// any other method needs [Operate] and must not come from another origin's page.
func (a Authorizer) Guard(next http.Handler) http.Handler { return a.guard(next, work.Telemetry{}) }

func (a Authorizer) guard(next http.Handler, telemetry work.Telemetry) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, refusal := a.admit(w, r, telemetry); refusal != nil {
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

// denial is how a request is answered if its authorizer gives it no role.
type denial struct {
	problem
	challenge string // The WWW-Authenticate header, if signing in would help.
	signInAt  string // The address of the program's own sign-in page.
}

// SignInAt is what an [Authorizer] returns to send a signed-out browser to the program's own sign-in page.
// A request for a page is redirected to address. Any other gets status 401, with address in the header Location.
//
// To bring the user back afterwards, put r.RequestURI in address. It has the path as this server got it.
func SignInAt(r *http.Request, address string) (string, Role) {
	signedOut := problem{http.StatusUnauthorized, "You are signed out. Reload the page to sign in."}
	return denial{problem: signedOut, signInAt: address}.record(r)
}

// opensPage reports whether a browser will show the answer as a page. The pages' own updates name themselves.
func opensPage(r *http.Request) bool {
	return r.Method == http.MethodGet && acceptsHTML(r) && r.Header.Get("X-Requested-With") == ""
}

func acceptsHTML(r *http.Request) bool { return strings.Contains(r.Header.Get("Accept"), "text/html") }

// answer sets the headers that go with the denial, and returns the rest of the answer.
func (d denial) answer(w http.ResponseWriter, r *http.Request) *problem {
	if d.challenge != "" {
		w.Header().Set("WWW-Authenticate", d.challenge)
	}
	if d.signInAt == "" {
		return &d.problem
	}
	w.Header().Set("Location", d.signInAt)
	w.Header().Set("Cache-Control", "no-store")
	if opensPage(r) {
		d.status = http.StatusSeeOther
	}
	return &d.problem
}

// deny lets this package's authorizers, also inside someone else's, say why they refuse.
func deny(r *http.Request, status int, why string) (string, Role) {
	return denial{problem: problem{status, why}}.record(r)
}

// askToSignIn is deny for a request that lacks its token.
func askToSignIn(r *http.Request, challenge, how string) (string, Role) {
	return denial{problem: problem{http.StatusUnauthorized, how}, challenge: challenge}.record(r)
}

func (d denial) record(r *http.Request) (string, Role) {
	if answer, ok := r.Context().Value(refusalKey{}).(*denial); ok {
		*answer = d
	}
	return "", None
}

func (a Authorizer) admit(w http.ResponseWriter, r *http.Request, telemetry work.Telemetry) (visitor, *problem) {
	const noAccess = "You have no access to this dashboard. Sign in, or ask whoever runs it."
	denied := &denial{problem: problem{http.StatusForbidden, noAccess}}
	var user string
	var role Role
	err := work.Isolate(func() error {
		user, role = a(r.WithContext(context.WithValue(r.Context(), refusalKey{}, denied)))
		return nil
	})
	switch {
	case err != nil:
		return visitor{}, crashed(telemetry, r, err)
	case role != Read && role != Operate:
		return visitor{}, denied.answer(w, r)
	case r.Method == http.MethodGet || r.Method == http.MethodHead:
	case role != Operate:
		return visitor{}, &problem{http.StatusForbidden, "You may look, but not change anything. That needs the role Operate."}
	case !sameOrigin(r):
		return visitor{}, &problem{http.StatusForbidden,
			"Changes must come from this server's own pages. Behind a proxy, have it pass on Host or set X-Forwarded-Host."}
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
