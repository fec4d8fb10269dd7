// Package keys makes a database's certificate authority, certificates and password. They live in one Secret,
// from which all others are derived.
package keys

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/ballast-db/ballast/internal/engine"
	"github.com/ballast-db/ballast/internal/names"
	"github.com/ballast-db/ballast/internal/pki"
)

// Keys is the data of the keys Secret.
type Keys map[string][]byte

// The pairs in Keys. Each is stored as NAME.crt and NAME.key.
const (
	Authority   = "ca"
	Server      = "server"
	Replication = "replication"
	Agent       = "agent"
)

const (
	passwordKey = "app.password"
	appName     = "app"
)

// Pair returns one certificate and its key.
func (k Keys) Pair(name string) pki.Pair {
	return pki.Pair{Certificate: k[name+".crt"], Key: k[name+".key"]}
}

func (k Keys) set(name string, pair pki.Pair) {
	k[name+".crt"], k[name+".key"] = pair.Certificate, pair.Key
}

// App returns the application's login.
func (k Keys) App() engine.Login {
	return engine.Login{Database: appName, Username: appName, Password: string(k[passwordKey])}
}

// Digest identifies these keys. It gives nothing away, since private keys go into it.
func (k Keys) Digest() string {
	encoded, _ := json.Marshal(k) // Bytes always encode.
	return fmt.Sprintf("%.16x", sha256.Sum256(encoded))
}

// AgentHost is the name on the agents' certificate. It is in no DNS, so the certificate opens nothing else.
func AgentHost(db names.Database) string { return db.Name + "." + db.Namespace + ".agent.ballast.db" }

// Need is what a set of keys must do.
type Need struct {
	Database      names.Database
	ClusterDomain string
	// Trusted holds the authorities that the record lists. No other is kept.
	Trusted string
	// Password is used if the keys have lost theirs.
	Password []byte
}

// Mend returns a complete set of keys, keeping all that is still good of k, which may be nil.
func (k Keys) Mend(need Need, now time.Time) (Keys, error) {
	authority, err := pki.LoadAuthority(k.Pair(Authority))
	if err != nil || !strings.Contains(need.Trusted, string(authority.Certificate)) {
		// Each name is new, since some clients try only the first trusted authority of a name.
		if authority, err = pki.NewAuthority(need.Database.Name+" "+rand.Text()[:8], now); err != nil {
			return nil, err
		}
	}
	mended := Keys{passwordKey: []byte(cmp.Or(string(k[passwordKey]), string(need.Password), rand.Text()))}
	mended.set(Authority, authority.Pair)
	for name, subject := range map[string]pki.Subject{
		Server:      {Name: need.Database.Name, Hosts: need.hosts()},
		Replication: {Name: engine.ReplicationUser},
		Agent:       {Name: "ballast-agent", Hosts: []string{AgentHost(need.Database)}},
	} {
		pair, err := authority.Renew(k.Pair(name), subject, now)
		if err != nil {
			return nil, err
		}
		mended.set(name, pair)
	}
	return mended, nil
}

// Trust returns trusted with these keys' authority in it. Earlier ones stay, for what they have signed.
func (k Keys) Trust(trusted string) string {
	if own := string(k.Pair(Authority).Certificate); !strings.Contains(trusted, own) {
		return own + trusted
	}
	return trusted
}

func (n Need) hosts() []string {
	db := n.Database
	hosts := []string{"localhost"} // For kubectl port-forward.
	for _, service := range []string{db.Name, db.ReadService(), "*." + db.MembersService()} {
		hosts = append(hosts, service, service+"."+db.Namespace, db.Host(service), db.Host(service)+"."+n.ClusterDomain)
	}
	return hosts
}
