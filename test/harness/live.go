package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

// Grant gives a user verbs on subresources of Databases, and nothing else.
func (t *T) Grant(user, verbs string, subresources ...string) {
	t.Helper()
	name, resources := strings.ToLower(rand.Text()[:8]), "databases/"+strings.Join(subresources, ", databases/")
	t.Apply(fmt.Sprintf("{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: %s}, rules: [{apiGroups: [ballast.db], resources: [%s], verbs: [%s]}]}", name, resources, verbs))
	t.Kubectl("create", "rolebinding", name, "--role", name, "--user", user)
	t.Eventually(user+" has the right", func() error {
		_, err := t.Try("", "auth", "can-i", strings.Split(verbs, ",")[0], "databases.ballast.db", "--subresource", subresources[0], "--as", user)
		return err
	})
}

// Credentials creates the subresource credentials as a user, or with "" as the administrator. spec is the inside of a JSON object.
func (t *T) Credentials(user, spec string) (made v1.Credentials) {
	t.Helper()
	output, err := t.Try(`{"spec": {`+spec+`}}`, "--as", user, "create", "--raw", t.Subresource("credentials"), "-f", "-")
	t.OK(err)
	body, _, _ := strings.Cut(output, "\n")
	t.Decode(body, &made)
	return made
}

// GuestLogin is Login for Credentials, at a host and a port instead of the primary's Service if they are given.
func (t *T) GuestLogin(made v1.Credentials, address ...string) *pgx.ConnConfig {
	t.Helper()
	uri := made.URI
	for _, other := range address {
		uri = strings.Replace(uri, fmt.Sprintf("%s:%d", made.Host, made.Port), other, 1)
	}
	config, err := configFrom(map[string][]byte{Primary: []byte(uri), "ca.crt": []byte(made.CA)}, Primary)
	t.OK(err)
	config.TLSConfig.ServerName, config.ConnectTimeout = made.ServerName, 30*time.Second
	return config
}

// Proxy starts kubectl ballast proxy, and returns its address.
func (t *T) Proxy(flags ...string) string {
	t.Helper()
	return t.InBackground(t.Plugin(append([]string{"proxy", t.DB}, flags...)...)).Await(`Forwarding from (\S+) `)[1]
}

// Begin runs statements in the background, and sends how they end.
func (c Conn) Begin(sql string) <-chan error {
	ended := make(chan error, 1)
	ctx, cancel := context.WithTimeout(c.t.Context(), Patience)
	go func() {
		defer cancel()
		_, err := c.Exec(ctx, sql)
		ended <- err
		close(ended)
	}()
	// The connection is closed after the test, and not while it is in use.
	c.t.Cleanup(func() { cancel(); <-ended })
	return ended
}
