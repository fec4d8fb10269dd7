//go:build cluster

package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
	h "github.com/ballast-db/ballast/test/harness"
)

// The tests in this file disturb whole nodes, so they do not run in parallel.

func TestNodeFaults(test *testing.T) {
	t := h.New(test)
	t.Create("storage: {size: 256Mi}")
	writer := t.Write("")

	t.Step("a primary that is cut off acknowledges nothing more, and ends its sessions", func(t *h.T) {
		old := t.MovePrimary(false)
		node := t.Node(old)
		inside, session, cancelled := t.Write(node), t.ConnectAs(t.LoginFrom(node)), t.ConnectAs(t.LoginFrom(node))
		observer := t.ConnectAs(t.LoginFrom(node))
		heal := t.Break("cut", node)
		ended := make(chan error, 2)
		for _, conn := range []h.Conn{session, cancelled} {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), h.Patience)
				defer cancel()
				_, err := conn.Exec(ctx, "INSERT INTO writes VALUES ('cut', pg_backend_pid())")
				ended <- err
			}()
		}
		// The one exception: a commit whose wait the client cancels is reported as done, with a warning.
		t.Eventually("that commit waits", func() error {
			return h.Same("wait", observer.Ask(fmt.Sprint("SELECT wait_event FROM pg_stat_activity WHERE pid = ", cancelled.PgConn().PID())), "SyncRep")
		})
		t.OK(cancelled.PgConn().CancelRequest(t.Context()))
		t.OK(<-ended)
		t.Equal("what another session reads of it", observer.Ask("SELECT count(*) FROM writes WHERE writer = 'cut'"), 1)
		t.AwaitNewPrimary(old)
		promoted := time.Now()
		if err := <-ended; err == nil || errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("the waiting session must be ended without an answer, but got: %v", err)
		}
		writer.AwaitMore()
		t.Equal("writes acknowledged on the wrong side", inside.Since(promoted), 0)
		heal()
		t.AwaitSettled()
		inside.Check()
		t.Equal("rows of those two", t.Superuser(old, "SELECT count(*) FROM writes WHERE writer = 'cut'"), 0)
	})
	t.Step("a frozen one is replaced, even with the leading controller beside it", func(t *h.T) {
		old := t.MovePrimary(true)
		thaw := t.Break("freeze", t.Node(old))
		t.AwaitNewPrimary(old)
		writer.AwaitMore()
		thaw()
		t.AwaitSettled()
	})
	t.Step("one that is powered off is replaced with its pod in place, and is rebuilt once its log is gone", func(t *h.T) {
		old := t.MovePrimary(false)
		boot := t.Break("kill", t.Node(old))
		primary := t.AwaitNewPrimary(old)
		awaitOnePrimary(t, primary)
		t.AwaitCause(v1.OperationFailover, "nor any replica has heard from "+old)
		for range 10 {
			t.Superuser(primary, "SELECT pg_logical_emit_message(true, 'x', ''), pg_switch_wal(); CHECKPOINT")
		}
		boot()
		t.AwaitSettled()
	})
	t.Finish(writer)
}

func TestNoFailoverOnABusyPrimaryOrASlowHost(test *testing.T) {
	t := h.New(test)
	t.Create()
	writer := t.Write("")
	// These faults last for a time, since nothing is to come of them. make soak has them for minutes.
	t.Kubectl("exec", "shop-0", "--", "sh", "-c",
		`echo 'SELECT count(*) FROM generate_series(1, 1000), generate_series(1, 1000) AS b' >/tmp/busy; pgbench -n -f /tmp/busy -c 24 -T 8 app`)
	t.StutterHostAPI(2)
	t.Finish(writer)
	t.Equal("epoch", t.Record().Topology.Epoch, 1)
}

func TestFailoverWithoutTheAPIServer(test *testing.T) {
	t := h.New(test)
	t.Create()
	writer := t.Write("")
	t.Step("it is automatic, and can be forced, with a controller that starts afresh", func(t *h.T) {
		t.Scale(h.APIServer, 0)
		t.Kubectl("-n", h.System, "delete", "pod", t.Leader())
		t.Container("shop-0").Signal(h.Everything, syscall.SIGSTOP)
		second := t.AwaitNewPrimary("shop-0")
		writer.AwaitMore()
		writer.Stop()
		writer.Check()
		third := t.Others("shop-0", second)[0]
		t.Kubectl("annotate", "configmap", "shop-record", "ballast.db/promote="+third)
		t.Equal("primary", t.AwaitNewPrimary(second), third)
		t.Equal("the annotation", t.Field("configmap/shop-record", `{.metadata.annotations.ballast\.db/promote}`), "")
	})
	t.AwaitCause(v1.OperationFailover, "shop-0")
	t.AwaitCause(v1.OperationPromote, "forced")
	t.Finish(t.Write(""))
}

func TestARestartSurvivesTheController(test *testing.T) {
	t := h.New(test)
	t.Create()
	writer, name := t.Write(""), t.Start("restart", "")
	t.AwaitField("operation/"+name, `{.status.steps[?(@.name=="PodDeleted")].message}`, "shop-2")
	t.Kubectl("-n", h.System, "delete", "pod", t.Leader())
	t.Equal("pods", steps(t.AwaitEnd(name, v1.OperationComplete), "PodDeleted"), "[shop-2 shop-1 shop-0]")
	t.Finish(writer)
	t.AwaitRollout(h.Controller)
	nodes := strings.Fields(t.Field("pods", "{.items[*].spec.nodeName}", "-n", h.System, "-l", "app.kubernetes.io/name=ballast-controller"))
	t.Equal("the controllers are on two nodes", len(nodes) == 2 && nodes[0] != nodes[1], true)
}

func TestDrain(test *testing.T) {
	t := h.New(test)
	t.Create()
	t.Operate("switchover", "shop-2")
	t.AwaitSettled()
	node := t.Node("shop-2")
	t.Apply(h.Manifest("single", "engine: postgres, instances: 1, pod: {nodeSelector: {kubernetes.io/hostname: "+node+"}}"))
	t.Kubectl("wait", "db/single", "--for", "condition=Ready", "--timeout", h.Patience.String())
	writer := t.Write("")

	t.Cleanup(func() { t.Kubectl("uncordon", node) })
	drained := make(chan error, 1)
	go func() {
		_, err := t.Try("", "drain", node, "--delete-emptydir-data", "--pod-selector", "ballast.db/component=member", "--timeout", h.Patience.String())
		drained <- err
	}()
	t.Eventually("the switchover has begun", func() error { return h.Same("epoch", t.Record().Topology.Epoch, 3) })
	t.Contains(t.Refused(`{"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "shop-0"}}`,
		"create", "--raw", "/api/v1/namespaces/"+t.Namespace+"/pods/shop-0/eviction", "-f", "-"), "disruption budget")
	t.OK(<-drained)
	t.AwaitCause(v1.OperationSwitchover, "shop-2 is stopping")
	writer.AwaitMore()
	t.Kubectl("uncordon", node)
	t.Finish(writer)
}

func TestAReplicaWhoseNodeIsGoneIsReplaced(test *testing.T) {
	t := h.New(h.Long(test))
	t.Kubectl("-n", h.System, "patch", h.Controller, "--type", "json", "-p",
		`[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--replace-after=3s"}]`)
	t.Cleanup(func() {
		t.Kubectl("-n", h.System, "rollout", "undo", h.Controller)
		t.AwaitRollout(h.Controller)
	})
	t.AwaitRollout(h.Controller)
	t.Create()
	writer := t.Write("")
	node := t.Node("shop-1")
	t.Break("kill", node)
	t.AwaitField("pods", `{.items[?(@.metadata.labels.ballast\.db/role=="replica")].metadata.name}`, "shop-2")
	t.AwaitCause(v1.OperationRebuild, "node "+node+" has been gone")
	t.Equal("it moved", t.Node("shop-1") != node, true)
	t.Finish(writer)
	t.Equal("epoch", t.Record().Topology.Epoch, 1)
}
