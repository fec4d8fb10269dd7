//go:build cluster

package soak

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	h "github.com/ballast-db/ballast/test/harness"
)

func TestTheAPIOutlivesANode(test *testing.T) {
	system, t := h.New(test), h.New(test)
	t.Uninstall()
	t.RemoveRelease(system.Namespace)
	t.Kubectl("cordon", "n4")
	t.Cleanup(func() { t.Kubectl("uncordon", "n4") })
	_, err := h.Command(`catalog: {postgres: [{version: "18.6", image: "lab.test/postgres:18.6"}]}`,
		"helm", "install", "ballast", h.Repo("artifacts/chart"), "-n", system.Namespace, "-f", "-", "--wait")
	t.OK(err)
	t.Create()
	writer := t.Write("")
	nodes := strings.Fields(system.Field("pods", "{.items[*].spec.nodeName}", "-l", "app.kubernetes.io/name=ballast-apiserver"))
	t.Equal("nodes", slices.Sorted(slices.Values(nodes)), "[n1 n2 n3]")

	boot := t.Break("kill", nodes[0])
	t.Eventually("Kubernetes has taken its pod out of the Service", func() error {
		return h.Same("ready", system.Field("endpointslices", `{.items[*].endpoints[?(@.targetRef.name=="ballast-apiserver-0")].conditions.ready}`,
			"-l", "kubernetes.io/service-name=ballast-apiserver"), false)
	})
	t.Pester()()
	writer.AwaitMore()
	boot()
	system.Kubectl("wait", "pod/ballast-apiserver-0", "--for", "condition=Ready", "--timeout", h.Patience.String())
	t.AwaitSettled()
	t.Finish(writer)
}

func TestEverythingComesBackFromAPowerCut(test *testing.T) {
	t := h.New(test)
	t.CreateStore()
	t.Create(h.BackedUp)
	writer, uid := t.Write(""), t.Database().UID
	var boots []func()
	for _, node := range []string{"n1", "n2", "n3", "n4"} {
		boots = append(boots, t.Break("kill", node))
	}
	order := rand.Perm(len(boots))
	t.Log("the order of booting:", order)
	for _, i := range order {
		boots[i]()
	}
	writer.AwaitMore()
	t.Eventually("the API answers", func() error { _, err := t.Try("", "get", "db", "shop"); return err })
	t.AwaitRollout(h.APIServer)
	t.AwaitSettled()
	t.Equal("uid", t.Database().UID, uid)
	t.BackUp()
	t.Finish(writer)
}
