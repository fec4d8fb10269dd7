package engine

import (
	"context"

	"github.com/ballast-db/ballast/internal/topology"
)

// Driver runs one member's engine. The agent calls it from one goroutine, and every method may be repeated.
type Driver interface {
	// Version returns the exact version of the engine in this image.
	Version(ctx context.Context) (string, error)
	// Initialise fills the empty directory dir with a new database. The agent syncs it.
	Initialise(ctx context.Context, dir string, config Config) error
	// Copy fills the empty directory dir with a replica of config.Upstream. The agent syncs it.
	Copy(ctx context.Context, dir string, config Config) error
	// Run starts or reconfigures the engine, and returns once it enforces config.
	Run(ctx context.Context, config Config) error
	// Grant makes the logins work on the running primary.
	Grant(ctx context.Context, logins []Login) error
	// Observe asks the running engine how it is.
	Observe(ctx context.Context) (Observation, error)
	// Exited is closed once the engine has ended. It is nil while none was started.
	Exited() <-chan struct{}
	// Stop ends the engine: cleanly, or by force once ctx is done.
	Stop(ctx context.Context)
}

// Paths are the directories that a driver may use.
type Paths struct {
	// Data is where the agent moves what Initialise or Copy made.
	Data string
	// Run is private memory, for configuration, keys and sockets.
	Run string
}

// Config is everything that a member's engine must enforce.
type Config struct {
	Settings
	Self topology.Member
	// Upstream is the primary, and nil on the primary itself.
	Upstream *Upstream
	// Rule says whom the primary's commits wait for. While it is nil, no commit may be acknowledged.
	Rule *topology.Rule
	// Followers are the members that the primary keeps its log for.
	Followers []topology.Member
}

// Upstream is where a replica finds the primary.
type Upstream struct {
	Member topology.Member
	// Host is the name on the primary's certificate. It resolves even while the controller is down.
	Host string
	// IP, if known, spares the wait for DNS caches.
	IP string
}

// Settings is the part of Config that is the same for every member and role.
type Settings struct {
	MemoryBytes  int64 `json:"memoryBytes"`
	StorageBytes int64 `json:"storageBytes"`
	// CA holds the certificates that members trust, in PEM.
	CA string `json:"ca"`
	// Server is shown to clients and members; Replication proves that a client is a member.
	Server      KeyPair `json:"server"`
	Replication KeyPair `json:"replication"`
}

// KeyPair is a certificate and its key, in PEM.
type KeyPair struct {
	Certificate string `json:"certificate"`
	Key         string `json:"key"`
}

// ReplicationUser is the common name on the certificate that members show each other.
const ReplicationUser = "ballast_replication"

// Observation is what a running engine says of itself.
type Observation struct {
	// Following is set on a replica that receives the primary's log.
	Following bool
	// Followers maps the key of each member that receives this primary's log to its lag in bytes.
	Followers map[string]int64
	// Settled is set on a primary once a quorum of Config.Rule holds all that was logged before that rule.
	Settled bool
}
