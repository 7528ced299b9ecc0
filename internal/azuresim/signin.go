package azuresim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

// StaticToken is a bearer token that is always accepted, for clients that do not sign in.
const StaticToken = "azuresim"

// ClientPrincipal is the object ID of whoever signs in.
const ClientPrincipal = "11111111-1111-4111-a111-111111111111"

const tokenLifetime = time.Hour

func isSignIn(r *request) bool {
	path := lower(r.url.Path)
	if within(path, "/subscriptions") {
		return false
	}
	return path == "/metadata/endpoints" || path == "/common/discovery/instance" ||
		strings.HasSuffix(path, "/.well-known/openid-configuration") || strings.HasSuffix(path, "/token") ||
		r.header.Get("X-Identity-Header") != ""
}

// signIn serves cloud metadata, OpenID discovery and tokens.
func (s *Sim) signIn(r *request) (reply, *failure) {
	path := lower(r.url.Path)
	tenant, _, _ := strings.Cut(strings.TrimPrefix(r.url.Path, "/"), "/")
	switch {
	case path == "/metadata/endpoints":
		r.call.Op = "Metadata"
		return success([]any{})
	case path == "/common/discovery/instance":
		r.call.Op = "InstanceDiscovery"
		authority, _, _ := strings.Cut(r.query.Get("authorization_endpoint"), "/oauth2/")
		return success(object{"tenant_discovery_endpoint": authority + "/v2.0/.well-known/openid-configuration", "api-version": "1.1", "metadata": []any{}})
	case strings.HasSuffix(path, "/openid-configuration"):
		r.call.Op = "OpenIDConfiguration"
		authority, version := r.origin+"/"+tenant, choose(strings.Contains(path, "/v2.0/"), "/v2.0", "")
		return success(object{
			"issuer":                 authority + version,
			"authorization_endpoint": authority + "/oauth2" + version + "/authorize",
			"token_endpoint":         authority + "/oauth2" + version + "/token",
		})
	case r.method == http.MethodGet:
		return s.managedIdentityToken(r)
	}
	r.call.Op = "Token"
	form, err := url.ParseQuery(string(r.raw))
	// MSAL adds the OpenID scopes to what its caller asked for.
	r.call.Scope, _, _ = strings.Cut(cmp.Or(form.Get("scope"), form.Get("resource")), " ")
	r.call.ClientID = form.Get("client_id")
	switch {
	case err != nil || form.Get("grant_type") != "client_credentials":
		return oauthError(http.StatusBadRequest, "unsupported_grant_type", "Only client_credentials is supported.")
	case r.call.ClientID == "" || r.call.Scope == "":
		return oauthError(http.StatusBadRequest, "invalid_request", "The request body must contain client_id and scope.")
	case form.Get("client_secret") == "" && form.Get("client_assertion") == "":
		return oauthError(http.StatusUnauthorized, "invalid_client", "The request body must contain client_assertion or client_secret.")
	}
	r.call.Credential = choose(form.Get("client_secret") != "", "secret", "assertion")
	return success(object{"token_type": "Bearer", "expires_in": int(tokenLifetime.Seconds()), "access_token": s.issueToken(r, tenant)})
}

func (s *Sim) managedIdentityToken(r *request) (reply, *failure) {
	r.call.Op, r.call.Credential, r.call.Scope = "Token", "managedIdentity", r.query.Get("resource")
	r.call.ClientID = cmp.Or(r.query.Get("client_id"), r.query.Get("mi_res_id"), r.query.Get("msi_res_id"))
	if r.call.Scope == "" || r.header.Get("X-Identity-Header") == "" && r.header.Get("Metadata") != "true" {
		return oauthError(http.StatusBadRequest, "invalid_request", "The resource parameter and the identity header are required.")
	}
	return success(object{
		"token_type": "Bearer", "resource": r.call.Scope, "access_token": s.issueToken(r, Subscription),
		"expires_on": strconv.FormatInt(s.now.Add(tokenLifetime).Unix(), 10),
	})
}

func oauthError(status int, code, description string) (reply, *failure) {
	return reply{status: status, body: object{"error": code, "error_description": description}}, nil
}

// issueToken makes an unsigned JWT. Its last part holds all that checkBearer needs, so it is good in any Sim:
// the SDK shares managed-identity tokens across a whole process.
func (s *Sim) issueToken(r *request, tenant string) string {
	expiry, encode := s.now.Add(tokenLifetime).Unix(), base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"aud":%q,"tid":%q,"appid":%q,"oid":%q,"exp":%d}`,
		strings.TrimSuffix(r.call.Scope, "/.default"), tenant, r.call.ClientID, ClientPrincipal, expiry)
	return fmt.Sprintf("%s.%s.%d-%d", encode([]byte(`{"alg":"none","typ":"JWT"}`)), encode(claims), expiry, s.tokenEpoch)
}

func (s *Sim) checkBearer(r *request, header http.Header) *failure {
	token, present := strings.CutPrefix(r.header.Get("Authorization"), "Bearer ")
	if token == StaticToken && present {
		return nil
	}
	expiryText, epochText, _ := strings.Cut(token[strings.LastIndexByte(token, '.')+1:], "-")
	expiry, expiryErr := strconv.ParseInt(expiryText, 10, 64)
	epoch, epochErr := strconv.Atoi(epochText)
	challenge := `error="invalid_token"`
	var f *failure
	switch {
	case !present:
		f = refuse(http.StatusUnauthorized, "AuthenticationFailed", "Authentication failed. The 'Authorization' header is missing.")
	case expiryErr != nil || epochErr != nil:
		f = refuse(http.StatusUnauthorized, "InvalidAuthenticationToken", "The access token is invalid.")
	case s.now.Unix() >= expiry:
		f = refuse(http.StatusUnauthorized, "ExpiredAuthenticationToken", "The access token has expired.")
	case epoch < s.tokenEpoch:
		// A token that ends early gets a claims challenge, which is what makes a client bypass its token cache.
		f = refuse(http.StatusUnauthorized, "ExpiredAuthenticationToken", "The access token has been revoked.")
		claims := fmt.Appendf(nil, `{"access_token":{"nbf":{"essential":true,"value":"%d"}}}`, s.now.Unix())
		challenge = `error="insufficient_claims", claims="` + base64.StdEncoding.EncodeToString(claims) + `"`
	default:
		return nil
	}
	header.Set("WWW-Authenticate", `Bearer realm="", authorization_uri="`+r.origin+`/common/oauth2/authorize", `+challenge)
	return f
}
