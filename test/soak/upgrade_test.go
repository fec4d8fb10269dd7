//go:build cluster

package soak

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
	h "github.com/ballast-db/ballast/test/harness"
)

// build loads the images of the commit FROM, by default the previous one, under the tag "previous". It returns that commit's chart.
func build(t *h.T) string {
	dir := t.TempDir()
	_, err := h.Command("", "sh", "-ec", `git -C "$0" archive "$1" | tar -xC "$2"; cd "$2"
		sed -i -E 's#(/ballast-[a-z]+):[-.a-z0-9]+#\1:previous#' artifacts/install.yaml; go run ./hack/images save images amd64`,
		h.Repo("."), cmp.Or(os.Getenv("FROM"), "HEAD^"), dir)
	t.OK(err)
	archives, err := filepath.Glob(filepath.Join(dir, "images", "*.tar"))
	t.OK(err)
	for _, archive := range archives {
		t.Cluster("load", archive)
	}
	return filepath.Join(dir, "artifacts", "chart")
}

func TestBallastIsUpgraded(test *testing.T) {
	system, t := h.New(test), h.New(test)
	previous := build(t)
	t.Uninstall()
	t.RemoveRelease(system.Namespace)
	helm := func(args ...string) {
		_, err := h.Command(`catalog: {postgres: [{version: "18.6", image: "lab.test/postgres:18.6"}]}`, "helm", append(args, "-n", system.Namespace, "-f", "-", "--wait")...)
		t.OK(err)
	}
	oldAgents := func(t *h.T) (count int) {
		for _, pod := range t.Others() {
			if filepath.Base(t.Pod(pod).Spec.InitContainers[0].Image) == "ballast-agent:previous" {
				count++
			}
		}
		return count
	}
	helm("install", "ballast", previous, "--set", "image.tag=previous")
	t.CreateStore()
	t.Create(h.BackedUp)
	asked := t.About("asked")
	asked.Create("instances: 1")
	t.BackUp()
	writer, session, containers, epoch, objects := t.Write(""), t.Connect(h.Primary), t.Incarnations(), t.Record().Topology.Epoch, t.Field("databases", "{.items[*].metadata.uid}")

	t.Step("no pod restarts, no session ends, and the new agent waits", func(t *h.T) {
		helm("upgrade", "ballast", h.Repo("artifacts/chart"))
		t.AwaitCondition(v1.ConditionChangesPending, metav1.ConditionTrue, "Waiting", "Ballast's new agent", "when you ask for a restart")
		t.AwaitReady()
		writer.AwaitMore()
		t.OK(session.Ping(t.Context()))
		t.Equal("all", []any{t.Incarnations(), t.Record().Topology.Epoch, t.Field("databases", "{.items[*].metadata.uid}")}, []any{containers, epoch, objects})
	})
	t.Step("the old agents work with the new control plane", func(t *h.T) {
		t.Operate("drill", "")
		t.AwaitSettled()
		t.BackUp()
		t.Equal("the answer", t.Say("shell", "shop", "--", "-tAc", "SELECT 42"), "42")
		t.Equal("old agents", oldAgents(t), 3)
	})
	t.Step("they are replaced in the window, or by a restart", func(t *h.T) {
		opened := time.Now().UTC().Add(-time.Minute)
		t.Edit(h.BackedUp, fmt.Sprintf(`maintenance: {window: "%d %d * * *", duration: 1h}`, opened.Minute(), opened.Hour()))
		t.AwaitCause(v1.OperationRestart, "the maintenance window is open for Ballast's new agent")
		t.Equal("old agents", []int{oldAgents(t), oldAgents(asked)}, []int{0, 1})
		asked.Operate("restart", "")
		t.Equal("old agents", oldAgents(asked), 0)
		t.AwaitField("db/shop", `{.status.conditions[?(@.type=="ChangesPending")].status}`, "")
	})
	t.Finish(writer)
	t.Kubectl("delete", "namespace", t.Namespace, "--timeout", h.Patience.String())
}

func TestBallastsOwnNamespaceIsDeletedWithDatabasesInIt(test *testing.T) {
	t := h.New(test)
	t.Uninstall()
	// What the chart has outside its namespace would otherwise be left.
	args := []string{"ballast", h.Repo("artifacts/chart"), "-n", t.Namespace, "--set-json", `catalog={"postgres": [{"version": "18.6", "image": "lab.test/postgres:18.6"}]}`}
	manifest, err := h.Command("", "helm", append([]string{"template", "--kube-version", "1.33.0", "--no-hooks"}, args...)...)
	t.OK(err)
	t.Cleanup(func() { _, _ = t.Try(manifest, "delete", "--namespace=", "--ignore-not-found", "-f", "-") })
	_, err = h.Command("", "helm", append([]string{"install", "--wait"}, args...)...)
	t.OK(err)
	t.CreateStore()
	t.Create(h.BackedUp, "deletionPolicy: Protect")

	t.Kubectl("delete", "namespace", t.Namespace, "--timeout", h.Patience.String())
	t.Contains(t.Refused("", "get", "apiservice", "v1.ballast.db"), "NotFound")
	t.Kubectl("api-resources")
}
