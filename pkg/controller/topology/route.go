package topology

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/ballast-db/ballast/internal/control"
	"github.com/ballast-db/ballast/internal/kube"
	"github.com/ballast-db/ballast/internal/names"
	rules "github.com/ballast-db/ballast/internal/topology"
)

func (l loop) route(ctx context.Context, stored *kube.Stored, instances []control.Instance) error {
	db := stored.Database
	routes := control.Routes(stored, instances)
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

// label gives pods their roles. A replica that cannot be heard keeps its own, since it may well be serving.
func (l loop) label(ctx context.Context, stored *kube.Stored, instances []control.Instance) error {
	var errs []error
	for _, instance := range instances {
		if instance.Report == nil {
			continue
		}
		var role *string
		if duty := instance.Report.Duty; instance.Is(stored.Topology.Primary) {
			role = new(names.RolePrimary)
		} else if duty == rules.Copy || duty == rules.Follow {
			role = new(names.RoleReplica)
		}
		if current, has := instance.Pod.Labels[names.RoleLabel]; role == nil && has || role != nil && *role != current {
			errs = append(errs, l.setRole(ctx, instance.Pod, role))
		}
	}
	return errors.Join(errs...)
}

func (l loop) setRole(ctx context.Context, pod *corev1.Pod, role *string) error {
	// With the UID, the patch fails on a successor of the same name.
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": pod.UID, "labels": map[string]*string{names.RoleLabel: role}}})
	if err != nil {
		return err
	}
	_, err = l.Host.CoreV1().Pods(pod.Namespace).Patch(ctx, pod.Name, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("labelling pod %s: %w", pod.Name, err)
	}
	return nil
}
