//go:build cluster

package e2e

import (
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
	h "github.com/ballast-db/ballast/test/harness"
)

func TestAHungStoreHarmsOnlyItsOwnBackups(test *testing.T) {
	t, other := h.Parallel(test), h.New(test)
	const unverified = "backup: {storeRef: {name: nightly}, verify: false}"
	t.CreateStore()
	other.CreateStore()
	other.Edit("instances: 1", unverified)
	t.Create(unverified)
	other.AwaitReady()
	writer, store := t.Write(""), t.StoreContainer()

	store.Signal(h.StoreServer, syscall.SIGSTOP)
	waiting := t.StartBackup()
	other.BackUp()
	primary := t.Primary()
	t.Container(primary).Signal(h.Engine, syscall.SIGKILL)
	t.AwaitNewPrimary(primary)
	writer.AwaitMore()
	t.Equal("complete", t.Field("backup/"+waiting, "{.status.phase}") == string(v1.BackupComplete), false)

	store.Signal(h.StoreServer, syscall.SIGCONT)
	t.AwaitCondition(v1.ConditionArchiving, metav1.ConditionTrue, "Archiving")
	t.AwaitSettled()
	t.BackUp()
	t.Finish(writer)
}
