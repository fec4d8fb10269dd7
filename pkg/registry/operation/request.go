package operation

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"github.com/ballast-db/ballast/internal/input"
	"github.com/ballast-db/ballast/internal/names"
	"github.com/ballast-db/ballast/internal/spec"
	"github.com/ballast-db/ballast/pkg/apis/ballast"
	v1 "github.com/ballast-db/ballast/pkg/apis/ballast/v1"
)

// requestREST records the intent and returns. The controller does the work.
type requestREST struct {
	kind       v1.OperationType
	databases  rest.Getter
	operations rest.Creater
}

var (
	_ rest.Storage         = (*requestREST)(nil)
	_ rest.NamedCreater    = (*requestREST)(nil)
	_ rest.StorageMetadata = (*requestREST)(nil)
)

func (*requestREST) New() runtime.Object               { return &ballast.OperationRequest{} }
func (*requestREST) Destroy()                          {}
func (*requestREST) ProducesMIMETypes(string) []string { return nil }
func (*requestREST) ProducesObject(string) any         { return v1.Operation{} }

func (r *requestREST) Create(ctx context.Context, name string, object runtime.Object, admit rest.ValidateObjectFunc, options *metav1.CreateOptions) (runtime.Object, error) {
	// The library runs the host's validating policies and webhooks only through this.
	if err := admit(ctx, object); err != nil {
		return nil, err
	}
	found, err := r.databases.Get(ctx, name, &metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	db, asked := found.(*ballast.Database), object.(*ballast.OperationRequest)
	target := input.Trim(asked.Spec.Target)
	if fault := r.check(db, target); fault != nil {
		return nil, apierrors.NewInvalid(v1.SchemeGroupVersion.WithKind("OperationRequest").GroupKind(), name, field.ErrorList{fault})
	}
	if r.kind == v1.OperationPromote {
		warning.AddWarning(ctx, "", "promote forces a primary: writes that it lacks are lost, even acknowledged ones")
	}
	return r.operations.Create(ctx, &ballast.Operation{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: db.Namespace, GenerateName: name + "-" + strings.ToLower(string(r.kind)) + "-", Labels: asked.Labels, Annotations: asked.Annotations,
		},
		Spec: ballast.OperationSpec{Database: name, DatabaseUID: string(db.UID), Type: ballast.OperationType(r.kind), Target: target},
	}, rest.ValidateAllObjectFunc, options)
}

// check refuses at once what could only fail. The controller checks again when the Operation's turn comes.
func (r *requestREST) check(db *ballast.Database, target string) *field.Error {
	whole, path := field.NewPath("spec"), field.NewPath("spec", "target")
	var choices []string
	for ordinal := range spec.ResolveInternal(&db.Spec).Instances {
		if pod := (names.Database{Name: db.Name}).Pod(ordinal); pod != db.Status.Primary || r.kind == v1.OperationPromote {
			choices = append(choices, pod)
		}
	}
	safe := meta.FindStatusCondition(db.Status.Conditions, v1.ConditionFailoverSafe)
	switch untargeted := r.kind == v1.OperationRestart || r.kind == v1.OperationDrill; {
	case db.DeletionTimestamp != nil:
		return field.Forbidden(whole, "the Database is being deleted")
	case input.Yes(db.Annotations[names.PausedAnnotation]):
		return field.Forbidden(whole, "the Database is paused; remove its annotation "+names.PausedAnnotation)
	case untargeted && target != "":
		return field.Forbidden(path, fmt.Sprintf("a %s takes no target; remove it", strings.ToLower(string(r.kind))))
	case r.kind == v1.OperationRestart:
	case db.Status.Primary == "":
		return field.Forbidden(whole, "the Database has no primary yet; wait until it is ready")
	case len(choices) == 0:
		return field.Forbidden(whole, "the Database has no replica; raise spec.instances")
	case r.kind == v1.OperationDrill && safe != nil && safe.Reason == v1.ReasonNoFailover:
		return field.Forbidden(whole, "a drill would be a real outage now: "+safe.Message)
	case target == "" && r.kind == v1.OperationRebuild:
		return field.Required(path, "name the replica to rebuild: "+strings.Join(choices, ", "))
	case target == db.Status.Primary && r.kind != v1.OperationPromote:
		return field.Invalid(path, target, "is the primary; name a replica: "+strings.Join(choices, ", "))
	case target != "" && !slices.Contains(choices, target):
		return field.NotSupported(path, target, choices)
	}
	return nil
}
