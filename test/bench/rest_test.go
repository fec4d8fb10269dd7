//go:build cluster

package bench

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	h "github.com/ballast-db/ballast/test/harness"
)

// revision changes with every write to Ballast's etcd.
func (c *crowd) revision() string {
	list, err := c.Ballast.BallastV1().Databases(c.Namespace).List(c.Context(), metav1.ListOptions{})
	c.OK(err)
	return list.ResourceVersion
}

// hostWrites returns the leading controller's but for its lease.
func (c *crowd) hostWrites(since time.Time) []h.Call {
	return slices.DeleteFunc(c.Calls(since), func(call h.Call) bool {
		return !strings.HasSuffix(call.User.Username, ":ballast-controller") || call.ObjectRef.Resource == "leases" || slices.Contains([]string{"get", "list", "watch"}, call.Verb)
	})
}

// awaitRest waits until nothing has been written for a few seconds.
func (c *crowd) awaitRest() {
	for start := time.Now(); ; {
		since, revision := time.Now(), c.revision()
		if time.Sleep(3 * time.Second); c.revision() == revision && len(c.hostWrites(since)) == 0 {
			return
		} else if time.Since(start) > 2*h.Patience {
			c.Fatalf("Ballast does not come to rest: %+v", c.hostWrites(since))
		}
	}
}

func (c *crowd) atRest() []*figure {
	// Go keeps the memory of a busy spell until two of its idle collections, which are two minutes apart, have run.
	const span = 5 * time.Minute
	c.awaitRest()
	leader := c.Leader()
	controller, server := processOf(c.T, leader, "ballast-controller"), processOf(c.T, "ballast-apiserver-0", "ballast-apiserver")
	cores := func() [2]float64 {
		first, err := controller.Stat()
		c.OK(err)
		second, err := server.Stat()
		c.OK(err)
		return [2]float64{first.CPUTime() / span.Seconds(), second.CPUTime() / span.Seconds()}
	}
	since, revision, before := time.Now(), c.revision(), cores()
	time.Sleep(span)
	after, writes := cores(), len(c.hostWrites(since))
	if c.revision() != revision {
		writes++
	}
	servers := &figure{name: "an API server's resident memory, with etcd", unit: "MiB", target: 300}
	for ordinal := range 3 {
		servers.add(residentMiB(c.T, fmt.Sprint("ballast-apiserver-", ordinal), "ballast-apiserver"))
	}
	return []*figure{
		{name: "controller's resident memory", unit: "MiB", target: 300, samples: []float64{residentMiB(c.T, leader, "ballast-controller")}},
		{name: "  its peak until then", unit: "MiB", samples: []float64{float64(statusOf(c.T, leader, "ballast-controller").VmHWM) / (1 << 20)}},
		{name: "controller's processor time", unit: "cores", target: 0.2, samples: []float64{after[0] - before[0]}},
		{name: "controller's writes but for its lease", samples: []float64{float64(writes)}},
		servers, {name: "an API server's processor time", unit: "cores", samples: []float64{after[1] - before[1]}},
	}
}
