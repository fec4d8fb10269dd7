package database

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/generic/registry"

	"github.com/ballast-db/ballast/internal/spec"
	"github.com/ballast-db/ballast/pkg/apis/ballast"
	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
	"github.com/ballast-db/ballast/pkg/apis/ballast/validation"
)

// beginUpdate is beginCreate's counterpart, for an edit of spec.pod.
func (a admitter) beginUpdate(ctx context.Context, object, oldObject runtime.Object, _ *metav1.UpdateOptions) (registry.FinishFunc, error) {
	db, old := object.(*ballast.Database), oldObject.(*ballast.Database)
	if !equality.Semantic.DeepEqual(db.Spec.Pod, old.Spec.Pod) {
		inherit(&db.Spec, &old.Spec)
		errs := validation.ValidateDatabaseUpdate(db, old)
		if err := a.refuse(ctx, db, meaning(old).Pod, errs); err != nil {
			return nil, err
		}
	}
	return func(context.Context, bool) {}, nil
}

// refuse adds the faults of spec.pod to those that are known, and makes one error of them, if there are any.
func (a admitter) refuse(ctx context.Context, db *ballast.Database, last spec.Pod, known field.ErrorList) error {
	more, err := a.checkPod(ctx, db.Namespace, meaning(db).Pod, last, known)
	if all := slices.Concat(known, more); err == nil && len(all) > 0 {
		return apierrors.NewInvalid(v1.SchemeGroupVersion.WithKind("Database").GroupKind(), db.Name, all)
	}
	return err
}

// checkPod asks the host about what next has and last had not. known are the faults found so far.
func (a admitter) checkPod(ctx context.Context, namespace string, next, last spec.Pod, known field.ErrorList) (field.ErrorList, error) {
	// A spec past a limit is refused without any more work.
	if slices.ContainsFunc(known, func(err *field.Error) bool {
		return err.Type == field.ErrorTypeTooMany || err.Type == field.ErrorTypeTooLong && err.Field == "spec"
	}) {
		return nil, nil
	}
	rights, err := a.checkRights(ctx, namespace, next.Spec, last.Spec)
	if err != nil {
		return nil, err
	}
	scheduling, err := a.checkScheduling(ctx, next.Spec)
	return append(rights, scheduling...), err
}

// checkRights keeps Ballast from lending its own rights: the caller must be able to use what the pods will.
func (a admitter) checkRights(ctx context.Context, namespace string, next, last corev1.PodSpec) (field.ErrorList, error) {
	type use struct {
		path                 *field.Path
		verb, resource, name string
	}
	var uses []use
	path := field.NewPath("spec", "pod")
	if name := next.ServiceAccountName; name != "" && name != last.ServiceAccountName {
		uses = append(uses, use{path.Child("serviceAccountName"), "impersonate", "serviceaccounts", name})
	}
	for i, secret := range next.ImagePullSecrets {
		if !slices.Contains(last.ImagePullSecrets, secret) {
			uses = append(uses, use{path.Child("imagePullSecrets").Index(i), "get", "secrets", secret.Name})
		}
	}
	caller, _ := request.UserFrom(ctx)
	var errs field.ErrorList
	for _, u := range uses {
		decision, _, err := a.Authorizer.Authorize(ctx, authorizer.AttributesRecord{
			User: caller, Verb: u.verb, Namespace: namespace, APIVersion: "v1", Resource: u.resource, Name: u.name, ResourceRequest: true,
		})
		if decision == authorizer.DecisionAllow {
			continue
		}
		if err != nil {
			return nil, apierrors.NewServiceUnavailable("cannot check your rights: " + err.Error())
		}
		errs = append(errs, field.Forbidden(u.path, fmt.Sprintf("you may not %s %s/%s in namespace %s, so your Database may not use it; "+
			"ask for that right, or remove the field", u.verb, u.resource, u.name, namespace)))
	}
	return errs, nil
}

// checkScheduling has the host judge its own fields, by a dry run of a PodTemplate in Ballast's namespace.
func (a admitter) checkScheduling(ctx context.Context, pod corev1.PodSpec) (field.ErrorList, error) {
	scheduling := corev1.PodSpec{Affinity: pod.Affinity, Tolerations: pod.Tolerations, TopologySpreadConstraints: pod.TopologySpreadConstraints}
	if equality.Semantic.DeepEqual(scheduling, corev1.PodSpec{Affinity: &corev1.Affinity{}}) {
		return nil, nil
	}
	scheduling.Containers = []corev1.Container{{Name: "check", Image: "check"}}
	_, err := a.Host.CoreV1().PodTemplates(a.Namespace).Create(ctx, &corev1.PodTemplate{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "check-"}, Template: corev1.PodTemplateSpec{Spec: scheduling},
	}, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	if err == nil {
		return nil, nil
	}
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok || !apierrors.IsInvalid(err) || status.ErrStatus.Details == nil {
		return nil, apierrors.NewServiceUnavailable("cannot check spec.pod: " + err.Error())
	}
	var errs field.ErrorList
	for _, cause := range status.ErrStatus.Details.Causes {
		kind := field.ErrorType(cause.Type)
		if name, ours := strings.CutPrefix(cause.Field, "template.spec."); ours {
			detail := strings.TrimPrefix(strings.TrimPrefix(cause.Message, kind.String()), ": ")
			errs = append(errs, &field.Error{Type: kind, Field: "spec.pod." + name, BadValue: field.OmitValueType{}, Detail: detail})
		}
	}
	return errs, nil
}
