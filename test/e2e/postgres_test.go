//go:build cluster

package e2e

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/util/sets"
	kstatus "sigs.k8s.io/cli-utils/pkg/kstatus/status"

	"github.com/ballast-db/ballast/internal/keys"
	"github.com/ballast-db/ballast/internal/layout"
	"github.com/ballast-db/ballast/internal/pki"
	"github.com/ballast-db/ballast/internal/protocol"
	h "github.com/ballast-db/ballast/test/harness"
)

func TestEachVersionRuns(test *testing.T) {
	test.Parallel()
	for typed, exact := range map[string]string{"16": "16.14", `"17.9"`: "17.9", "17": "17.10", "null": "18.6"} {
		test.Run(exact, func(test *testing.T) {
			t := h.New(test)
			t.Create("version: "+typed, "resources: {requests: {memory: 256Mi}, limits: {memory: 1Gi}}")
			t.Equal("status.version", t.Database().Status.Version, exact)
			t.Seed()
			t.AwaitSeed()
			t.AwaitAnswer(h.Replicas, "SELECT pg_is_in_recovery()", true)
			for _, conn := range []h.Conn{t.Connect(h.Primary), t.Connect(h.Replicas)} {
				for setting, want := range map[string]string{
					"server_version": exact, "data_checksums": "on", "server_encoding": "UTF8",
					"wal_level": "logical", "shared_buffers": "256MB", "effective_cache_size": "768MB", "fsync": "on",
				} {
					t.Equal(setting, conn.Ask("SHOW "+setting), want)
				}
				t.Equal("upper case", conn.Ask("SELECT upper('blåbær')"), "BLÅBÆR")
			}
			t.Contains(t.Superuser("shop-0", "SELECT pg_create_logical_replication_slot('changes', 'pgoutput', true)"), "changes")
		})
	}
}

func TestFourLines(test *testing.T) {
	t := h.Parallel(test)
	t.Kubectl("apply", "-f", h.Repo("artifacts/examples/postgres.yaml"))
	t.Kubectl("wait", "db/shop", "--for", "condition=Ready", "--timeout", h.Patience.String())
	t.Seed()

	t.Step("status is true", func(t *h.T) {
		t.Equal("kstatus", health(t, t.Kubectl("get", "db/shop", "-o", "json")), kstatus.CurrentStatus)
		t.Contains(words(t.Kubectl("get", "db")), "shop postgres 18.6 3/3 Ready shop-0")
		t.Equal("members", t.Field("db/shop", "{range .status.members[*]}{.name} {.role} {.ready} {.lag};{end}"),
			"shop-0 Primary true ;shop-1 Replica true <16Mi;shop-2 Replica true <16Mi;")
		nodes := sets.New[string]()
		for _, member := range t.Database().Status.Members {
			t.Equal("node", member.Node, t.Pod(member.Name).Spec.NodeName)
			nodes.Insert(member.Node)
		}
		t.Equal("nodes", sets.List(nodes), "[n1 n2 n3]")
		t.Equal("the primary's address", t.Connect(h.Primary).Ask("SELECT host(inet_server_addr())"), t.Pod("shop-0").Status.PodIP)
	})
	t.Step("the Secret has the Service Binding layout", func(t *h.T) {
		secret := t.Secret("shop-app")
		for key, want := range map[string]string{
			"type": "postgresql", "host": "shop." + t.Namespace + ".svc", "port": "5432", "database": "app", "username": "app",
		} {
			t.Equal(key, string(secret[key]), want)
		}
		output, err := h.Command("", h.Repo("hack/psql"), "--read", t.Namespace+"/shop", "-tAc", "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")
		t.OK(err)
		t.Equal("libpq's TLS", output, "t")
	})
	t.Step("only the application gets in, over TLS and SCRAM", func(t *h.T) {
		for want, change := range map[string]func(*pgx.ConnConfig){
			"no encryption":                    func(c *pgx.ConnConfig) { c.TLSConfig = nil },
			"password authentication failed":   func(c *pgx.ConnConfig) { c.Password = "guess" },
			`rejects connection for host`:      func(c *pgx.ConnConfig) { c.User = "postgres" },
			"requires a valid client certific": func(c *pgx.ConnConfig) { c.User, c.RuntimeParams["replication"] = "ballast_replication", "true" },
		} {
			config := t.Login(h.Primary)
			change(config)
			_, err := pgx.ConnectConfig(t.Context(), config)
			t.Contains(fmt.Sprint(err), want)
		}
		conn := t.Connect(h.Primary)
		t.Equal("login", conn.Ask("SELECT system_user"), "scram-sha-256:app")
		t.Equal("privileges", conn.Ask("SELECT rolsuper OR rolreplication OR rolcreaterole FROM pg_roles WHERE rolname = user"), false)
		t.Equal("members' certificates", t.Superuser("shop-0", "SELECT DISTINCT client_dn FROM pg_stat_replication JOIN pg_stat_ssl USING (pid)"), "/CN=ballast_replication")
	})
	t.Step("an agent answers no certificate but the controller's", func(t *h.T) {
		own := keys.Keys(t.Secret("shop-keys"))
		member, err := tls.X509KeyPair(own.Pair(keys.Replication).Certificate, own.Pair(keys.Replication).Key)
		t.OK(err)
		for _, offered := range []*tls.Certificate{{}, &member} {
			client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{
				MinVersion: tls.VersionTLS13, ServerName: keys.AgentHost(t.Record().Database), RootCAs: pki.Pool([]byte(t.Record().CA)),
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return offered, nil },
			}}}
			response, err := client.Get(fmt.Sprintf("https://%s:%d%s", t.Pod("shop-0").Status.PodIP, layout.ControlPort, protocol.ReportsPath))
			if err == nil {
				_ = response.Body.Close()
				t.Fatal("the agent answered")
			}
		}
	})
	t.Step("pods have no token, a read-only root, and no owner that Ballast's etcd holds", func(t *h.T) {
		t.Equal("inside", t.Shell("shop-1", "id -u; ls /var/run/secrets 2>/dev/null || mkdir /var/run/postgresql/x 2>/dev/null || echo neither"), "999\nneither")
		t.Equal("owners", t.Field("statefulsets,services,secrets,configmaps,pvc,pdb", "{.items[*].metadata.ownerReferences}"), "")
		t.AwaitField("pdb/shop", "{.status.disruptionsAllowed} of {.status.expectedPods}", "1 of 3")
	})
	t.Step("the agent reaps orphans and forwards the log", func(t *h.T) {
		orphan := t.Shell("shop-0", "sleep 0.1 >/dev/null 2>&1 & echo $!")
		t.Eventually("the orphan is gone", func() error {
			return h.Same("state", t.Shell("shop-0", "cat /proc/"+orphan+"/stat 2>/dev/null || true"), "")
		})
		t.Contains(t.Kubectl("logs", "shop-0"), "database system is ready to accept connections")
	})
	t.Step("no secret is in a log, an event, the status, the record or a command line", func(t *h.T) {
		everything := t.Kubectl("logs", "shop-0") + t.Kubectl("get", "db,events,configmaps,pods", "-o", "yaml") +
			t.Kubectl("-n", h.System, "logs", t.Leader()) + t.APILog() +
			t.Shell("shop-0", "cat /proc/*/cmdline /proc/*/environ 2>/dev/null || true")
		for _, secret := range []string{string(t.Secret("shop-app")["password"]), "SCRAM-SHA-256$", "PRIVATE KEY"} {
			t.Equal("a secret shows", strings.Contains(everything, secret), false)
		}
	})
}

func TestACommitWaitsForAReplica(test *testing.T) {
	t := h.Parallel(test)
	t.Create()
	t.Seed()
	conn, observer := t.Connect(h.Primary), t.Connect(h.Primary)
	t.Contains(conn.Ask("SHOW synchronous_standby_names"), `ANY 1 ("shop-1/`, `"shop-2/`)

	t.Container("shop-1").Signal(h.Engine, syscall.SIGSTOP)
	conn.Do("INSERT INTO seed VALUES ('one replica is enough')")

	t.Container("shop-2").Signal(h.Engine, syscall.SIGSTOP)
	committed := make(chan error, 1)
	go func() {
		_, err := conn.Exec(context.Background(), "INSERT INTO seed VALUES ('none is not')")
		committed <- err
	}()
	t.AwaitCondition("Available", "False", "NoQuorum", "commits wait for 1 of [shop-1 shop-2]")
	t.Equal("waiting commits", observer.Ask("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"), 1)
	t.Equal("acknowledged", len(committed), 0)

	t.Container("shop-1").Signal(h.Engine, syscall.SIGCONT)
	t.Container("shop-2").Signal(h.Engine, syscall.SIGCONT)
	t.OK(<-committed)
	t.AwaitReady()
}

func TestAllInstancesFitOnOneNode(test *testing.T) {
	t := h.Parallel(test)
	t.Create("instances: 5", "pod: {nodeSelector: {kubernetes.io/hostname: n2}}")
	t.Equal("nodes", t.Field("pods", "{.items[*].spec.nodeName}"), "n2 n2 n2 n2 n2")
	t.Contains(t.Connect(h.Primary).Ask("SHOW synchronous_standby_names"), "ANY 2 (")
}

func TestOneInstanceServesBothServices(test *testing.T) {
	t := h.Parallel(test)
	t.Create("instances: 1", `version: "17"`, "image: lab.test/postgres:17.9")
	t.Equal("version", t.Database().Status.Version, "17.9")
	t.Seed()
	t.AwaitSeed()

	t.Step("it stops cleanly, with a session open", func(t *h.T) {
		t.Connect(h.Primary).Do("BEGIN; UPDATE seed SET word = 'uncommitted'")
		t.DeletePods("shop-0")
		t.AwaitSeed()
		t.Contains(t.Kubectl("logs", "shop-0"), "database system was shut down at")
	})
	t.Step("it comes back after the engine is killed", func(t *h.T) {
		before := t.Incarnations()
		busy := t.Connect(h.Primary)
		// A backend that is busy outlives its postmaster.
		_ = busy.PgConn().Exec(t.Context(), "DO $$ BEGIN LOOP END LOOP; END $$")
		t.Shell("shop-0", `read -r pid <$(ls /ballast/volume/data/*/postmaster.pid); kill -9 $pid`)
		t.AwaitSeed()
		t.Contains(t.Kubectl("logs", "shop-0"), "automatic recovery in progress")
		t.Equal("containers", t.Incarnations(), before)
	})
}
