package console

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/dfs/dfs/internal/trust"
)

const (
	// LinkLife is how long a login link works by default.
	LinkLife = time.Hour
	// loginLife is how long a browser stays logged in.
	loginLife = 12 * time.Hour

	forLink, forCookie = "link", "cookie"
)

// signer makes and checks tokens. They name only their end, so no master keeps state
// for them, and any master honours them.
type signer []byte

func newSigner(key *trust.Key) (signer, error) { return key.Derive("console logins", sha256.Size) }

func (s signer) sign(use string, expires time.Time) string {
	end := strconv.FormatInt(expires.Unix(), 10)
	return end + "." + s.mac(use+" "+end)
}

func (s signer) mac(text string) string {
	mac := hmac.New(sha256.New, s)
	mac.Write([]byte(text))
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (s signer) valid(use, token string, now time.Time) bool {
	end, _, _ := strings.Cut(token, ".")
	seconds, err := strconv.ParseInt(end, 10, 64)
	return err == nil && now.Unix() < seconds && hmac.Equal([]byte(token), []byte(s.sign(use, time.Unix(seconds, 0))))
}

// cookie has a name for each cluster, since browsers do not tell the ports of a host apart.
func (s signer) cookie(r *http.Request) *http.Cookie {
	return &http.Cookie{Name: "dfs-" + s.mac("cookie name")[:8], Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteStrictMode}
}

// Link is a way into the console.
type Link struct {
	URL     string    `json:"url"`
	Expires time.Time `json:"expires"`
	// Fingerprint is the SHA-256 of the certificate, if the link uses HTTPS.
	Fingerprint string `json:"fingerprint,omitempty"`
}

// NewLink returns a link to the console at a HOST:PORT.
func NewLink(key *trust.Key, address string, expires time.Time) (Link, error) {
	tokens, err := newSigner(key)
	if err != nil {
		return Link{}, err
	}
	link := Link{Expires: expires}
	target := url.URL{Scheme: "http", Host: address, Path: "/login", RawQuery: "token=" + tokens.sign(forLink, expires)}
	host, _, _ := net.SplitHostPort(address)
	if ip, _ := netip.ParseAddr(host); !ip.IsLoopback() && host != "localhost" {
		certificate, err := newCertificate(key)
		if err != nil {
			return Link{}, err
		}
		target.Scheme = "https"
		link.Fingerprint = strings.ReplaceAll(fmt.Sprintf("% X", sha256.Sum256(certificate.Certificate[0])), " ", ":")
	}
	link.URL = target.String()
	return link, nil
}

// logIn trades a link for a cookie. The redirect takes the token out of the address bar.
func (c *Console) logIn(w http.ResponseWriter, r *http.Request) {
	now := time.Now()
	if !c.tokens.valid(forLink, strings.TrimSpace(r.URL.Query().Get("token")), now) {
		http.Error(w, "This link has expired, is cut short, or is for another cluster. Run `dfs console` for a new one.", http.StatusForbidden)
		return
	}
	cookie := c.tokens.cookie(r)
	cookie.Value, cookie.MaxAge = c.tokens.sign(forCookie, now.Add(loginLife)), int(loginLife.Seconds())
	http.SetCookie(w, cookie)
	http.Redirect(w, r, "/", http.StatusSeeOther)
}

func (c *Console) logOut(w http.ResponseWriter, r *http.Request) {
	cookie := c.tokens.cookie(r)
	cookie.MaxAge = -1
	http.SetCookie(w, cookie)
}

func (c *Console) loggedIn(r *http.Request) bool {
	cookie, err := r.Cookie(c.tokens.cookie(r).Name)
	return err == nil && c.tokens.valid(forCookie, cookie.Value, time.Now())
}
