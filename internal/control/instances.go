package control

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/ballast-db/ballast/internal/fleet"
	"github.com/ballast-db/ballast/internal/kube"
	"github.com/ballast-db/ballast/internal/names"
	"github.com/ballast-db/ballast/internal/topology"
)

// Instance is all that is known of one ordinal. Pod and Claim are nil while they do not exist.
type Instance struct {
	Name  string
	Pod   *corev1.Pod
	Claim *corev1.PersistentVolumeClaim
	fleet.View
}

// Instances returns a database's instances, by ordinal.
func (w *World) Instances(stored *kube.Stored) []Instance {
	db := stored.Database
	views := w.Fleet.Views(db)
	instances := make([]Instance, stored.InForce.Instances)
	for ordinal := range instances {
		name := db.Pod(ordinal)
		instance := Instance{Name: name, Pod: w.Pods.Get(db.Namespace, name), Claim: w.Claims.Get(db.Namespace, names.Claim(name))}
		if instance.Pod != nil && views[name].PodUID == string(instance.Pod.UID) {
			instance.View = views[name]
		}
		instances[ordinal] = instance
	}
	return instances
}

// Member says which member the instance is, if that is known.
func (i Instance) Member() (topology.Member, bool) {
	if i.Claim == nil || i.Report == nil || i.Report.Volume == "" {
		return topology.Member{}, false
	}
	return topology.Member{Pod: i.Name, Claim: string(i.Claim.UID), Volume: i.Report.Volume}, true
}

// Is reports whether the instance is known to be this member.
func (i Instance) Is(member topology.Member) bool {
	own, known := i.Member()
	return known && own == member
}

// InService reports whether Services that select the pod send it connections.
func (i Instance) InService() bool {
	return i.Pod != nil && i.Pod.DeletionTimestamp == nil && slices.ContainsFunc(i.Pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Ahead reports whether the instance has seen a later record than stored, which therefore must not be acted on.
func (i Instance) Ahead(stored *kube.Stored) bool {
	return i.Report != nil && i.Report.Database == stored.ID && i.Report.Stored > stored.Revision
}

// Route is where a Service leads: to one pod by name, to the replicas, or nowhere.
type Route string

// The routes that are not a pod's name. Those end in a digit.
const (
	ToNowhere  Route = "none"
	ToReplicas Route = "replicas"
)

// RouteAnnotation on a Service holds the route that Ballast last gave it, which tells an edit from an old route.
const RouteAnnotation = names.Prefix + "route"

// Routes returns the route of each Service that follows the topology, by the Service's name.
func Routes(stored *kube.Stored, instances []Instance) map[string]Route {
	write := ToNowhere
	if stored.Topology.Epoch > 0 {
		write = Route(stored.Topology.Primary.Pod)
	}
	read := write
	if slices.ContainsFunc(instances, func(i Instance) bool { return i.InService() && i.Pod.Labels[names.RoleLabel] == names.RoleReplica }) {
		read = ToReplicas
	}
	return map[string]Route{stored.Database.Name: write, stored.Database.ReadService(): read}
}

// Selector selects a pod by the label that its StatefulSet gives it, which is there again when the pod is
// re-created, with or without the controller.
func (r Route) Selector(db names.Database) map[string]string {
	selector := db.Labels(names.ComponentMember)
	if r == ToReplicas {
		selector[names.RoleLabel] = names.RoleReplica
	} else {
		selector["statefulset.kubernetes.io/pod-name"] = string(r)
	}
	return selector
}

// Holds reports whether a Service, which may be nil, has this route.
func (r Route) Holds(db names.Database, service *corev1.Service) bool {
	return service != nil && maps.Equal(service.Spec.Selector, r.Selector(db))
}

// Set gives a Service this route.
func (r Route) Set(db names.Database, service *corev1.Service) {
	service.Spec.Selector = r.Selector(db)
	service.Annotations = kube.Merge(service.Annotations, map[string]string{RouteAnnotation: string(r)})
}
