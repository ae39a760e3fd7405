package dashboard

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"

	"github.com/jobmill/jobmill/modules/work/redact"
)

// MinToken is the length of the shortest token that [Token] accepts.
const MinToken = 16

// Token gives role to requests that carry the token. A browser asks for a name, which is for the log
// of actions, and for the token as the password; a script can also send "Authorization: Bearer TOKEN".
// The token crosses the network with each request, so use TLS on one that you do not trust.
//
// White space around the token, such as the final newline of a file, is no part of it.
func Token(token string, role Role) (Authorizer, error) {
	token = strings.TrimSpace(token)
	if len(token) < MinToken {
		const advice = `use at least %d random characters, as from "openssl rand -hex 16"`
		return nil, fmt.Errorf("dashboard: the token is too short; "+advice, MinToken)
	}
	if strings.ContainsFunc(token, unicode.IsControl) {
		return nil, errors.New("dashboard: the token has a line break or another control character in it; give one line")
	}
	return func(r *http.Request) (string, Role) {
		user, ok := tokenHolder(r, token)
		if !ok {
			return askToSignIn(r, `Basic realm="jobmill", charset="UTF-8"`,
				"Sign in with your name, and with the token as the password.")
		}
		return user, role
	}, nil
}

// tokenHolder reports whether the request's Authorization header has the token, and names its sender.
func tokenHolder(r *http.Request, token string) (user string, ok bool) {
	name, given, _ := r.BasicAuth()
	scheme, value, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		given = value
	}
	if !sameSecret(strings.TrimSpace(given), token) {
		return "", false
	}
	if name == "" || strings.Contains(name, token) {
		return "token", true
	}
	return redact.Cut(name, 64) + " (token)", true
}

// sameSecret compares digests, which have one length, so the time that it takes tells nothing of the secret.
func sameSecret(given, secret string) bool {
	a, b := sha256.Sum256([]byte(given)), sha256.Sum256([]byte(secret))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// runToken guards a server that was given no token. It lasts as long as the process.
type runToken struct {
	token   string // Goes into the sign-in link.
	session string // The cookie that a browser gets for the link.
	// directory is where a browser finds the pages. It sends a host's cookies to every port of that host,
	// so this one is only for a path that no other server can guess.
	directory string
}

func newRunToken() *runToken {
	return &runToken{token: rand.Text(), session: rand.Text(), directory: "/" + strings.ToLower(rand.Text())}
}

// link returns the address that signs a browser in to the server at base.
func (t *runToken) link(base string) string { return base + "?token=" + t.token }

const cookieName = "jobmill"

// authorizer gives role to scripts that send the token, and to browsers that have opened the link.
func (t *runToken) authorizer(role Role) Authorizer {
	return func(r *http.Request) (string, Role) {
		user, ok := tokenHolder(r, t.token)
		if ok {
			return user, role
		}
		cookie, err := r.Cookie(cookieName)
		if err == nil && sameSecret(cookie.Value, t.session) {
			return "local", role
		}
		// A browser does not ask for a password after this challenge, and so it shows the advice.
		return askToSignIn(r, `Bearer realm="jobmill"`,
			"Open the sign-in link of this run. The program printed it as it started, or logged the file that holds it. "+
				`A script sends the link's token as "Authorization: Bearer TOKEN".`)
	}
}

// signIn leads the link into the directory, and there answers it with a cookie and a redirect, which takes
// the token out of the address bar. It passes every other request to next, without the directory.
func (t *runToken) signIn(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		inside := strings.HasPrefix(r.URL.Path, t.directory+"/")
		isLink := r.Method == http.MethodGet && sameSecret(r.URL.Query().Get("token"), t.token)
		// The redirects are relative and the cookie takes its default path, so both also hold behind a proxy.
		switch {
		case isLink && r.URL.Path == t.directory+"/":
			http.SetCookie(w, &http.Cookie{Name: cookieName, Value: t.session, HttpOnly: true, SameSite: http.SameSiteLaxMode})
			seeOther(w, "./")
		case isLink && r.URL.Path == "/":
			seeOther(w, t.link("."+t.directory+"/"))
		case inside:
			http.StripPrefix(t.directory, next).ServeHTTP(w, r)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func seeOther(w http.ResponseWriter, location string) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}
