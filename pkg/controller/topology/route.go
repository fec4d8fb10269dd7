package topology

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ballast-db/ballast/internal/control"
	"github.com/ballast-db/ballast/internal/kube"
	"github.com/ballast-db/ballast/internal/names"
	"github.com/ballast-db/ballast/internal/protocol"
	rules "github.com/ballast-db/ballast/internal/topology"
)

func (l loop) route(ctx context.Context, stored *kube.Stored, instances []control.Instance) error {
	db := stored.Database
	routes := control.Routes(stored, instances)
	// The primary's goes first, since kube-proxy takes up to a second before it applies another change.
	return errors.Join(l.move(ctx, stored, db.Name, routes[db.Name]), l.move(ctx, stored, db.ReadService(), routes[db.ReadService()]))
}

// move never takes a Service back to an older revision: it reads the Service, then checks that the record is
// still current, and writes only if the Service has not changed in between.
func (l loop) move(ctx context.Context, stored *kube.Stored, name string, route control.Route) error {
	db := stored.Database
	service := l.Services.Get(db.Namespace, name)
	if service == nil || !kube.Owns(db, service) || route.Holds(db, service) {
		return nil
	}
	if latest, err := kube.Fetch(ctx, l.Host.CoreV1(), db); err != nil || latest.Revision != stored.Revision {
		return err
	}
	edited := !control.Route(service.Annotations[control.RouteAnnotation]).Holds(db, service)
	service = service.DeepCopy()
	route.Set(db, service)
	if _, err := l.Host.CoreV1().Services(db.Namespace).Update(ctx, service, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("moving Service %s: %w", name, err)
	}
	if edited {
		l.Event(db, stored.Owner.UID, corev1.EventTypeWarning, "Repaired", fmt.Sprintf("the selector of Service %s was edited, and has been put right", name))
	}
	return nil
}

// label takes roles away before it gives any, so that two pods are never labelled primary.
func (l loop) label(ctx context.Context, stored *kube.Stored, instances []control.Instance) error {
	primary := control.Find(instances, stored.Topology.Primary.Pod)
	var errs []error
	for _, instance := range append(slices.DeleteFunc(slices.Clone(instances), func(i control.Instance) bool { return i.Name == primary.Name }), primary) {
		if instance.Pod == nil {
			continue
		}
		if role := role(stored.Topology, instance, primary); role != instance.Pod.Labels[names.RoleLabel] {
			errs = append(errs, l.setRole(ctx, instance.Pod, role))
		}
	}
	return errors.Join(errs...)
}

// role puts a replica in the read Service while the primary sees it keep up. With no primary to ask, replicas stay
// as they are, since they may well be serving.
func role(state rules.State, instance, primary control.Instance) string {
	current := instance.Pod.Labels[names.RoleLabel]
	_, known := instance.Member()
	switch {
	case instance.Is(state.Primary) || instance.Name == primary.Name && !known && current == names.RolePrimary:
		return names.RolePrimary
	case current == names.RolePrimary || instance.Name == primary.Name || known && (instance.Report.Data != rules.Present || instance.Report.Closed):
		return ""
	case state.Election != nil || !primary.Is(state.Primary) || primary.Report.Epoch != state.Epoch:
		return current
	}
	for _, member := range state.Members {
		if lag, follows := primary.Report.Followers[member.Key()]; member.Pod == instance.Name && follows && lag != protocol.LagLarge {
			return names.RoleReplica
		}
	}
	return ""
}

func (l loop) setRole(ctx context.Context, pod *corev1.Pod, role string) error {
	var value any // null removes the label.
	if role != "" {
		value = role
	}
	// With the UID, the patch fails on a successor of the same name.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": pod.UID, "labels": map[string]any{names.RoleLabel: value}}})
	if err != nil {
		return err
	}
	_, err = l.Host.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("labelling pod %s: %w", pod.Name, err)
	}
	return nil
}
