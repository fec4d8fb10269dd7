//go:build cluster

package e2e

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
	h "github.com/ballast-db/ballast/test/harness"
)

// awaitOnePrimary waits until the status, the labels and the Service agree on this pod and no other.
func awaitOnePrimary(t *h.T, pod string) {
	t.Helper()
	t.AwaitField("db/shop", `{.status.primary} {.status.members[?(@.role=="Primary")].name}`, pod+" "+pod)
	t.AwaitField("service/shop", `{.spec.selector.statefulset\.kubernetes\.io/pod-name}`, pod)
	t.AwaitField("pods", `{.items[?(@.metadata.labels.ballast\.db/role=="primary")].metadata.name}`, pod)
}

func TestFailover(test *testing.T) {
	test.Parallel()
	for _, version := range []string{"16", "17", "18"} {
		test.Run(version, func(test *testing.T) {
			t := h.New(test)
			t.Create("version: "+version, "parameters: {max_standby_streaming_delay: -1}")
			t.AwaitCondition("FailoverSafe", "True", "FailoverSafe")
			writer := t.Write("")

			t.Step("a crashed primary with writes that nobody else has is replaced, and rewound", func(t *h.T) {
				old, members := t.Container("shop-0"), t.Record().Topology.Members
				heal := old.Drop("ip saddr { " + t.Pod("shop-1").Status.PodIP + ", " + t.Pod("shop-2").Status.PodIP + " } tcp dport 5432")
				t.AwaitCondition("Available", "False", "NoQuorum")
				t.Superuser("shop-0", "SET synchronous_commit = local; CREATE TABLE big AS SELECT generate_series(1, 500000); CREATE TABLE diverged ()")
				// The new primary's first checkpoint does not come until the old one has rejoined.
				t.Container("shop-1").Signal(h.Checkpointer, syscall.SIGSTOP)
				t.Container("shop-2").Signal(h.Checkpointer, syscall.SIGSTOP)
				old.Signal(h.Engine, syscall.SIGKILL)
				awaitOnePrimary(t, t.AwaitNewPrimary("shop-0"))
				heal()
				op := t.AwaitCause(v1.OperationFailover, "shop-0 reports that its engine crashed")
				t.Contains(t.Kubectl("get", "operation", op.Name, "-o", "yaml"), "most advanced of the fenced members, shop-1 at ", "no acknowledged write was lost")
				t.AwaitSettled()
				t.Equal("members", t.Record().Topology.Members, members)
				t.Equal("what it had alone", t.Superuser("shop-0", "SELECT to_regclass('diverged')"), "")
			})
			t.Step("a primary that is deleted hands over first", func(t *h.T) {
				old := t.Primary()
				t.DeletePods(old)
				t.Equal("from", t.AwaitCause(v1.OperationSwitchover, old+" is stopping").Status.Result.From, old)
			})
			t.Step("queries that already hold up the replicas' replay do not hold up a failover", func(t *h.T) {
				t.AwaitSettled()
				old, owner := t.Primary(), t.Connect(h.Primary)
				owner.Do("CREATE TABLE vacuumed AS SELECT 1; CREATE TABLE locked AS SELECT 1")
				for i, query := range []string{"BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1", "BEGIN; TABLE locked"} {
					replica, login := t.Others(old)[i], t.Login(h.Primary)
					login.Host = t.Pod(replica).Status.PodIP
					reader := t.ConnectAs(login)
					t.Eventually("it has the tables", func() error { return h.Same("table", reader.Ask("SELECT to_regclass('locked') IS NOT NULL"), true) })
					reader.Do(query)
				}
				for _, statement := range []string{"DELETE FROM vacuumed", "VACUUM vacuumed", "DROP TABLE locked"} {
					owner.Do(statement)
				}
				for i, wait := range []string{"RecoveryConflictSnapshot", "relation"} {
					t.Eventually("replay waits", func() error {
						return h.Same("for", t.Superuser(t.Others(old)[i], "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'startup'"), wait)
					})
				}
				frozen := t.Container(old)
				frozen.Signal(h.Everything, syscall.SIGSTOP)
				t.AwaitNewPrimary(old)
				frozen.Signal(h.Everything, syscall.SIGCONT)
			})
			t.Finish(writer)
		})
	}
}

func TestFailoverOnAFailedVolumeOrAVanishedPod(test *testing.T) {
	t := h.Parallel(test)
	t.Create()
	writer := t.Write("")
	t.Step("the data directory goes", func(t *h.T) {
		volume := t.VolumePath("shop-0")
		t.OK(os.Rename(filepath.Join(volume, "data"), filepath.Join(volume, ".aside")))
		t.AwaitNewPrimary("shop-0")
		t.AwaitSettled()
	})
	t.Step("the volume refuses writes", func(t *h.T) {
		old := t.Primary()
		volume := t.VolumePath(old)
		for _, path := range []string{volume, filepath.Join(volume, "data", "probe")} {
			t.Eventually("there is "+path, func() error { return os.Chmod(path, 0o500) }) //nolint:gosec // One is a directory.
		}
		t.AwaitCause(v1.OperationFailover, old+" reports that its volume fails")
		t.Operate("rebuild", old)
		t.AwaitSettled()
	})
	t.Step("a replica whose engine cannot start is rebuilt", func(t *h.T) {
		replica := t.Others(t.Primary())[0]
		t.Container(replica).Signal(h.Engine, syscall.SIGSTOP)
		t.OK(os.Truncate(filepath.Join(t.VolumePath(replica), "data", "18", "global", "pg_control"), 0))
		t.Container(replica).Signal(h.Engine, syscall.SIGKILL)
		t.AwaitCause(v1.OperationRebuild, replica+" cannot follow")
		t.AwaitSettled()
	})
	t.Step("the pod is deleted by force", func(t *h.T) {
		old := t.Primary()
		t.Kubectl("delete", "pod", old, "--force", "--wait=false")
		t.AwaitNewPrimary(old)
	})
	t.Finish(writer)
}

func TestAReplicaThatMayLackWritesIsNotPromoted(test *testing.T) {
	t := h.Parallel(test)
	t.Create()
	writer := t.Write("")
	strand := func(t *h.T) (a, b, c string) {
		a = t.Primary()
		b, c = t.Others(a)[0], t.Others(a)[1]
		first, second, third := t.Container(a), t.Container(b), t.Container(c)
		third.Signal(h.Everything, syscall.SIGSTOP)
		writer.AwaitMore()
		second.Signal(h.Everything, syscall.SIGSTOP)
		first.Signal(h.Everything, syscall.SIGSTOP)
		third.Signal(h.Everything, syscall.SIGCONT)
		t.AwaitCondition("Available", "False", "FailoverWaiting", b, "may hold writes")
		t.AwaitCondition("FailoverSafe", "False", "NoFailover")
		t.Equal("primary", t.Primary(), a)
		return a, b, c
	}
	t.Step("the database waits, says why, and goes on once the other is back", func(t *h.T) {
		a, b, _ := strand(t)
		t.Container(b).Signal(h.Everything, syscall.SIGCONT)
		t.AwaitNewPrimary(a)
		writer.Check()
	})
	t.AwaitSettled()
	t.Step("or a person accepts the loss", func(t *h.T) {
		_, _, c := strand(t)
		t.Equal("result", t.Operate("promote", c).Status.Result.WritesMayBeLost, true)
		t.Equal("primary", t.Primary(), c)
	})
	writer.Stop()
	t.Finish(t.Write(""))
}

func TestRetainedLogIsBoundedAndBrokenReplicasAreRebuilt(test *testing.T) {
	t := h.Parallel(test)
	t.Create("storage: {size: 256Mi}")
	t.Seed()
	old := t.Record().Topology.Members
	churn := func(t *h.T) {
		for range 4 {
			t.Superuser("shop-0", `SET synchronous_commit = local;
				SELECT count(pg_logical_emit_message(false, 'x', '')), count(pg_switch_wal()) FROM generate_series(1, 5); CHECKPOINT`)
		}
	}
	bounded := func(t *h.T, pod string) {
		t.Eventually(pod+" keeps under half of its volume as log", func() error {
			return h.Same("bounded", t.Superuser(pod, "CHECKPOINT; SELECT sum(size) <= 128 << 20 FROM pg_ls_waldir()"), "t")
		})
	}
	t.Step("the primary gives up the log of replicas that are away", func(t *h.T) {
		t.Container("shop-1").Signal(h.Engine, syscall.SIGSTOP)
		t.Container("shop-2").Signal(h.Engine, syscall.SIGSTOP)
		t.AwaitCondition("Available", "False", "NoQuorum")
		t.AwaitField("pods", `{.items[*].metadata.labels.ballast\.db/role}`, "primary")
		t.AwaitAnswer(h.Replicas, "SELECT pg_is_in_recovery()", false)
		t.Superuser("shop-0", "SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
		churn(t)
		bounded(t, "shop-0")
	})
	t.Eventually("both are new members", func() error {
		state := t.Record().Topology
		return h.Same("named", state.Names(old[1]) || state.Names(old[2]), false)
	})
	t.AwaitSettled()
	t.AwaitCause(v1.OperationRebuild, "cannot follow the primary")
	t.AwaitSeed()
	for _, replica := range t.Others("shop-0") {
		bounded(t, replica)
		t.Equal("its slots", t.Superuser(replica, "SELECT count(*) FROM pg_replication_slots"), 0)
	}
}

func TestDurabilities(test *testing.T) {
	t := h.Parallel(test)
	t.Create("instances: 2", "durability: preferred")
	writer := t.Write("")
	t.Step("Preferred writes on alone, and then has no failover", func(t *h.T) {
		t.Container("shop-1").Signal(h.Everything, syscall.SIGSTOP)
		t.AwaitCondition("FailoverSafe", "False", "NoFailover", "only shop-0")
		writer.AwaitMore()
	})
	t.AwaitSettled()
	t.AwaitCondition("FailoverSafe", "True", "FailoverSafe")
	writer.Check()
	t.Step("Async warns, waits for nothing, and says that a failover may lose writes", func(t *h.T) {
		t.Contains(t.Apply(h.Postgres("instances: 2", "durability: Async", "failover: {after: 4s}")), "a failover can lose writes")
		t.AwaitReady()
		t.AwaitCondition("FailoverSafe", "False", "Async")
		t.AwaitAnswer(h.Primary, "SHOW synchronous_standby_names", "")
		frozen := time.Now()
		t.Container("shop-0").Signal(h.Everything, syscall.SIGSTOP)
		t.Equal("lossy", t.AwaitCause(v1.OperationFailover, "for 4s").Status.Result.WritesMayBeLost, true)
		t.Equal("it waited", time.Since(frozen) > 3*time.Second, true)
	})
	writer.Stop()
	t.Apply(h.Postgres("instances: 2"))
	t.Finish(t.Write(""))
}

func TestNoFailoverWhileOnlyTheControllerCannotHearThePrimary(test *testing.T) {
	t := h.Parallel(test)
	t.Create()
	writer := t.Write("")
	heal := t.Container("shop-0").Drop("tcp dport 9750")
	// That takes more than twice spec.failover.after.
	t.Eventually("the controller has given up its connection", func() error { return h.Holds(t.Database().Status.Members[0].Message, "timeout") })
	writer.AwaitMore()
	heal()
	t.Finish(writer)
	t.Equal("epoch", t.Record().Topology.Epoch, 1)
}
