// Package topology applies the rules of internal/topology. It reads only the host cluster and the agents, so it
// works while Ballast's API server is down.
package topology

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/ballast-db/ballast/internal/control"
	"github.com/ballast-db/ballast/internal/fleet"
	"github.com/ballast-db/ballast/internal/kube"
	"github.com/ballast-db/ballast/internal/layout"
	"github.com/ballast-db/ballast/internal/names"
	rules "github.com/ballast-db/ballast/internal/topology"
)

type loop struct {
	*control.World
}

// New returns the topology loop.
func New(w *control.World) control.Loop {
	return control.Loop{
		Name: "topology", Workers: 16, Sync: loop{w}.sync,
		Sources: []control.Source{w.ConfigMaps, w.Secrets, w.Services, w.Pods, w.Claims, &w.Reports},
	}
}

func (l loop) sync(ctx context.Context, db names.Database) (time.Duration, error) {
	// The workload loop reports a record that cannot be read.
	stored, _ := l.Record(db)
	if stored == nil || stored.Retained {
		l.Fleet.Connect(db, nil)
		return 0, nil
	}
	l.Fleet.Connect(db, targets(stored, l.Instances(stored)))
	instances := l.Instances(stored)
	if slices.ContainsFunc(instances, func(i control.Instance) bool { return i.Ahead(stored) }) {
		return 0, nil
	}
	for step := rules.Next(snapshot(stored, instances)); step.Action != rules.Rest; step = rules.Next(snapshot(stored, instances)) {
		next := stored.Record
		next.Topology = step.State
		var err error
		if stored, err = l.Swap(ctx, stored, next); err != nil {
			return 0, err
		}
		l.Event(db, stored.Owner.UID, corev1.EventTypeNormal, string(step.Action), step.Reason)
	}
	return 0, errors.Join(l.assign(stored, instances), l.route(ctx, stored, instances), l.label(ctx, stored, instances))
}

func targets(stored *kube.Stored, instances []control.Instance) map[string]fleet.Target {
	all := map[string]fleet.Target{}
	for _, instance := range instances {
		if pod := instance.Pod; pod != nil && pod.Status.PodIP != "" {
			address := net.JoinHostPort(pod.Status.PodIP, strconv.Itoa(layout.ControlPort))
			all[instance.Name] = fleet.Target{PodUID: string(pod.UID), Address: address, CA: stored.CA}
		}
	}
	return all
}

func snapshot(stored *kube.Stored, instances []control.Instance) rules.Snapshot {
	s := rules.Snapshot{State: stored.Topology, Revision: stored.Revision, Instances: stored.InForce.Instances}
	for _, instance := range instances {
		member, known := instance.Member()
		if !known {
			continue
		}
		said := instance.Report
		report := rules.Report{Member: member, Data: said.Data}
		if said.Database == stored.ID {
			report.Enforced, report.Followers, report.Settled = said.Enforced, slices.Collect(maps.Keys(said.Followers)), said.Settled
		} else if said.Data != rules.Empty {
			report.Data = rules.Unusable
		}
		s.Reports = append(s.Reports, report)
	}
	return s
}
